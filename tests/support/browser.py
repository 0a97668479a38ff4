"""Chromium, and DSH's web page, which its wheel holds but cannot start."""

import json
import mmap
import shutil
import struct
from contextlib import contextmanager
from pathlib import Path

import playwright
from deepseek_harness_runtime import bundled_runtime_path
from playwright.sync_api import expect, sync_playwright

_PATIENCE_MS = 30_000
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
# DSH needs Node 22.19 or later, and Playwright brings one.
_NODE = Path(playwright.__file__).with_name("driver") / "node"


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


def _embedded_files(executable):
    def after(name):
        return executable.rfind(name) + len(name)

    manifest, archive = after(b"__pkg_manifest__") + 8, after(b"__pkg_archive__") + 8
    (size,) = struct.unpack_from("<Q", executable, manifest - 8)
    for path, (offset, length) in json.loads(executable[manifest : manifest + size])["offsets"].items():
        yield path.removeprefix("/node/"), executable[archive + offset : archive + offset + length]


def unpack_dsh(directory):
    """Writes the wheel's DSH out as plain files. Returns a directory for the PATH, which holds its `dsh`."""
    with bundled_runtime_path().open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
        for path, content in _embedded_files(image):
            (directory / path).parent.mkdir(parents=True, exist_ok=True)
            (directory / path).write_bytes(content)
    # The wheel has this package only where the page's server cannot find it.
    packages, picker = directory / "node_modules/@deepseek-ai", "dsh-host-directory-picker"
    shutil.copytree(min(packages.glob(f"dsh/node_modules/*/*/node_modules/*/{picker}")), packages / picker)
    program = directory / "bin/dsh"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec "{_NODE}" "{packages}/dsh/lib/bin.js" "$@"\n')
    program.chmod(0o755)
    return program.parent
