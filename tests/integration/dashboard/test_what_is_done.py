"""What a dialog of the dashboard shows is what happens, once."""

import json

import pytest
from playwright.sync_api import expect
from support.browser import new_page
from support.dashboard import click, confirm, entry, free_port, turn, visit
from support.space import kill
from support.web import Api


def ids(space):
    return [checkpoint["id"] for checkpoint in space.do("list", "1000", "--all")["checkpoints"]]


def test_prune_says_what_is_lost_and_removes_exactly_its_list(space, page):
    turn(space, "Old", "echo SECRET=2 > .env")
    turn(space, "Newer", "echo 2 > b")
    visit(page, space)
    page.get_by_role("tab", name="Storage").click()
    page.get_by_label("Keep the newest").fill("3")
    page.keyboard.press("Enter")
    expect(page.locator("dialog .notice")).to_have_text(
        [
            "1 turn could no longer be undone or revertedTurn 1 · agent Old",
            "Earlier content of 1 file that no checkpoint holds would go.env",
        ]
    )
    listed = page.locator("dialog pre").inner_text().split()
    turn(space, "Meanwhile", "echo 3 > c")
    turn(space, "Meanwhile again", "echo 4 > d")
    before = ids(space)
    confirm(page, "Prune")
    assert set(before) - set(ids(space)) == set(listed)
    space.do("undo", "3")


def test_drop_and_a_later_prune_name_the_work_that_only_the_fork_has(space, page):
    fork = space.fork("try")
    fork.agent(
        "echo 1 > new.txt; git add new.txt; git commit -qm 'Add it'; echo KEY=2 > .env", session="forked"
    )
    work = [
        "1 change in try has not been adoptednew.txt",
        "1 ignored path was written only in try.env",
        "1 Git branch has commits that are only in trymain Add it",
    ]
    visit(page, space)
    entry(page, "Live files of try").click()
    click(page, ".inspector", "Drop")
    expect(page.locator("dialog .notice")).to_have_text(work)
    fork.human("echo later > new.txt")
    click(page, "dialog", "Drop")
    expect(page.locator("dialog")).to_contain_text("The preview was out of date")
    assert (fork / "new.txt").exists()
    confirm(page, "Drop")

    page.get_by_role("tab", name="Storage").click()
    page.get_by_label("Also remove abandoned branches").check()
    click(page, ".card", "Prune…")
    expect(page.locator("dialog .notice.bad")).to_contain_text(
        ["dropped fork try", *work, "not in your files"]
    )


def lose_replies(page, command, *, delivered, meanwhile=lambda: None):
    def handle(route):
        if "plan" not in route.request.post_data_json:
            return route.continue_()
        if delivered:
            route.fetch()
        meanwhile()
        return route.abort()

    page.route(f"**/api/{command}", handle)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_lost_reply_is_resolved_by_asking(space, page, restarts):
    space.configure(webPort=free_port())
    first = turn(space, "First", "echo 1 > a")
    turn(space, "Second", "echo 2 > b")
    visit(page, space)
    lose_replies(page, "undo", delivered=True, meanwhile=lambda: restarts and kill(space.pid("orchestrator")))
    page.keyboard.press("u")
    click(page, "dialog", "Undo")
    if restarts:
        expect(page.locator("dialog")).to_contain_text("It may or may not have happened")
        space.do("status")
    expect(page.locator(".toast")).to_contain_text("it happened: Undo" if restarts else "Undone: 1 change")
    expect(page.locator("dialog")).to_have_count(0)
    assert space.exact() == first


def test_a_lost_request_is_reported_as_not_done(space, page):
    files = turn(space, "First", "echo 1 > a")
    visit(page, space)
    lose_replies(page, "undo", delivered=False)
    page.keyboard.press("u")
    click(page, "dialog", "Undo")
    expect(page.locator("dialog")).to_contain_text("It did not happen")
    assert space.exact() == files


def test_a_request_with_a_key_runs_at_most_once(space):
    first = turn(space, "First", "echo 1 > a")
    turn(space, "Second", "echo 2 > b")
    api = Api(space)

    def undo(key, **fields):
        return api.send("POST", "/api/undo", json.dumps(fields), {"Idempotency-Key": key})

    assert api.get("outcome", key="late").refusal == undo("late").refusal == (404, "REQUEST_NOT_FOUND")
    assert undo("once").json == undo("once").json == api.get("outcome", key="once").json
    assert undo("once", count=2).refusal == (400, "BAD_REQUEST")
    assert undo("refused", count=9).refusal == api.get("outcome", key="refused").refusal
    assert space.exact() == first


def test_an_old_tab_never_becomes_the_project_that_took_its_port(browser, spaces):
    port, space, other = free_port(), spaces(), spaces(name="other")
    space.configure(webPort=port)
    turn(space, "Mine", "echo 1 > a")
    files = turn(other, "Theirs", "echo 2 > b")
    with new_page(browser) as page:
        visit(page, space)
        space.configure(webPort=free_port())
        other.configure(webPort=port)
        space.do("status")
        expect(page.locator(".banner")).to_contain_text("tmfs is not answering")
        assert f":{port}/" in other.do("status")["dashboard"]
        visit(page.context.new_page(), other)
        page.bring_to_front()
        expect(page.locator(".banner")).to_contain_text("no longer at this address")
        page.keyboard.press("u")
        expect(page.locator("dialog").get_by_role("button", name="Undo")).to_be_disabled()
        expect(page.locator("dialog")).to_contain_text("no longer at this address")
        page.reload()
        expect(page.locator(".banner")).to_contain_text("no longer at this address")
        expect(page.locator("body")).not_to_contain_text("Theirs")
    assert other.exact() == files
