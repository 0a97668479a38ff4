"""The attempts of a try, side by side."""

from playwright.sync_api import expect
from support.dashboard import click, confirm, visit


def test_attempts_are_compared_adopted_and_dropped(space, page):
    visit(page, space)
    page.get_by_role("tab", name="Attempts").click()
    expect(page.locator("main")).to_contain_text("No attempts")
    agent = 'echo "<b>way $TMFS_ATTEMPT</b>" >> notes.txt; [ $TMFS_ATTEMPT = 2 ] || echo extra > extra.txt'
    space.cli("try", "-n", 2, "--check", "test ! -e extra.txt", "--", "sh", "-c", agent)
    expect(page.locator(".attempt .chip")).to_have_text(
        ["finished", "check failed (1)", "finished", "check passed"]
    )
    expect(page.locator(".attempt-diff")).to_contain_text(
        ["extra", "Not changed", "<b>way 1</b>", "<b>way 2</b>"]
    )
    click(page, ".attempt.passed", "Adopt")
    confirm(page, "Adopt")
    expect(page.locator(".attempt.passed")).to_contain_text("adopted")
    click(page, ".attempts", "Drop all")
    confirm(page, "Drop")
    expect(page.locator("main")).to_contain_text("No attempts")
    assert (space / "notes.txt").read_text() == "notes\n<b>way 2</b>\n" and not space.do("status")["forks"]
