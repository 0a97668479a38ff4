"""A rename that no file server saw is recorded as the file server would have recorded it."""

import subprocess

import pytest

SCRIPT = "mv src lib; echo edited > new; mv new lib/lib.py; mv notes.txt renamed; echo more >> renamed"
PATHS = ["src", "lib", "src/deep/util.py", "lib/deep/util.py", "notes.txt", "renamed"]


@pytest.fixture(params=["no mount", "beneath the mount"])
def unseen(request, spaces, tmp_path):
    """A workspace, and a function that runs a script where its file server, if any, cannot see."""
    space = spaces(mount=["--no-mount"] if request.param == "no mount" else ["--at", tmp_path / "mounted"])
    return space, lambda script: subprocess.run(["sh", "-ec", script], cwd=tmp_path / "work", check=True)


def history(space, path):
    writes = [write for write in space.do("blame", path)["writes"][::-1] if write["path"] == path]
    return [(write["op"], write["other"]) for write in writes]


def test_renames_get_the_rows_that_the_mount_gives_them(unseen, spaces):
    (space, run), mounted = unseen, spaces(name="other")
    run(SCRIPT)
    mounted.human(SCRIPT)
    assert history(space, "lib") == [("rename", "src")]
    assert {path: history(space, path) for path in PATHS} == {path: history(mounted, path) for path in PATHS}


def test_a_new_file_that_gets_a_deleted_ones_inode_is_no_rename(unseen):
    space, run = unseen
    run("rm notes.txt; echo new > new; rm -r src/deep; mkdir fresh; ln app.py second")
    assert [history(space, path)[0] for path in ("new", "fresh", "second")] == [("create", None)] * 3
