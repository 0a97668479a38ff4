"""Ignored directories that are bound straight to the disk."""

from scripted.dsh import Dsh
from scripted.model import bash


def test_only_ignored_directories_bypass_the_mount(space):
    space.configure(nativePaths=["out/", "./data/more", "src", "new", ".env", ".git"])
    before = space.exact()
    script = "stat -fc %T . out data/more src; mkdir out/deep; echo built > out/deep/a; echo x > src/new.py"
    done = space.cli("run", "--", "sh", "-ec", script)
    assert [kind.startswith("fuse") for kind in done.stdout.split()] == [True, False, False, True]
    assert [line.split()[1] for line in done.stderr.splitlines()] == ["src", "new", ".env", ".git"]
    assert (space / "out/deep/a").read_text() == "built\n"
    assert space.cli("run", "--", "sh", "-c", "echo again > out/deep/a").returncode == 0
    assert (space / "out/deep/a").read_text() == "again\n"
    assert space.do("blame", "out/deep")["writes"] == []
    space.do("undo", 2)
    assert {path: entry for path, entry in space.exact().items() if not path.startswith("out")} == before


def test_they_are_native_inside_dshs_sandbox(space, tmp_path):
    space.configure(nativePaths=["out"])
    with Dsh(space.path, tmp_path / "dsh") as dsh:
        done = dsh.headless("Build", [bash("stat -fc %T out > out/kind; echo x > src/new.py")])
    assert done.returncode == 0, done.stderr
    assert "fuse" not in (space / "out/kind").read_text()
    assert space.do("blame", "src/new.py")["writes"][0]["tool"] == "bash"
