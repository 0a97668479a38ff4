"""A first mount takes in the enclosing repository only if that is the folder's project."""

import pytest
from support import trees

from tmfs import client


@pytest.mark.parametrize("case", ["project", "home", "sticky", "temporary", "ignored", "untracked"])
def test_the_repository_or_just_the_folder(tmp_path, monkeypatch, case):
    top = tmp_path / "top"
    trees.make_repository(top, {"project/a": "a", ".gitignore": "ignored/\n"})
    folder = top / (case if case in ("ignored", "untracked") else "project")
    folder.mkdir(exist_ok=True)
    (folder / "b").write_text("b")
    monkeypatch.setenv("TMFS_STATE_DIR", str(tmp_path / "state"))
    if case in ("home", "temporary"):
        monkeypatch.setenv("HOME" if case == "home" else "TMPDIR", str(top))
    if case == "sticky":
        top.chmod(0o1777)
    assert client.find_workspace(str(folder), create=True).root == str(top if case == "project" else folder)
