"""Restores in the dashboard: what they are called, what they leave, and taking them back."""

import shlex

from playwright.sync_api import expect
from support.dashboard import click, confirm, entry, turn, visit
from support.web import Api


def prune_abandoned(page):
    page.get_by_role("tab", name="Storage").click()
    page.get_by_label("Also remove abandoned branches").check()
    click(page, ".card", "Prune…")
    expect(page.locator("dialog")).to_contain_text("There is nothing to prune")
    page.keyboard.press("Escape")


def test_another_sessions_live_turn_is_never_abandoned(space, page):
    turn(space, "By A", "echo a > a.txt", session="a")
    turn(space, "By B", "echo b > b.txt", session="b")
    visit(page, space)
    entry(page, "By A").click()
    click(page, ".inspector", "Undo")
    confirm(page, "Undo")
    expect(entry(page, "Undo of turn 1 of a")).to_be_visible()
    expect(page.locator(".timeline .behind")).to_have_count(0)
    prune_abandoned(page)
    space.do("--session", "b", "undo")
    assert not (space / "b.txt").exists()


def test_redo_names_its_restore_and_previews_once_there_is_later_work(space, page):
    space.fork("try").agent("echo 1 > adopted.txt", session="forked")
    space.do("adopt", "try")
    files = turn(space, "Later", "echo 2 > later.txt")
    visit(page, space)
    expect(page.get_by_title("Take back: Adoption of try (r1)")).to_be_enabled()
    click(page, ".top-bar", "Redo")
    expect(page.locator("dialog h2")).to_have_text("Take back: Adoption of try (r1)")
    expect(page.locator("dialog .change .path")).to_have_text(["adopted.txt"])
    assert space.exact() == files
    confirm(page, "Redo")
    expect(entry(page, "Redo, taking back r1")).to_be_visible()
    assert [(space / name).exists() for name in ("adopted.txt", "later.txt")] == [False, True]
    expect(page.locator(".timeline .behind", has_text="Later")).to_have_count(0)
    assert space.do("prune", "--abandoned-branches", "--dry-run")["lost"]["turnsLeftBehind"] == []


def test_a_messages_redo_takes_back_its_own_restore_and_a_reverted_turn_is_marked(space, page):
    turn(space, "First", "echo 1 > one.txt")
    turn(space, "Second", "echo 2 > two.txt", "echo 3 > three.txt")
    visit(page, space)
    entry(page, "First").click()
    click(page, ".inspector", "Revert")
    confirm(page, "Revert")
    expect(entry(page, "First").locator(".chip")).to_have_text(["reverted"])
    space.do("revert", "--turn", "2", "two.txt")
    expect(entry(page, "Second").locator(".chip")).to_have_text(["partly reverted"])
    click(page, ".toast", "Redo")
    expect(page.locator("dialog h2")).to_have_text("Take back: Revert of turn 1 of agent (r1)")
    confirm(page, "Redo")
    assert [(space / name).exists() for name in ("one.txt", "two.txt")] == [True, False]
    expect(entry(page, "First").locator(".chip")).to_have_count(0)


def test_a_rewind_to_before_a_revert_takes_its_mark_away(space):
    space.agent("echo 1 > one.txt")
    before = space.checkpoint()
    space.do("revert", "--turn", "1")
    assert Api(space).get("dag").json["workspaces"][0]["reverted"] == [{"turnId": 1, "wholly": True}]
    space.do("rewind", before)
    assert Api(space).get("dag").json["workspaces"][0]["reverted"] == []


def test_a_file_that_was_deleted_by_hand_is_restored_by_ticking_it(space, page):
    files = turn(space, "First", "echo 1 > one.txt")
    space.human("rm notes.txt")
    visit(page, space)
    page.keyboard.press("l")
    page.get_by_label("notes.txt").click()
    page.get_by_role("button", name="Restore 1 path").click()
    expect(page.locator("dialog .change .path")).to_have_text(["notes.txt"])
    expect(page.locator("dialog .notice")).to_have_count(0)
    confirm(page, "Restore")
    assert space.exact() == files


def test_a_conflict_has_a_diff_and_what_is_left_has_a_command_that_works(space, page):
    start = space.exact()
    turn(space, "Edit", "sed -i 's/line 3/agent/' app.py; mv notes.txt moved.txt")
    space.human("sed -i 's/agent/mine/' app.py")
    visit(page, space)
    page.keyboard.press("u")
    expect(page.locator("dialog .change.conflict .path")).to_have_text(["app.py"])
    expect(page.locator("dialog .code :is(.removed, .added) .text")).to_have_text(["mine", "line 3"])
    expect(page.locator("dialog .notice")).not_to_contain_text("Choose Merge")
    page.get_by_label("Keep hand-edited files").check()
    confirm(page, "Undo")
    expect(page.locator(".toast")).to_contain_text("1 path was not put back")
    click(page, ".toast", "Show")
    space.do(*shlex.split(page.locator("dialog .command").inner_text())[1:])
    assert space.exact() == start


def test_a_turn_is_wholly_reverted_only_once_nothing_of_it_is_left(space):
    space.agent(
        "sed -i 's/line 3/agent/' app.py; mv src lib; mv notes.txt moved.txt; rm -r data; echo 2 > .env",
        "mkdir -p new/empty; echo 1 > new/a; echo 2 >> new/a; chmod +x new/a; touch lib/lib.py",
    )
    space.human("sed -i 's/agent/mine/' app.py")
    restore = space.do("revert", "--turn", "1", "--preserve-hand-edits")["restore"]
    assert Api(space).get("dag").json["workspaces"][0]["reverted"] == [{"turnId": 1, "wholly": False}]
    assert space.do("finish", restore, "--force")["left"] == []
    assert Api(space).get("dag").json["workspaces"][0]["reverted"] == [{"turnId": 1, "wholly": True}]


def test_a_preview_shows_what_changes_in_git_and_can_leave_that_out(space, page):
    turn(space, "Commit", "echo 1 > one.txt; git add one.txt; git commit -qm One")
    head = space.human("git rev-parse HEAD")
    visit(page, space)
    page.keyboard.press("u")
    summaries = [each["summary"] for each in space.do("undo", "--preview")["git"]]
    assert summaries
    expect(page.locator("dialog .notice li")).to_have_text(summaries)
    page.get_by_label("Leave Git as it is").check()
    expect(page.locator("dialog")).not_to_contain_text("also changes the Git repository")
    confirm(page, "Undo")
    assert (space.human("git rev-parse HEAD"), (space / "one.txt").exists()) == (head, False)
