"""The buttons and views in DSH's real web page, clicked in Chromium."""

import pytest
from playwright.sync_api import expect
from scripted.dsh import Dsh
from scripted.model import prompt, write
from support.browser import chromium, new_page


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


def test_the_page_rewinds_and_follows_the_conversation(project, dsh, page):
    session, states = dsh.new_session(), []
    for name in ("one", "two", "three", "four"):
        dsh.turn(session, f"<b>{name}</b>", [write(f"{name}.txt", f"<i>{name}</i>\n")], f"Wrote {name}.")
        states.append(project.exact())
    page.goto(dsh.url)
    page.get_by_role("button", name="Continue").click()
    page.get_by_role("treeitem", name="Ungrouped").click()
    page.get_by_role("treeitem").last.click()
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
    expect(page.get_by_text("Forked c")).to_have_count(0)  # that reply is in the session that was left
    expect(answers).to_have_text(["Wrote one."])
    send(page, prompt("forked", [write("five.txt", "5\n")], "Wrote five."))
    expect(answers).to_have_count(2)
    assert [change["path"] for change in project.do("adopt", "other", "--preview")["changes"]] == ["five.txt"]
    assert project.exact() == states[0]
