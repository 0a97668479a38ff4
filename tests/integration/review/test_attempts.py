"""`try` and `attempts`, on real mounts."""

import json
import os
import pty
import signal
import subprocess
import sys

from scripted.dsh import until
from support import replies
from support.space import TMFS, Space

from tmfs.api import Workspace
from tmfs.system import processes


def test_attempts_run_at_once_apart_and_one_is_kept(space, tmp_path):
    space.human("echo uncommitted >> notes.txt")
    before = space.exact()
    agent = f"""
        echo $PORT > {tmp_path}/port-$TMFS_ATTEMPT
        until [ -e {tmp_path}/port-1 -a -e {tmp_path}/port-2 -a -e {tmp_path}/port-3 ]; do sleep 0.05; done
        grep -q uncommitted ../notes.txt && seq $TMFS_ATTEMPT > "$SOURCES/answer"
        sleep 100 &
        printf "said $TMFS_ATTEMPT"; [ $TMFS_ATTEMPT != 3 ] || exit 9"""
    check = "touch report; [ $(wc -l < answer) = 2 -a $TMFS_ATTEMPT = 2 ]"
    words = ("--json", "-C", "src", "try", "-n", 3, "--check", check, "--", "sh", "-c", agent)
    done = space.cli(*words, env=os.environ | {"SOURCES": f"{space.path}/src"})
    attempts = replies.check("try", json.loads(done.stdout))["attempts"]
    assert [[each[key] for key in ("branch", "status", "check", "added", "passed")] for each in attempts] == [
        ["try1-1", 0, 1, 1, False],
        ["try1-2", 0, 0, 2, True],
        ["try1-3", 9, 1, 3, False],
    ]
    assert done.returncode == 0 and "[try1-2] said 2" in done.stderr and space.exact() == before
    assert len({path.read_text() for path in tmp_path.glob("port-*")}) == 3
    assert Space(attempts[1]["path"]).do("blame", "src/answer")["writes"][0]["session"] == "try1-2"
    text = space.text("attempts")
    assert "failed (exit 9)" in text and "tmfs adopt try1-2" in text and "tmfs drop-attempts try1" in text

    assert [change["path"] for change in space.do("adopt", "try1-2")["changes"]] == ["src/answer"]
    assert [each["adopted"] for each in space.do("attempts")["attempts"]] == [False, True, False]
    space.refused("BRANCH_NOT_FOUND", "drop-attempts", "--keep", "try1-9")
    assert space.do("drop-attempts", "--keep", "try1-1")["dropped"] == ["try1-2", "try1-3"]
    assert space.do("drop-attempts", "try1")["dropped"] == ["try1-1"] and not space.do("status")["forks"]
    assert (space / "src/answer").read_text() == "1\n2\n"
    for words in (["try"], ["try", "-n", "33", "true"]):
        assert space.json(*words)["error"]["code"] == "BAD_REQUEST"


def test_a_terminal_shows_progress_and_ctrl_c_stops_the_commands_and_keeps_their_work(space, tmp_path):
    screen, terminal = pty.openpty()
    agent = f"echo half > work; echo $$ > {tmp_path}/pid; echo thinking; exec sleep 100"
    words = [*TMFS, "try", "-n", "1", "--check", "true", "sh", "-c", agent]
    options = {"stdout": subprocess.PIPE, "stderr": terminal, "env": os.environ | {"TERM": "xterm"}}
    with subprocess.Popen(words, cwd=space.path, **options) as running, open(screen, "rb") as shown:
        os.close(terminal)
        assert any(b"try1-1  running   thinking" in line for line in shown)
        command = processes.identify(int((tmp_path / "pid").read_text()))
        space.refused("FORK_IN_USE", "drop-attempts")
        running.send_signal(signal.SIGINT)
        assert (
            b"try1-1  stopped" in running.communicate(timeout=60)[0] and running.returncode == -signal.SIGINT
        )
    until(lambda: not processes.is_running(command), 20)
    [attempt] = space.do("attempts")["attempts"]
    assert (attempt["stage"], attempt["check"], attempt["passed"], attempt["added"]) == (
        "stopped",
        None,
        False,
        1,
    )


def test_the_python_api(space):
    workspace = Workspace(space.path)
    [call] = space.agent("rm notes.txt")
    found = workspace.bisect(["test", "-e", "notes.txt"])["culprit"]
    assert found["call"] == call and workspace.exec(found["good"], ["grep", "-q", "notes", "notes.txt"]) == 0
    [attempt] = workspace.attempt([sys.executable, "-c", "open('new', 'w')"], 1)["attempts"]
    assert (attempt["status"], attempt["check"], attempt["files"][0]["path"]) == (0, None, "new")
    assert workspace.drop_attempts() == [attempt["branch"]] and workspace.attempts()["attempts"] == []
