"""The text that a fork shows for its symlinks."""

import os

import pytest

from tmfs.fs.overlay.links import Links


@pytest.fixture
def links(tmp_path):
    for directory in ("home/project", "home/shared", "state/forks/above"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "alias").symlink_to("home/project")
    (tmp_path / "loop").symlink_to("loop")
    top = os.fsencode(tmp_path)
    inside = {b"sub/up": b"..", b"out": top + b"/home/shared"}
    return Links(top + b"/state/forks/own", [top + b"/home/project", top + b"/state/forks/above"], inside.get)


@pytest.mark.parametrize(
    ("path", "stored", "shown"),
    [
        ("sub/link", "../a", "../a"),
        ("link", "sub/../a", "sub/../a"),
        ("link", "../missing", "../missing"),
        ("link", "/proc/self/fd/1", "/proc/self/fd/1"),
        ("link", "{top}/home/shared/a", "{top}/home/shared/a"),
        ("link", "{top}/home/project-2", "{top}/home/project-2"),
        ("link", "{top}/loop", "{top}/loop"),
        ("link", "{top}/home/project", "{own}"),
        ("link", "{top}//home/./project/a b", "{own}/a b"),
        ("link", "{top}/state/forks/above/a", "{own}/a"),
        ("link", "{top}/alias/a", "{own}/a"),
        ("link", "{top}/home/shared/../project/a", "{own}/a"),
        ("sub/link", "../../project/a", "{own}/a"),
        ("link", "sub/up/../project/a", "{own}/a"),
        ("link", "out/../project/a", "{own}/a"),
        ("link", "../../../home/project/a", "{own}/a"),
        ("link", "../above/a", "{own}/a"),
        ("link", "../shared", "{top}/home/shared"),
        ("link", "..", "{own}/.tm/outside{top}/home"),
        ("link", "/", "{own}/.tm/outside"),
    ],
)
def test_no_link_leads_to_a_workspace_above(links, tmp_path, path, stored, shown):
    places = {"top": tmp_path, "own": tmp_path / "state/forks/own"}
    assert links.shown(path.encode(), stored.format(**places).encode()).decode() == shown.format(**places)


@pytest.mark.parametrize("stored", ["{top}/home/project/a", "{top}/home", "/", "/usr/bin/env", "a"])
def test_a_link_that_is_copied_in_the_fork_is_stored_as_it_was(links, tmp_path, stored):
    stored = stored.format(top=tmp_path).encode()
    assert links.stored(links.shown(b"link", stored)) == stored
