"""The dashboard shows what is true, and says so where it does not know."""

from playwright.sync_api import expect
from support.browser import new_page
from support.dashboard import click, confirm, entry, turn, visit
from support.space import kill
from support.web import Api

from tmfs import api


def changed(page):
    return page.locator(".inspector .change .path")


def test_comparing_a_project_with_its_fork_gives_the_answer_of_diff(space, page):
    fork = space.fork("try")
    fork.agent("echo 1 > theirs.txt; echo fork >> app.py", session="forked")
    space.agent("echo 2 > ours.txt")
    fork.human("echo 3 > their-hand.txt")
    space.human("echo 4 > our-hand.txt")
    expected = [change["path"] for change in space.do("diff", "main", "try")["changes"]]
    found = Api(space).get("changes", old="main", new="try").json
    authors = [(author["workspace"], author["session"]) for author in found["authors"]]
    assert [change["path"] for change in found["changes"]] == expected
    assert {c["path"]: {authors[n] for n in c["authors"]} for c in found["changes"]} == {
        "app.py": {("try", "forked")},
        "our-hand.txt": {("main", None)},
        "ours.txt": {("main", "agent")},
        "their-hand.txt": {("try", None)},
        "theirs.txt": {("try", "forked")},
    }

    visit(page, space)
    page.locator('[data-key="live:main"]').click()
    page.locator('[data-key="live:try"]').click(modifiers=["Shift"])
    expect(changed(page)).to_have_text(["our-hand.txt", "their-hand.txt", "app.py", "ours.txt", "theirs.txt"])
    page.locator(".change", has_text="app.py").click()
    expect(page.locator(".code .added .text")).to_have_text(["fork"])
    expect(page.locator(".authors")).to_have_text("try: forked · Turn 1 · bash")
    expect(page.get_by_label("app.py")).to_be_hidden()  # nothing can be restored from live files


def test_a_call_shows_its_own_changes_or_that_they_are_not_known(space, page):
    space.configure(preCommandMaxPerTurn=1)
    turn(space, "Few checkpoints", "echo 1 > one.txt", "echo 2 > two.txt", "echo 3 > x", "echo 4 > x")
    assert space.cli("run", "--", "sh", "-c", "echo ran > ran.txt").returncode == 0
    workspace = api.Workspace(space.path)
    with workspace.turn("From Python") as python, python.call("write", "the only call"):
        (space / "python.txt").write_text("hello\n")
    visit(page, space)
    expect(entry(page, "From Python")).to_contain_text("1 call")
    entry(page, "echo ran").get_by_role("button", name="1 call").click()
    page.locator(".call").click()
    expect(changed(page)).to_have_text(["ran.txt"])

    click(page, ".timeline", "4 calls")
    for script, name in (("echo 1", "one.txt"), ("echo 2", "two.txt")):
        page.locator(".call", has_text=script).click()
        expect(changed(page)).to_have_text([name])
    page.locator(".call", has_text="echo 3").click()
    expect(page.locator(".inspector")).to_contain_text("Its changes are not known")
    expect(page.locator(".inspector").get_by_role("button", name="Rewind")).to_have_count(0)


def test_a_turn_whose_start_was_pruned_claims_nothing_and_offers_no_undo(space, page):
    turn(space, "First", "echo 1 > one.txt")
    turn(space, "Second", "echo 2 > two.txt")
    space.do("prune", "0")
    assert [each["undo"] for each in space.do("turns")["turns"]] == [None]
    space.refused("HISTORY_PRUNED", "agent-writes")
    visit(page, space)
    expect(page.locator(".inspector h1")).to_have_text("Second")
    expect(page.locator(".inspector")).to_contain_text("Its changes are not known")
    expect(page.locator(".inspector .actions button")).to_have_text(["Rewind to here", "Fork"])
    expect(page.locator(".top-bar").get_by_role("button", name="Undo")).to_be_disabled()


def test_a_failed_turn_with_a_long_prompt_is_readable_on_a_phone(browser, space):
    turn(space, "Another session", "true", session="other")
    with space.connect() as connection:
        begun = connection.call(
            "begin_turn", session={"id": "agent", "agent": "test"}, prompt="Fix it. " * 200
        )
        space.human("seq 100 > notes.txt")
        connection.call("end_turn", turn=begun["turn"], outcome="failed", error="It broke.\n" * 30)
    with new_page(browser, viewport={"width": 375, "height": 667}) as page:
        visit(page, space)
        diff = page.locator(".detail .scroll")
        diff.scroll_into_view_if_needed()
        expect(diff).to_be_in_viewport(ratio=0.9)
        assert diff.bounding_box()["height"] > 250
        assert page.get_by_label("Sessions").bounding_box()["width"] > 110
        for button in page.locator(".top-bar button").all():
            expect(button).to_be_in_viewport(ratio=1)


def test_a_change_of_line_endings_can_be_seen(space, page):
    turn(space, "Endings", r"printf 'notes\r\n' > notes.txt")
    visit(page, space)
    expect(page.locator(".code :is(.removed, .added) .text")).to_have_text(["notes", "notes␍"])


def test_the_open_file_outlasts_a_checkpoint_that_lacks_it(space, page):
    turn(space, "Without", "rm notes.txt")
    turn(space, "With", "echo again > notes.txt")
    visit(page, space)
    page.keyboard.press("2")
    page.locator(".tree", has_text="notes.txt").click()
    expect(page.locator(".code .text")).to_have_text(["again"])
    page.keyboard.press("j")
    expect(page.locator(".detail")).to_have_text("notes.txtIt does not exist at this point")
    page.keyboard.press("j")
    expect(page.locator(".code .text")).to_have_text(["notes"])


def test_space_ticks_the_file_that_n_chose_and_a_restore_clears_the_ticks(space, page):
    turn(space, "Two files", "echo 1 > a.txt; echo 2 > b.txt")
    visit(page, space)
    expect(changed(page)).to_have_text(["a.txt", "b.txt"])
    page.keyboard.type("n ")
    page.get_by_role("button", name="Restore 1 path").click()
    confirm(page, "Restore")
    assert [(space / name).exists() for name in ("a.txt", "b.txt")] == [True, False]
    expect(page.get_by_role("button", name="Restore 1 path")).to_be_hidden()
    expect(page.locator(".inspector :checked")).to_have_count(0)


def test_the_address_selects_a_row(space, page):
    turn(space, "First", "echo 1 > a")
    turn(space, "Second", "echo 2 > b")
    visit(page, space)
    # c3 is the checkpoint before a call, which has no row of its own.
    for fragment, title in (("c4", "First"), ("c1", "Tracking began"), ("c3", "First")):
        page.evaluate("fragment => { location.hash = fragment }", fragment)
        expect(page.locator(".inspector h1")).to_have_text(title)
    page.reload()
    expect(page.locator(".inspector h1")).to_have_text(title)
    page.evaluate("location.hash = 'c99'")
    expect(page.locator(".toast")).to_contain_text("The history has no row for c99")


def test_a_turn_that_was_not_fully_recorded_says_so(space, page):
    space.expected_log.append("file server")
    with space.turn(prompt="Interrupted"):
        kill(space.pid("fileServer"))
    space.do("mount")
    visit(page, space)
    entry(page, "not fully recorded").click()
    expect(page.locator(".inspector .notice")).to_contain_text("the file server stopped")
