"""The docs stay true to the program."""

import inspect
import os
import re
import shlex
import subprocess
import sys

from support import CHECKOUT

from tmfs.cli.terminal import Terminal
from tmfs.commands.parse import parse_command_line
from tmfs.commands.table import COMMANDS

PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]


def test_the_command_reference_is_the_tables():
    made = subprocess.run([sys.executable, CHECKOUT / "scripts/reference"], capture_output=True, text=True)
    assert made.stdout == (CHECKOUT / "docs/commands.md").read_text(), (
        "run scripts/reference > docs/commands.md"
    )


def test_every_error_code_is_listed():
    source = "".join(
        path.read_text() for package in ("tmfs", "tm_plugin") for path in (CHECKOUT / package).rglob("*.py")
    )
    raised = set(re.findall(r'TmfsError\(\s*"([A-Z_]+)"', source))
    assert len(raised) > 50
    assert raised - set(re.findall("`([A-Z_]+)`", (CHECKOUT / "docs/errors.md").read_text())) == set()


def test_every_link_leads_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], (
                    f"{page.name}: {anchor}"
                )


def test_every_example_parses():
    lines = [
        line
        for page in PAGES
        for line in re.findall(
            r"^tmfs (.*)", "".join(page.read_text().replace("\\\n", "").split("```")[1::2]), re.MULTILINE
        )
    ]
    assert len(lines) > 80
    for line in lines:
        assert parse_command_line(shlex.split(re.split(" (?:&&|>) ", line)[0], comments=True)).command.listed


def test_every_argument_reaches_its_handler():
    for command in COMMANDS.values():
        arguments = dict.fromkeys(parameter.name for parameter in command.parameters if not parameter.ignored)
        assert inspect.signature(Terminal.command).bind(None, command.name, **arguments)
        assert inspect.signature(command.load()).bind_partial(None, **arguments)


def test_the_readmes_first_undo(spaces):
    space = spaces(mount=None)
    before, script = (
        space.exact(),
        "\n".join(re.findall(r"^\$ (?!cd ~)(.*)", (CHECKOUT / "README.md").read_text(), re.MULTILINE)),
    )
    said = space.human(
        script, os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    )
    assert "lib.py" in said and "Undid turn 1" in said and "Unmounted" in said
    assert space.exact() == before


def test_the_tests_that_the_docs_name_exist():
    table = (
        (CHECKOUT / "docs/reliability.md").read_text().partition("| Fault | Test |")[2].partition("\n\n")[0]
    )
    source = "".join(path.read_text() for path in CHECKOUT.glob("tests/**/test_*.py"))
    names = re.findall(r"`(\w+_\w+)`", table)
    assert len(names) > 20 and [name for name in names if f"def test_{name}" not in source] == []
