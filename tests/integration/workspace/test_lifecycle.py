"""Mounting, unmounting, and the command line as people meet it."""

import fcntl
import json
import os
import pty
import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from scripted.dsh import until
from support import trees
from support.space import TMFS, Space, await_new_server, cli, kill

from tmfs.commands.table import COMMANDS
from tmfs.system import processes


def error_of(done):
    assert done.returncode == 1
    return json.loads(done.stdout)["error"]


def test_mounting_is_safe_to_repeat_and_private(space):
    status = space.json("status")
    assert (status["mounted"], len(status["pids"]), os.path.isfile(status["log"])) == (True, 2, True)
    assert json.loads(cli("--json", "mount", cwd=space / "src/deep").stdout)["path"] == str(space.path)
    assert space.json("status")["pids"] == status["pids"]
    assert stat.S_IMODE(os.stat(status["socket"]).st_mode) == 0o600
    assert stat.S_IMODE(os.stat(status["state"]).st_mode) == 0o700
    space.refused("ALREADY_MOUNTED", "mount", "--at", "../elsewhere")
    space.refused("ALREADY_MOUNTED", "mount", "--no-mount")


def test_two_mounts_at_once_make_one(spaces):
    space = spaces(mount=None)
    racers = [
        subprocess.Popen([*TMFS, "-C", space.path, "mount"], stdout=subprocess.DEVNULL) for _ in range(3)
    ]
    assert [racer.wait(60) for racer in racers] == [0, 0, 0]
    assert Path("/proc/mounts").read_text().count(f" {space.path} ") == 1


def test_an_idle_mount_uses_no_cpu(space):
    space.human("cat app.py")
    pids = space.do("status")["pids"]

    def switches():
        return [processes.read(pid, "status").partition(b"voluntary")[2] for pid in pids]

    def is_still():
        before = switches()
        subprocess.run(["sleep", "1.2"])
        return switches() == before

    assert until(is_still, 10)


def test_unmount_leaves_plain_files_and_the_history(space):
    before, pids = space.exact(), space.do("status")["pids"]
    space.agent("echo x > app.py; rm .env")
    after = space.exact()
    assert space.cli("unmount").returncode == 0
    assert not any(processes.is_running(processes.identify(pid)) for pid in pids)
    assert (os.path.ismount(space.path), space.exact(), space.json("status")["pids"]) == (False, after, [])
    assert space.cli("undo").returncode == 0
    assert space.exact() == before


def test_an_open_shell_neither_blocks_unmount_nor_loses_its_writes(space):
    server = processes.identify(space.pid("fileServer"))
    with subprocess.Popen(
        ["sh", "-c", "read x; echo late > late; cat app.py >> late"], cwd=space.path, stdin=subprocess.PIPE
    ) as shell:
        assert f"pid {shell.pid}" in space.cli("unmount").stdout
        space.do("mount")
        shell.communicate(b"\n")
    until(lambda: not processes.is_running(server), 10)
    assert (space / f".tm/checkpoints/{space.checkpoint()}/late").read_text() == "late\n" + trees.lines()


def test_a_sandboxes_copy_of_the_mount_does_not_keep_the_server(space):
    server = processes.identify(space.pid("fileServer"))
    command = ["unshare", "-Urm", "sh", "-c", "echo; read x"]
    with subprocess.Popen(command, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sandbox:
        assert sandbox.stdout.readline() == b"\n"
        space.cli("unmount")
        assert not processes.is_running(server)


@pytest.mark.parametrize("survivor", ["helper", "orchestrator", None])
def test_a_dead_mount_is_diagnosed_and_cleared(space, survivor):
    space.expected_log.append("has gone")
    space.human("echo synced > app.py; sync app.py")
    server = space.pid("fileServer")
    # Either of these two unmounts it.
    helper = int(Path(f"/proc/{server}/task/{server}/children").read_text())
    for name, pid in {"orchestrator": space.pid("orchestrator"), "helper": helper}.items():
        if name != survivor:
            kill(pid)
    kill(server)
    if survivor == "orchestrator":
        await_new_server(space, server)
    else:
        assert "file server stopped" in cli("-C", space.path, "status", cwd="/").stdout
    assert space.texts()["app.py"] == "synced\n"
    assert space.json("mount")["mounted"]


def test_a_moved_project_keeps_its_history_and_a_new_one_gets_none(spaces, tmp_path):
    space = spaces()
    before = space.exact()
    space.agent("rm -r src")
    space.cli("unmount")
    space.path = space.path.rename(tmp_path / "moved")
    space.do("mount")
    space.do("undo")
    assert space.exact() == before
    assert len(spaces().do("list")["checkpoints"]) == 1


def test_mount_names_those_inside_and_refuses_a_lock(spaces):
    space = spaces(mount=None)
    with open(space / "notes.txt", "a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        refusal = error_of(space.cli("--json", "mount"))
        assert (refusal["code"], refusal["paths"]) == ("WORKSPACE_LOCKED", ["notes.txt"])
    with subprocess.Popen(["cat"], cwd=space / "src", stdin=subprocess.PIPE) as inside:
        output = space.cli("mount").stdout
    assert f"cat (pid {inside.pid})" in output and 'cd "$PWD"' in output


def test_directories_that_cannot_be_workspaces(space, tmp_path, monkeypatch):
    for directory in ("/", os.environ["HOME"], tmp_path / "state"):
        assert error_of(cli("--json", "-C", directory, "mount", cwd="/"))["code"] == "BAD_WORKSPACE"
    assert error_of(cli("--json", "-C", tmp_path / "missing", "mount", cwd="/"))["code"] == "BAD_REQUEST"
    assert error_of(cli("--json", "undo", cwd=tmp_path))["code"] == "NOT_A_WORKSPACE"
    assert json.loads(cli("--json", "status", cwd=tmp_path).stdout)["mounted"] is False
    other_state = os.environ | {"TMFS_STATE_DIR": str(tmp_path / "other")}
    assert error_of(space.cli("--json", "list", env=other_state))["code"] == "STATE_MISSING"


def test_a_mount_point_must_be_empty_and_outside(spaces, tmp_path):
    space = spaces(mount=None)
    for at in ("src", "new", "..", tmp_path / "home"):
        space.refused("BAD_MOUNT_POINT", "mount", "--at", at)


def test_without_fuse_no_mount_is_offered(spaces):
    space = spaces(mount=None)
    hidden = ["bwrap", "--bind", "/", "/", "--dev", "/dev", *TMFS]
    done = subprocess.run([*hidden, "mount"], cwd=space.path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1 and "no /dev/fuse" in done.stderr and "tmfs mount --no-mount" in done.stderr


def test_it_works_without_pyfuse3_and_inotify(spaces, tmp_path, monkeypatch):
    pretend = "import sys; sys.modules['pyfuse3'] = sys.modules['inotify_simple'] = None"
    trees.build(tmp_path, {"site/sitecustomize.py": pretend})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    space = spaces(mount=None)
    assert error_of(space.cli("--json", "mount"))["code"] == "FUSE_UNAVAILABLE"
    space.do("mount", "--no-mount")
    assert "by scan" in space.text("status")
    before = space.exact()
    space.cli("run", "--", "sh", "-c", "echo NOTES > notes.txt; rm -r src")
    space.do("undo")
    assert space.exact() == before


def test_awkward_locations(spaces, tmp_path, monkeypatch):
    monkeypatch.setenv("TMFS_STATE_DIR", str(tmp_path / ("long" * 30)))
    space = spaces(name=os.fsdecode('a b,c\\d "é" '.encode() + b"\xff"))
    (tmp_path / "link").symlink_to(space.path)
    assert cli("-C", tmp_path / "link/src", "run", "--", "rm", "lib.py", cwd="/").returncode == 0
    assert (
        cli("-C", tmp_path / "link/src", "blame", "lib.py", cwd="/").stdout.count(
            "unlink  run turn 1: rm lib.py"
        )
        == 1
    )
    assert space.do("status")["engine"] == "git"


def test_tmfs_may_be_installed_inside_the_workspace(spaces, monkeypatch):
    space = spaces(mount=None)
    space.human(f"cp -r {Path(sys.modules['tmfs'].__file__).parent} .")
    monkeypatch.setenv("PYTHONPATH", str(space.path))
    assert space.cli("run", "--", "sh", "-c", "cat .tm/latest/app.py; rm -r src .env").returncode == 0
    assert space.cli("undo").returncode == 0
    assert (space / ".env").exists()


def test_run_passes_on_input_status_and_signals(space):
    done = space.cli("run", "--", "sh", "-c", "cat; echo $0 >&2; exit 7", "--json", input="typed")
    assert (done.returncode, done.stdout, done.stderr) == (7, "typed", "--json\n")
    assert space.cli("run", "no-such-program").returncode == 127
    assert json.loads(space.cli("--json", "run", "--session", "mine", "echo", "x").stdout) == {
        "gap": None,
        "session": "mine",
        "status": 0,
    }
    for number in (signal.SIGTERM, signal.SIGINT):
        command = [*TMFS, "run", "--", "sh", "-c", "echo; exec sleep 60"]
        with subprocess.Popen(command, cwd=space.path, stdout=subprocess.PIPE, start_new_session=True) as run:
            run.stdout.readline()
            assert space.json("run", "true")["session"] == "run-2"
            run.send_signal(number)
            assert run.wait(30) == -number
    outcomes = [
        c["outcome"]
        for c in space.do("list", 99)["checkpoints"]
        if (c["kind"], c["session"]) == ("turn-end", "run")
    ]
    assert outcomes == ["aborted", "aborted", "failed", "failed"]


def on_a_terminal(*words, cwd):
    controller, terminal = pty.openpty()
    output = b""
    with subprocess.Popen(
        [*TMFS, *words], cwd=cwd, stdout=terminal, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(terminal)
        with suppress(OSError):
            while chunk := os.read(controller, 4096):
                output += chunk
    os.close(controller)
    return output.decode()


def test_colour_only_on_a_terminal_and_progress_for_a_long_first_checkpoint(spaces):
    space = spaces(
        {f"{d}/{f}": f"{d} {f}\n" * 2000 for d in range(60) for f in range(100)}, git=False, mount=None
    )
    assert "Taking a checkpoint: " in on_a_terminal("mount", cwd=space.path)
    assert "\x1b[" in on_a_terminal("list", cwd=space.path)
    assert "\x1b" not in space.cli("list").stdout


@pytest.mark.parametrize(
    ("words", "code", "says"),
    [
        (["undoo"], "BAD_REQUEST", "tmfs undo"),
        (["undo", "--froce"], "BAD_REQUEST", "--froce"),
        (["undo", "0"], "BAD_REQUEST", "whole number"),
        (["undo", "--merge", "--force"], "BAD_REQUEST", "not allowed"),
        (["rewind"], "BAD_REQUEST", "ID"),
        (["run"], "BAD_REQUEST", "no command"),
    ],
)
def test_bad_command_lines(tmp_path, words, code, says):
    error = error_of(cli("--json", *words, cwd=tmp_path))
    assert error["code"] == code and says in error["message"]
    plain = cli(*words, cwd=tmp_path)
    assert (plain.stdout, says in plain.stderr) == ("", True)


def test_ids_as_people_type_them(space):
    space.do("checkpoint", "-m", " tests pass ")
    for name in ("c2", "C2", "2", " c2 ", "latest", "main", "tests pass"):
        assert space.do("preview", name)["target"] == "c2"
    assert "tmfs list" in str(space.refused("CHECKPOINT_NOT_FOUND", "rewind", "c99"))
    space.refused("BAD_REQUEST", "checkpoint", "-m", "c7")


def test_every_command_has_help_with_examples(tmp_path):
    overview = cli("--help", cwd=tmp_path).stdout
    for command in (command for command in COMMANDS.values() if command.listed):
        assert f"\n  {command.name} " in overview
        assert "Examples:\n  tmfs " in cli(command.name, "--help", cwd=tmp_path).stdout


def test_the_socket_answers_bad_input_and_goes_on(space):
    bad = [
        b"not json",
        b"[]",
        b'{"method": 7}',
        b'{"method": "call"}',
        b'{"method": "end_turn", "params": {"turn": "x"}}',
    ]
    bad.append(
        json.dumps(
            {"method": "command", "params": {"name": "undo", "cwd": "/", "arguments": {"mode": "x"}}}
        ).encode()
    )
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(space.do("status")["socket"])
        with connection.makefile("rb") as replies:
            replies.readline()
            for line in bad:
                connection.sendall(line + b"\n")
                assert json.loads(replies.readline())["error"]["code"] == "BAD_REQUEST"
    assert Space(space.path).do("status")["mounted"]
