"""The dashboard in Chromium, over a real mount."""

import json
import os
import re
from pathlib import Path

from playwright.sync_api import expect
from support import trees
from support.browser import new_page
from support.dashboard import click, confirm, entry, free_port, turn, visit
from support.space import Space, kill

import tm_plugin.dashboard

MARKUP = "<img src=x onerror=alert(1)>"


def test_preview_rewind_and_redo(space, page):
    first = turn(space, "First", "sed -i 's/line 3/three/' app.py")
    second = turn(space, "Second", "rm -r data .env", "echo new > new.txt")
    visit(page, space)
    assert "token" not in page.url
    entry(page, "First").click()
    expect(page.locator(".code .added .text")).to_have_text(["three"])

    click(page, ".inspector", "Rewind to here")
    expect(page.locator("dialog .change .path")).to_contain_text([".env", "a.csv", "b.csv", "new.txt"])
    assert space.exact() == second
    confirm(page, "Rewind")
    assert space.exact() == first
    expect(entry(page, "Second")).to_contain_text("undone")

    click(page, ".toast", "Redo")
    expect(page.locator(".toast")).to_contain_text("Took back “Rewind, back to c4 (r1)”")
    assert space.exact() == second
    expect(page.locator(".top-bar").get_by_role("button", name="Redo")).to_be_disabled()


def test_fork_adopt_and_drop(space, page):
    first = turn(space, "First", "echo 1 > one.txt")
    second = turn(space, "Second", "echo 2 > two.txt", outcome="failed")
    visit(page, space)
    entry(page, "First").click()
    page.get_by_role("tab", name="Reflection").click()
    expect(page.locator(".card h3").first).to_have_text("Second")
    click(page, ".inspector", "Fork")
    page.get_by_label("Branch name").fill("no..good")
    page.keyboard.press("Enter")
    expect(page.locator("dialog").get_by_role("alert")).to_be_visible()
    page.get_by_label("Branch name").fill("other")
    confirm(page, "Fork")
    fork = Space(page.locator(".toast code").inner_text())
    assert [(fork / name).exists() for name in ("one.txt", "two.txt")] == [True, False]
    fork.agent("echo 3 > three.txt", session="forked")
    assert space.exact() == second

    entry(page, "Live files of other").click()
    click(page, ".inspector", "Adopt")
    confirm(page, "Adopt")
    assert [space.texts()[name] for name in ("two.txt", "three.txt")] == ["2\n", "3\n"]
    click(page, ".inspector", "Drop")
    confirm(page, "Drop")
    expect(entry(page, "Live files of other")).to_have_count(0)
    assert not (fork / "one.txt").exists()

    entry(page, "First").click()
    page.keyboard.press("f")
    page.get_by_label("In place").check()
    click(page, "dialog", "Fork")
    expect(page.locator("dialog .change .path")).to_have_text(["three.txt", "two.txt"])
    confirm(page, "Fork")
    assert space.exact() == first


def test_a_stale_plan_and_drift_change_nothing_until_the_user_chooses(space, page):
    turn(space, "Edit", "sed -i 's/line 3/agent/' app.py")
    visit(page, space)
    page.keyboard.press("u")
    undo = page.locator("dialog").get_by_role("button", name="Undo")
    expect(undo).to_be_enabled()
    space.human("echo mine >> app.py")
    edited = space.exact()
    undo.click()
    expect(page.locator("dialog")).to_contain_text("The preview was out of date")
    expect(page.locator("dialog")).to_contain_text("changes that are not part of the work")
    expect(undo).to_be_disabled()
    assert space.exact() == edited
    page.locator("dialog").get_by_text("Merge", exact=True).click()
    confirm(page, "Undo")
    assert (space / "app.py").read_text() == trees.lines() + "mine\n"


def test_it_follows_a_turn_and_takes_out_one_call_or_ticked_files(space, page):
    visit(page, space)
    expect(page.locator(".timeline")).to_contain_text("No turns yet")
    with space.turn(prompt="Busy") as call:
        expect(entry(page, "Busy")).to_contain_text("running")
        call("echo 1 > one.txt")
        click(page, ".timeline", "1 call")
        call("echo 2 > two.txt; echo 3 > '~root'")
        expect(page.locator(".call")).to_have_count(2)
        space.human("echo mine > notes.txt")
    expect(page.locator(".inspector .facts")).to_contain_text("finished")
    expect(page.locator(".change.foreign .path")).to_have_text(["notes.txt"])
    expect(page.locator(".change.agent .path")).to_have_text(["one.txt", "two.txt", "~root"])
    expect(entry(page, "echo 2")).to_contain_text("2 files")

    page.get_by_label("~root").click()
    page.get_by_role("button", name="Restore 1 path").click()
    confirm(page, "Restore")
    entry(page, "echo 1").click()
    click(page, ".inspector", "Revert")
    confirm(page, "Revert")
    texts = space.texts()
    assert [texts.get(name) for name in ("one.txt", "two.txt", "~root")] == [None, "2\n", None]
    assert texts["notes.txt"] == "mine\n"


def test_comparing_and_browsing_by_keyboard(space, page):
    turn(space, "First", "echo 'def f(): return 1' > src/lib.py")
    turn(space, "Second", "echo two > notes.txt")
    visit(page, space)
    entry(page, "Tracking began").click(modifiers=["Shift"])
    expect(page.locator(".change .path")).to_contain_text(["notes.txt", "lib.py"])
    page.keyboard.press("n")
    expect(page.locator(".code .added .syntax-keyword")).to_have_text(["def", "return"])
    expect(page.locator(".code .removed .edit")).to_have_text(["pass"])

    space.human("echo by hand > notes.txt")
    page.keyboard.press("l")
    expect(page.locator(".code .added .text")).to_have_text(["by hand"])
    page.keyboard.type("2")
    page.locator(".tree", has_text="src").click()
    page.locator(".tree", has_text="lib.py").click()
    expect(page.locator(".code .text")).to_have_text(["def f(): return 1"])
    page.keyboard.type("jjj")
    expect(page.locator(".code .text")).to_have_text(["def f(): pass"])

    page.keyboard.type("/second")
    expect(page.locator(".timeline .title")).to_have_text(["Second"])


def test_names_prompts_and_contents_are_only_ever_text(space, page):
    visit(page, space)
    script = f"echo '{MARKUP}' > '{MARKUP}.html'; echo x > $'z\\xff\\xe2\\x80\\xae.txt'"
    turn(space, MARKUP, script, session=MARKUP, outcome="failed")
    expect(page.locator(".inspector h1")).to_have_text(MARKUP)
    expect(page.locator(".change .path")).to_have_text([f"{MARKUP}.html", "z\\xff\\u202e.txt"])
    expect(page.locator(".code .added .text")).to_have_text([MARKUP])
    click(page, ".timeline", "1 call")
    expect(page.locator(".call")).to_contain_text(MARKUP)
    page.keyboard.press("u")
    expect(page.locator("dialog .code .removed .text")).to_have_text([MARKUP])
    expect(page.locator("img")).to_have_count(1)  # the logo
    confirm(page, "Undo")
    assert not [name for name in os.listdir(space.path) if name[0] in "<z"]


def test_effects_are_warned_of_and_settled_and_storage_is_pruned(space, page, tmp_path):
    adapter = ["sh", "-c", f"""touch {tmp_path}/called; echo '{{"status": "compensated"}}'"""]
    space.cli("config", "effectAdapters", json.dumps({"db": adapter}))
    turn(space, "Old", "echo 1 > one.txt")
    turn(space, "Middle", "echo 2 > one.txt")
    files = turn(space, "New", "echo 3 > one.txt")
    space.do("external-record", "latest", "db", MARKUP, "--failure", "a row stays", "--reversible")
    visit(page, space)
    page.keyboard.press("u")
    expect(page.locator("dialog .notice")).to_contain_text(f"{MARKUP} a row stays")
    page.keyboard.press("Escape")

    page.get_by_role("tab", name="Effects").click()
    click(page, ".card", "Reverse")
    expect(page.locator("dialog")).to_contain_text(MARKUP)
    assert not (tmp_path / "called").exists()
    confirm(page, "Reverse")
    expect(page.locator(".card .chip")).to_have_text(["reversed"])
    assert (tmp_path / "called").exists()

    page.get_by_role("tab", name="Storage").click()
    expect(page.locator(".figures strong").nth(1)).to_have_text("10")
    page.get_by_label("Keep the newest").fill("3")
    page.keyboard.press("Enter")
    confirm(page, "Prune")
    left = space.do("storage")["checkpoints"]
    assert left < 10
    expect(page.locator(".figures strong").nth(1)).to_have_text(str(left))
    page.get_by_role("tab", name="History").click()
    expect(entry(page, "New")).to_be_visible()
    expect(entry(page, "Middle")).to_have_count(0)
    assert space.exact() == files


def test_a_long_list_holds_only_the_rows_in_view(space, page):
    turn(space, "Many", "mkdir many; cd many; touch $(seq -w 400)")
    visit(page, space)
    expect(page.locator(".row.heading")).to_contain_text("400")
    assert page.locator(".change").count() < 60
    page.locator(".change").first.click()
    page.keyboard.press("End")
    expect(page.locator(".change[aria-selected=true]")).to_be_in_viewport()
    expect(page.locator(".detail-head code")).to_have_text("many/400")


def test_it_says_what_is_wrong_in_either_language(browser, space):
    space.configure(webPort=free_port())
    url = space.do("status")["dashboard"]
    with new_page(browser, locale="zh-CN", color_scheme="dark") as page:
        page.goto(url.partition("?")[0])
        expect(page.get_by_role("alert")).to_contain_text("此页面需要访问令牌")
        page.goto(url)
        expect(page.locator(".inspector h1")).to_have_text("开始跟踪")
        click(page, ".top-bar", "切换浅色/深色")
        click(page, ".top-bar", "EN")
        expect(page.locator(".inspector h1")).to_have_text("Tracking began")
        expect(page.locator("html")).to_have_css("color-scheme", "light")
        page.get_by_label("From").fill("nowhere")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("There is no such checkpoint")
        kill(space.pid("orchestrator"))
        expect(page.locator(".banner")).to_contain_text("tmfs is not answering")


def test_both_languages_have_every_phrase():
    scripts = {
        path.name: path.read_text() for path in Path(tm_plugin.dashboard.__file__).parent.glob("*/*.js")
    }

    def phrases(name):
        rows = re.findall(r"^  '?([\w.-]+)'?: (.*)", scripts[name], re.MULTILINE)
        return {key: set(re.findall(r"\{\d\}", text)) for key, text in rows}

    assert phrases("english.js") == phrases("chinese.js")
    used = set(re.findall(r"\bt\('([\w.-]+)'", "".join(scripts.values())))
    assert len(used) > 50
    assert used <= phrases("english.js").keys()
