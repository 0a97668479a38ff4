"""Every store format that was ever released opens, whole. Archives are added here, and never changed."""

import json
import os
import subprocess

import pytest
from support import CHECKOUT
from support.make_stores import KEY, summary
from support.space import Space
from support.trees import git

from tmfs.ledger.database import FORMAT_VERSION
from tmfs.state import state_of

ARCHIVES = sorted((CHECKOUT / "tests/stores").glob("format-*.tar.xz"))


def test_every_format_has_an_archive():
    assert [archive.name for archive in ARCHIVES] == [f"format-{n + 1}.tar.xz" for n in range(FORMAT_VERSION)]


@pytest.mark.parametrize("engine", ["git", "manifest", "sealed"])
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_a_released_store_opens_whole(spaces, tmp_path, monkeypatch, archive, engine):
    subprocess.run(["tar", "xpf", archive, "--no-same-owner", engine], cwd=tmp_path, check=True)
    os.renames(tmp_path / engine / "state", state_of(str(tmp_path / engine / "project")).directory)
    expected = json.loads((tmp_path / engine / "expected.json").read_text())
    monkeypatch.setenv(*next(iter(KEY.items())))
    space = spaces({}, name=f"{engine}/project", git=False)
    status = space.do("status")
    assert status["engine"] == engine
    assert {id: summary(space / ".tm/checkpoints" / id) for id in expected["checkpoints"]} == expected[
        "checkpoints"
    ]
    assert summary(Space(status["forks"]["alt"]).path) == expected["fork"]
    assert "echo hand" in space.do("blame", "notes")["writes"][-1]["command"]
    assert [effect["operation"] for effect in space.do("external-list")["effects"]] == ["insert"]
    space.do("redo")
    if later := expected.get("later"):
        space.do("recover", "large.bin", "--at", later["large"])
        assert (space / "large.bin").read_bytes() == bytes(1100 << 10)
        space.human("rm large.bin")
    if later and engine == "git":
        assert git(space.path, "log", "--all", "--format=%s") == "agent\n"
        space.do("--session", "later", "undo")
        assert git(space.path, "log", "--all") + git(space.path, "ls-files") == ""
    assert not (space / "a.txt").exists()
    space.human("rm notes")
    space.do("--session", "agent", "undo", 2, "--force")
    space.do("recover", ".env")  # unpacking has made it look edited, so the undo leaves it
    assert summary(space.path) == expected["start"]
