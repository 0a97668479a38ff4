"""Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

_PATIENCE_MS = 30_000
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "The browser tests need Chromium on the PATH. scripts/test installs it."
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program, args=_FLAGS) as browser:
        yield browser


@contextmanager
def new_page(browser, **options):
    """Fails at the end if a script threw, or if the page asked anything of another host."""
    options = {"viewport": {"width": 1440, "height": 900}, "locale": "en-US"} | options
    with browser.new_context(**options) as context:
        page, problems = context.new_page(), []
        page.set_default_timeout(_PATIENCE_MS)
        page.on("pageerror", lambda error: problems.append(error.stack))
        local = ("http://127.0.0.1:", "blob:", "data:")
        page.on("request", lambda request: request.url.startswith(local) or problems.append(request.url))
        yield page
        assert problems == []
