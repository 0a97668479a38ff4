"""The buttons and views in DSH's real web page, clicked in Chromium."""

import pytest
from playwright.sync_api import expect
from scripted.dsh import Dsh, until
from scripted.model import bash, prompt, write
from support.browser import chromium, new_page
from support.web import Api


@pytest.fixture
def project(spaces):
    return spaces(mount=None)


@pytest.fixture
def dsh(project, tmp_path):
    with Dsh(project.path, tmp_path / "dsh") as dsh:
        yield dsh.start()


@pytest.fixture
def page(dsh):
    with chromium() as browser, new_page(browser) as page:
        yield page


def send(page, line):
    composer = page.locator("[contenteditable=true], textarea").last
    composer.fill(line)
    composer.press("Enter")


def shown(page):
    return page.locator("[data-conversation-session]").first.get_attribute("data-conversation-session")


def open_page(page, dsh, project):
    """The project is open from the start, with nothing to pick. Returns the empty session that is shown."""
    page.goto(dsh.url)
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_role("treeitem", name=project.path.name)).to_be_visible()
    expect(page.get_by_role("button", name="Timeline")).to_be_visible()
    return shown(page)


def test_the_page_rewinds_and_follows_the_conversation(project, dsh, page):
    session, states = open_page(page, dsh, project), []
    for name in ("one", "two", "three", "four"):
        dsh.turn(session, f"<b>{name}</b>", [write(f"{name}.txt", f"<i>{name}</i>\n")], f"Wrote {name}.")
        states.append(project.exact())
    answers, dialog = (
        page.get_by_text("Wrote", exact=False).and_(page.locator("p")),
        page.locator(".tmfs-dialog"),
    )
    expect(answers).to_have_count(4)

    send(page, "/tm-list 50")
    expect(page.locator("[data-tmfs=tm-list]")).to_contain_text("<b>three</b>")
    send(page, "/tm-preview c1")
    expect(page.locator("[data-tmfs=tm-preview]")).to_contain_text("-<i>four</i>")
    expect(page.locator(".tmfs-output :is(b, i)")).to_have_count(0)
    send(page, "/tm-undo 1")
    expect(answers).to_have_count(3)
    assert project.exact() == states[2]

    page.get_by_role("button", name="Timeline").click()
    expect(dialog.get_by_role("listitem")).to_have_count(3)
    dialog.get_by_role("button", name="Undo").first.click()
    expect(dialog).to_contain_text("three.txt")
    assert project.exact() == states[2]
    dialog.get_by_role("button", name="Undo").click()
    expect(answers).to_have_count(2)
    assert project.exact() == states[1]

    send(page, "/tm-tree 50")
    expect(page.locator("[data-tmfs=tm-tree]")).to_contain_text("<b>four</b>")
    end_of_three = next(c["id"] for c in project.do("list", 99)["checkpoints"] if c["turn"] == 3)
    page.locator("[data-tmfs=tm-tree]").get_by_role("button", name=end_of_three, exact=True).click()
    dialog.get_by_role("button", name="Rewind").click()
    expect(answers).to_have_count(3)
    assert project.exact() == states[2]

    project.human("echo mine >> two.txt")
    page.get_by_role("button", name="Rewind to here").first.click()
    expect(dialog).to_contain_text("would be refused")
    expect(dialog.get_by_role("button", name="Rewind")).to_be_disabled()
    dialog.get_by_label("Overwrite them").check()
    dialog.get_by_role("button", name="Rewind").click()
    expect(answers).to_have_text(["Wrote one."])
    assert project.exact() == states[0]

    send(page, "/tm-fork latest other")
    expect(page.get_by_role("treeitem", name="other")).to_be_visible()
    expect(page.locator(".tmfs-dock")).to_contain_text("Forked c")
    expect(answers).to_have_text(["Wrote one."])
    send(page, prompt("forked", [write("five.txt", "5\n")], "Wrote five."))
    expect(answers).to_have_count(2)
    assert [change["path"] for change in project.do("adopt", "other", "--preview")["changes"]] == ["five.txt"]
    assert project.exact() == states[0]

    # Rewinding to an answer from before the fork stays in the fork, and so can be taken back there.
    page.get_by_role("button", name="Rewind to here").first.click()
    dialog.get_by_role("button", name="Rewind").click()
    expect(answers).to_have_text(["Wrote one."])
    page.get_by_role("button", name="Timeline").click()
    dialog.get_by_role("button", name="Take back the last restore").click()
    dialog.get_by_role("button", name="Redo").click()
    expect(answers).to_have_count(2)
    project.do("drop", "other")
    expect(page.get_by_role("treeitem", name="other")).to_have_count(0)


def test_the_user_always_sees_where_they_are(project, dsh, page):
    dock, dialog = page.locator(".tmfs-dock"), page.locator(".tmfs-dialog")
    answers = page.get_by_text("Did ", exact=False).and_(page.locator("p"))
    first = open_page(page, dsh, project)
    long_prompt = "Please tidy up the whole of this project for me"
    dsh.turn(first, long_prompt, [bash("rm .env; echo '-- comment' > q.sql")], "Did one.")
    dsh.turn(first, "SECOND", [write("two", "2\n")], "Did two.")

    # A preview shows an ignored file in the page, and leaves nothing behind.
    page.get_by_role("button", name="Timeline").click()
    dialog.get_by_role("button", name="Undo").last.click()
    expect(dialog).to_contain_text("+TOKEN=1")
    expect(dialog.get_by_text("--- comment", exact=True)).to_have_class("tmfs-bad")
    expect(dialog.get_by_text("--- a/q.sql", exact=True)).to_have_class("tmfs-strong")
    dialog.get_by_role("button", name="Cancel").click()
    dsh.turn(first, "THIRD", "Did three.")
    expect(answers).to_have_count(3)
    expect(page.locator("[data-tmfs]")).to_have_count(0)
    assert "dsh_session_log" in dsh.model.received and "TOKEN=1" not in dsh.model.received

    # Prompts and refusals are shown whole, and advice is for this page.
    send(page, "/tm-list 50")
    listing = page.locator("[data-tmfs=tm-list] .tmfs-output")
    expect(listing).to_contain_text(long_prompt)
    assert listing.evaluate("box => box.scrollWidth <= box.clientWidth")
    send(page, "/tm-undo 9")
    expect(page.locator("[data-tmfs=tm-undo]").get_by_role("alert")).to_contain_text("`/tm-list")

    # The page follows a restore from the dashboard, and the replaced session leads to the live one.
    second = Api(project).post("undo").json["session"]
    expect(answers).to_have_count(2)
    assert shown(page) == second
    expect(dock).to_contain_text("Undid turn 3")
    expect(dock).to_contain_text("`/tm-redo r1`")
    expect(page.get_by_role("treeitem").filter(has_text="Please tidy")).to_have_count(2)
    page.get_by_role("treeitem", name="(replaced)").click()
    expect(dock).to_contain_text("A restore replaced this session")
    expect(page.locator("[contenteditable=true]")).to_have_count(0)
    dock.get_by_role("button", name="Go to the live session").click()
    expect(answers).to_have_count(2)

    # A warning is shown where the user lands.
    project.human("echo mine >> two")
    send(page, "/tm-undo --preserve-hand-edits")
    expect(answers).to_have_count(1)
    expect(dock).to_contain_text("two  edited by bash")

    # A session without turns still shows results, errors and the timeline.
    project.json("undo")
    expect(dock).to_contain_text("Undid turn 1")
    expect(answers).to_have_count(0)
    empty = shown(page)
    send(page, "/tm-list 50")
    expect(dock).to_contain_text("newest first")
    send(page, "/tm-undo 1")
    expect(dock.get_by_role("alert")).to_contain_text("UNDO_TARGET_NOT_FOUND")
    page.get_by_role("button", name="Timeline").click()
    dialog.get_by_role("button", name="Take back the last restore").click()
    dialog.get_by_role("button", name="Redo").click()
    expect(answers).to_have_text(["Did one."])
    assert until(lambda: shown(page)) != empty


def test_a_branch_a_revert_and_a_fork_leave_the_original_session_true(project, dsh, page):
    dock, dialog = page.locator(".tmfs-dock"), page.locator(".tmfs-dialog")
    original = open_page(page, dsh, project)
    for name in ("a", "b"):
        dsh.turn(original, name.upper(), [write(f"{name}.txt", name)], f"Did {name}.")
    branch = dsh.call("session/fork", request={"sessionId": original})["sessionId"]
    dsh.slash(branch, "/tm-undo")
    expect(dock).to_contain_text("'b.txt' (deleted)")
    assert (
        "(r1), in another conversation, took out this work"
        in dsh.slash(original, "/tm-undo --preview")["text"]
    )
    dsh.turn(original, "C", [write("c.txt", "c")], "Did c.")
    assert "'b.txt' (deleted)" in dsh.model.last_conversation()

    dsh.slash(original, "/tm-revert --turn 1")
    page.get_by_role("button", name="Timeline").click()
    expect(dialog.get_by_role("listitem")).to_have_count(3)
    assert ["reverted" in row for row in dialog.get_by_role("listitem").all_inner_texts()] == [
        False,
        True,
        True,
    ]
    dialog.get_by_role("button", name="Close").click()

    dsh.call("session/rename", request={"sessionId": original, "title": "Original"})
    composer = page.locator("[contenteditable=true]").last
    composer.click()
    page.keyboard.insert_text("/tm-fork latest try ")
    composer.press("Enter")
    expect(dock).to_contain_text("Forked c")
    dsh.call("session/rename", request={"sessionId": shown(page), "title": "Forked"})
    expect(page.get_by_role("treeitem", name="Original")).to_have_count(1)
    page.get_by_role("treeitem", name="Original").click()
    expect(page.locator("[data-tmfs=tm-fork]")).to_be_visible()
    assert (shown(page), composer.inner_text().strip()) == (original, "")
