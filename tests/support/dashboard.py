"""Steps that the dashboard's tests share."""

import socket

from playwright.sync_api import expect


def visit(page, space):
    page.goto(space.do("status")["dashboard"])
    expect(page.locator(".inspector h1")).to_be_visible()


def turn(space, prompt, *scripts, **options):
    with space.turn(prompt=prompt, **options) as call:
        for script in scripts:
            call(script)
    return space.exact()


def entry(page, text):
    return page.locator(".timeline .row", has_text=text).first


def click(page, area, name):
    page.locator(area).get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    click(page, "dialog", name)
    expect(page.locator("dialog")).to_have_count(0)


def free_port():
    """For a test that stops its orchestrator, so that no other test's takes over the port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
