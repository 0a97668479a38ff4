"""A restore stops what the undone turns have left running, and nothing else."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from scripted.dsh import until

from tmfs.system import processes


@pytest.fixture
def start(space, tmp_path):
    """Gives a script that starts a detached job, and a function that returns the job's process."""
    started = []

    def script(name, body="exec sleep 600", prefix=""):
        pid_file = tmp_path / f"{name}.pid"
        line = f"{prefix} setsid sh -c 'echo $$ > {pid_file}; {body}' </dev/null >/dev/null 2>&1 &"

        def process():
            started.append(processes.identify(int(until(lambda: pid_file.exists() and pid_file.read_text()))))
            return started[-1]

        return line, process

    yield script
    for process in filter(processes.is_running, started):
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)
    until(lambda: not any(map(processes.is_running, started)))


def running(*jobs):
    return list(map(processes.is_running, jobs))


def test_only_the_undone_turns_jobs_stop_and_only_when_it_goes_ahead(space, start):
    (keep, kept), (undo, undone), (own, mine) = (
        start("kept"),
        start("undone", "exec sleep 600 >> held"),
        start("mine"),
    )
    space.cli("run", "--", "sh", "-c", keep)
    space.cli("run", "--", "sh", "-c", f"echo agent > app.py; touch held; {undo}")
    space.human(own)
    jobs = kept(), undone(), mine()

    preview = space.do("undo", "--preview")
    assert f"(pid {jobs[1].pid})" in preview["notes"][0]
    assert preview["conflicts"] == []
    space.do("revert", "--turn", "2", "notes.txt", "app.py")
    space.human("echo mine > app.py; echo mine > held")
    space.refused("WORKSPACE_DRIFT", "undo")
    assert running(*jobs) == [True, True, True]

    assert "Stopped the background job of turn 2: sh -c 'echo agent" in space.text("undo", "--force")
    assert running(*jobs) == [True, False, True] and not (space / "held").exists()
    space.do("rewind", "c1", "--force")
    assert running(*jobs) == [False, False, True]


def test_a_job_that_writes_on_and_ignores_sigterm_is_stopped_by_a_previewed_plan(space, start):
    before, (line, job) = (
        space.exact(),
        start("busy", 'trap "" TERM; while :; do echo x >> made; sleep 0.02; done'),
    )
    with space.connect() as agent:
        turn = agent.call("begin_turn", session={"id": "agent", "agent": "test"})["turn"]
        stamp = agent.call("begin_call", turn=turn, call={"name": "call", "tool": "bash"})
        space.human(line, os.environ | {"TMFS_CALL": stamp})
        until((space / "made").exists)
        agent.call("end_call", stamp=stamp, outcome="success", background=True)
        agent.call("end_turn", turn=turn, outcome="success")
    process, plan = job(), space.do("undo", "--preview")["plan"]
    size = (space / "made").stat().st_size
    until(lambda: (space / "made").stat().st_size > size)
    space.do("undo", "--plan", plan)
    assert running(process) == [False] and space.exact() == before


def test_the_jobs_of_agents_with_hooks_are_stopped(space, start):
    def hook(kind, **fields):
        with space.connect() as connection:
            event = {"kind": kind, "agent": "test", "session": "hooked", "pid": os.getpid()}
            connection.call("hook", event=event | fields)

    hook("prompt")
    hook("call", call={"name": "by-job", "tool": "shell"})
    with subprocess.Popen(["sleep", "600"]) as child:
        try:
            hook("result", call={"name": "by-job", "tool": "shell"}, job=child.pid)
            hook("call", call={"name": "by-name", "tool": "shell"})
            line, named = start("named", prefix="CODEX_TOOL_CALL_ID=by-name")
            space.human(line)
            hook("result", call={"name": "by-name", "tool": "shell"})
            hook("stop")
            process = named()
            assert len(space.do("undo")["notes"]) == 2
            assert (child.poll(), running(process)) == (-signal.SIGTERM, [False])
        finally:
            child.kill()


def test_the_shell_that_asks_for_the_undo_is_spared(space, start, tmp_path):
    go, said = tmp_path / "go", tmp_path / "said"
    typed = f"until [ -e {go} ]; do sleep 0.02; done; {sys.executable} -m tmfs --json undo > {said}; exec sleep 600"
    line, shell = start("shell", typed)
    space.cli("run", "--", "sh", "-c", f"touch made; {line}")
    process = shell()
    go.touch()
    assert json.loads(until(lambda: said.exists() and said.read_text()))["notes"] == []
    assert running(process) == [True] and not (space / "made").exists()
