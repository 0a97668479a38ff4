"""Reviewing in the dashboard: the blame gutter, a hunk's Revert button, and Commit."""

from playwright.sync_api import expect
from support.dashboard import click, confirm, entry, turn, visit


def test_a_line_leads_to_its_turn_whose_hunk_is_reverted_and_the_rest_committed(space, page):
    space.human("seq 30 > README; git add README; git commit -qm Numbers")
    turn(space, "Spell them out", "sed -i 's/^2$/two/; s/^20$/twenty/' README")
    space.human("sed -i 's/^10$/by hand/' README")
    turn(space, "Add the rest", "seq 31 33 >> README")
    visit(page, space)
    space.cli("ui", "--no-open")
    entry(page, "Add the rest").click()
    page.get_by_role("tab", name="Files").click()
    expect(page.locator(".gutter").nth(9)).to_contain_text("Not an agent: sed")
    page.get_by_role("link", name="Turn 1 · Spell them out").first.click()
    expect(page.locator(".inspector h1")).to_have_text("Spell them out")

    page.get_by_role("tab", name="Changes").click()
    expect(page.locator(".hunk button")).to_have_count(2)
    page.locator(".hunk button").last.click()
    confirm(page, "Revert")
    assert [word in (space / "README").read_text() for word in ("two", "twenty")] == [True, False]

    click(page, ".top-bar", "Commit")
    page.get_by_label("One commit for each turn").check()
    expect(page.locator("dialog .commits li")).to_have_count(2)
    confirm(page, "Commit")
    assert space.human("git log -2 --format=%s") == "Add the rest\nSpell them out\n"
    assert space.human("git diff -U0 | tail -2") == "-10\n+by hand\n"
