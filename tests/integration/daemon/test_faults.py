"""Full disks, damaged state and low limits: nothing is lost, nothing hangs, and the error says what to do."""

import errno
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import trees
from support.space import TMFS, await_exit, cli, kill

from tmfs.errors import TmfsError
from tmfs.system import mounts

INSIDE = "TEST_IN_NAMESPACE"


def in_namespace(request):
    """Whether this is the run in namespaces of its own, where anyone may mount. If not, it makes that run."""
    if INSIDE not in os.environ:
        again = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", request.node.nodeid]
        again.append(f"--basetemp={request.getfixturevalue('tmp_path')}/n")
        options = {"env": os.environ | {INSIDE: "1"}, "cwd": request.config.rootpath, "capture_output": True}
        done = subprocess.run(["unshare", "-Urm", *again], text=True, timeout=170, **options)
        assert done.returncode == 0, done.stdout + done.stderr
    return INSIDE in os.environ


def small_disk(path):
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "small", path], check=True)
    return path


def fill(disk):
    with pytest.raises(OSError) as full, open(disk / "filler", "ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
    assert full.value.errno == errno.ENOSPC
    return disk / "filler"


def test_a_full_disk_under_the_workspace(request, spaces, tmp_path):
    if not in_namespace(request):
        return
    disk = small_disk(tmp_path / "disk")
    space = spaces(name="disk/work")
    space.expected_log.append("No space left")
    before = space.exact()
    space.agent("rm -r data; echo changed > app.py")
    filler = fill(disk)
    with pytest.raises(OSError, match="No space left"):
        (space / "big").write_bytes(bytes(100_000))
    (space / "big").unlink()
    assert "free space" in str(space.refused("IO_ERROR", "undo"))
    space.checkpoint()
    filler.unlink()
    space.do("undo")
    assert space.exact() == before


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
def test_a_full_disk_under_the_state(request, spaces, tmp_path, restart):
    if not in_namespace(request):
        return
    disk = small_disk(tmp_path / "state")
    space = spaces(mount=None)
    space.configure(minFreeBytes=0)
    space.do("mount")
    space.expected_log.append(".")  # lines are cut short too
    before = space.exact()
    space.agent("rm .env; echo changed > app.py")
    orchestrator, filler = space.pid("orchestrator"), fill(disk)
    space.human(
        "head -c 99999 /dev/urandom > mine; echo edited > notes.txt; echo edited > data/a.csv; sync mine"
    )
    mine = {
        name: entry for name, entry in space.exact().items() if name in ("mine", "notes.txt", "data/a.csv")
    }
    if restart:
        kill(orchestrator)
    for command in ("checkpoint", "undo"):
        now = space.exact()
        with pytest.raises(TmfsError, match="free space"):
            space.do(command)
        assert space.exact() == now
    filler.unlink()
    held = space / f".tm/checkpoints/{space.checkpoint()}"
    assert (held / "mine").read_bytes() == mine["mine"][1]
    space.do("undo")
    assert space.exact() == before | mine


def test_running_out_of_inotify_watches(request, spaces, tmp_path):
    if not in_namespace(request):
        return
    Path("/proc/sys/user/max_inotify_watches").write_text("40")
    space = spaces({"a": "a"}, git=False, mount=["--at", tmp_path / "view"])
    space.expected_log.append("out of inotify watches")
    for text in ("one", "two"):
        trees.build(space.path, {f"{index}/file": text for index in range(80)})
        held = tmp_path / f"view/.tm/checkpoints/{space.checkpoint()}"
        assert trees.exact(held) == trees.exact(tmp_path / "view") == space.exact()
    assert "max_user_watches" in space.text("doctor")


def test_a_low_descriptor_limit(spaces):
    space = spaces({f"{index % 7}/{index}": str(index) for index in range(300)}, mount=None)
    done = space.cli("mount", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert done.returncode == 0, done.stderr
    before = space.exact()
    space.agent("cp -a 0 copy; rm -r 1 2 3; sed -i s/1/x/ 4/*")
    with space.turn():
        opened = [os.open(path, os.O_RDWR) for path in space.path.glob("[045]/*")]
        assert len(opened) > 64 and all(os.pwrite(each, os.pread(each, 1, 0), 0) for each in opened)
        space.checkpoint()
        for descriptor in opened:
            os.close(descriptor)
    space.do("rewind", "c1", "--force")
    assert space.exact() == before


@pytest.mark.parametrize("part", ["", "-wal"], ids=["ledger", "its-log"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_ledger(either_engine, part, share):
    space = either_engine
    first = space.exact()
    space.agent("echo one > app.py")
    space.do("prune")
    space.agent("echo two > app.py")
    files, ledger = space.exact(), space.state.ledger + part
    for pid in space.do("status")["pids"]:
        kill(pid)
    os.truncate(ledger, int(os.path.getsize(ledger) * share))
    space.expected_log.append("ledger")
    if refusal := json.loads(cli("--json", "-C", space.path, "mount", cwd="/").stdout).get("error"):
        assert refusal["code"] == "LEDGER_DAMAGED" and "fsck --repair" in refusal["message"]
        assert space.cli("fsck", "--repair").returncode == 0
        space.do("mount")
    assert space.exact() == files
    space.agent("echo three > app.py")
    space.do("undo")
    assert space.exact() == files
    assert (space / ".tm/checkpoints/c7/app.py").read_text() == "two\n"
    space.do("restore", "c1", "--force")
    assert space.exact() == first


def test_a_ledger_that_is_damaged_while_in_use(space):
    first = space.exact()
    space.agent("echo one > app.py")
    space.do("prune")
    with open(space.state.ledger, "r+b") as ledger:
        ledger.seek(-20_000, os.SEEK_END)
        ledger.write(b"\xff" * 20_000)
    space.expected_log.append("ledger")
    pids = space.do("status")["pids"]
    space.refused("LEDGER_DAMAGED", "fsck")
    assert os.listdir(space.do("fsck", "--repair")["setAside"])
    await_exit(pids)
    space.do("mount")
    assert "salvaged" in space.text("tree")
    space.do("restore", "c1")
    assert space.exact() == first


def test_a_deleted_state_directory(space):
    space.agent("echo changed > app.py")
    pids, state = space.do("status")["pids"], space.state
    shutil.rmtree(state.directory)
    space.human("echo mine > notes.txt; rm data/a.csv")
    files = space.exact()
    refusal = space.json("checkpoint")["error"]
    assert refusal["code"] == "STATE_MISSING" and f"fusermount3 -uz {space.path}" in refusal["message"]
    assert "intact" not in refusal["message"]  # data/a.csv is gone, and tmfs cannot know
    mounts.detach(str(space.path))
    space.do("mount")
    space.agent("rm app.py")
    space.do("undo")
    assert space.exact() == files
    await_exit(pids)


def test_a_project_that_is_moved_while_mounted(spaces, tmp_path):
    space = spaces(name="old/work")
    before = space.exact()
    space.agent("rm -r data; echo changed > app.py")
    (tmp_path / "old").rename(tmp_path / "new")
    space.path = tmp_path / "new/work"
    space.agent("rm notes.txt")
    space.do("undo", 2)
    assert space.exact() == before


def test_a_stale_pwd_does_not_start_a_workspace(tmp_path):
    for name in ("gone", "other"):
        (tmp_path / name).mkdir()
    script = f"rmdir ../gone; PWD={tmp_path}/other {shlex.join(TMFS)} mount"
    done = subprocess.run(["bash", "-c", script], cwd=tmp_path / "gone", capture_output=True, text=True)
    assert "The working directory is gone" in done.stderr and not (tmp_path / "state").exists()
