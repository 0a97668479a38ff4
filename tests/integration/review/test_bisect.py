"""`exec` and `bisect`, on real mounts."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest
from scripted.dsh import until
from support import replies
from support.space import TMFS, kill

from tmfs.review import throwaway_mount
from tmfs.system import mounts, processes

NO_BUG = ("sh", "-c", "! grep -rq BUG src")


def history(space):
    state = space.state
    return space.do("list", "--all"), space.do("tree"), space.exact(), os.listdir(state.quarantine)


def is_clean(state):
    mounted = [mount.workspace for mount in mounts.tmfs_mounts() if mount.project == state.project]
    return mounted == ["main"] and not throwaway_mount.names(state) and not os.listdir(state.fork_path(""))


def culprit(space, *words):
    result = space.json("bisect", "--", *(words or NO_BUG))
    assert result.get("ok"), result
    return result["culprit"]


def follow(space, found):
    space.do(*shlex.split(found["revert"])[1:])


def test_it_names_the_call_and_no_step_sees_what_another_left(space, tmp_path):
    calls = {}
    for number in range(1, 7):
        with space.turn(prompt=f"prompt {number}") as call:
            call(f"echo {number} >> notes.txt")
            calls[number] = call(f"echo 'VALUE = {1 if number < 3 else 2}' > value.py")
            call(f"mkdir d{number}; echo x > d{number}/f")
    planted = calls[3]
    script = f"""
        echo $PWD >> {tmp_path}/places
        test ! -e left -a -e src/deep/util.py -a "$(cat .env data/a.csv)" = "$(printf 'TOKEN=1\\n1,2')" || echo $PWD >> {tmp_path}/dirty
        {sys.executable} -c 'import value; exit(value.VALUE - 1)' 2>/dev/null; status=$?
        test -e value.py || status=0
        mkdir -p left/over; chmod 500 left; mv src/deep src/moved; echo more >> .env; rm -r data
        (sleep 100; touch left) >/dev/null 2>&1 &
        exit $status"""
    before = history(space)
    done = space.cli(
        "--json", "bisect", "--", "sh", "-c", script, env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    )
    found = replies.check("bisect", json.loads(done.stdout))["culprit"]
    assert [found[key] for key in ("kind", "session", "turn", "call", "prompt")] == [
        "call",
        "agent",
        3,
        planted,
        "prompt 3",
    ]
    assert [change["path"] for change in found["changes"]] == ["value.py"]
    assert "-VALUE = 1\n+VALUE = 2" in found["changes"][0]["diff"]
    assert not (tmp_path / "dirty").exists()
    [place] = set((tmp_path / "places").read_text().split())
    assert history(space) == before and is_clean(space.state) and not processes.working_in(place)
    assert space.cli("exec", found["checkpoint"], "--", "cat", "value.py").stdout == "VALUE = 2\n"
    assert found["revert"] == f"tmfs revert --call {planted}"


def test_hand_edits_restores_and_work_that_is_out_of_effect(space):
    space.agent("echo BUG > src/undone")
    space.do("undo")
    space.agent("echo 1 > one")
    with space.turn() as call:  # The edit falls between the same two checkpoints as the call.
        call("echo 2 > two")
        space.human("echo BUG >> src/lib.py")
    space.agent("echo 3 > three")
    found = culprit(space)
    assert (found["kind"], found["turn"], [c["path"] for c in found["changes"]]) == (
        "hand-edit",
        None,
        ["src/lib.py"],
    )
    follow(space, found)
    assert space.json("bisect", "--", *NO_BUG)["error"]["code"] == "BISECT_NOT_FAILING"

    [first] = space.agent("echo BUG > src/first")
    [second] = space.agent("echo BUG > src/second")
    space.do("revert", "--call", first)
    found = culprit(space)
    assert found["call"] == second
    [hunk] = space.do("show", "--call", second)["hunks"]
    assert f"[hunk {hunk['id']}]\n+BUG" in space.cli("bisect", "--", *NO_BUG).stdout
    follow(space, found)

    restore = space.do("revert", "--turn", 1)["restore"]
    done = space.cli("bisect", "--", "test", "-e", "one")
    assert f"first fails after the revert of turn 1 ({restore})" in done.stdout and "-1" in done.stdout
    assert f"To take it out: tmfs redo {restore}" in done.stdout


def test_skips_and_refusals(space):
    start = space.checkpoint()
    space.agent("echo 1 > one")
    calls = space.agent("touch src/skip", "echo BUG > src/bug; rm src/skip")
    done = space.cli(
        "--json", "bisect", "--good", start, "sh", "-c", "test -e src/skip && exit 125; ! test -e src/bug"
    )
    result = json.loads(done.stdout)
    assert (done.returncode, result["culprit"], [each["call"] for each in result["suspects"]]) == (
        1,
        None,
        calls,
    )
    assert space.json("bisect", "--", "no-such-program")["error"]["code"] == "BISECT_NEVER_PASSED"
    for words in (["bisect"], ["exec", "--", "true"], ["exec", start]):
        assert space.json(*words)["error"]["code"] == "BAD_REQUEST"
    assert space.json("exec", "c999", "--", "true")["error"]["code"] == "CHECKPOINT_NOT_FOUND"
    assert is_clean(space.state)


def test_a_moment_has_its_own_code_dependencies_and_ignored_files(spaces):
    space = spaces(
        {".gitignore": ".env\n.venv\n", ".env": "old\n", "src/own.py": "V = 1\n", "lib/more.py": "V = 1\n"},
        mount=None,
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", space / ".venv"], check=True)
    [packages] = (space / ".venv").glob("lib/*/site-packages")
    (packages / "own.pth").write_text(f"{space.path}/src\n")
    (packages / "dep.py").write_text("V = 1\n")
    space.do("mount")
    start = space.checkpoint()
    space.agent("echo 'V = 2' | tee src/own.py > lib/more.py; git commit -qam two")
    space.agent(f"echo new > .env; echo '# comment' >> {packages}/own.pth")
    [upgrade] = space.agent(f"echo 'V = 2' > {packages}/dep.py; .venv/bin/python -m compileall -q {packages}")
    space.agent("echo later > later")
    active = os.environ | {
        "VIRTUAL_ENV": f"{space.path}/.venv",
        "PATH": f"{space.path}/.venv/bin:{os.environ['PATH']}",
        "PYTHONPATH": f"{space.path}/lib",
    }
    script = "python -c 'import own, more, dep; print(own.V, more.V, dep.V)'; cat .env; git rev-list --count HEAD; exit 7"
    done = space.cli("exec", start, "--", "sh", "-c", script, env=active)
    assert (done.stdout, done.returncode) == ("1 1 1\nold\n1\n", 7), done.stderr
    assert space.cli("exec", "latest", "sh", "-c", script, env=active).stdout == "2 2 2\nnew\n2\n"
    found = culprit(space, f"{space.path}/.venv/bin/python", "-c", "import dep; exit(dep.V - 1)")
    assert found["call"] == upgrade and [list(change) for change in found["changes"]] == [
        ["path", "status", "type"]
    ]


@pytest.mark.parametrize("victim", ["interrupt", "client", "both"])
def test_nothing_is_left_when_it_is_stopped(space, tmp_path, victim):
    space.agent("echo BUG > src/bug")
    before, state, started = history(space), space.state, tmp_path / "started"
    script = f"trap 'exit 2' INT; echo junk > app.py; echo $$ > {started}; while :; do sleep 0.05; done"
    with subprocess.Popen(
        [*TMFS, "bisect", "--", "sh", "-c", script], cwd=space.path, start_new_session=True
    ) as bisect:
        until(lambda: started.exists() and started.read_text(), 60)
        command = processes.identify(int(started.read_text()))
        if victim == "both":
            kill(space.pid("orchestrator"))
        bisect.send_signal(number := signal.SIGINT if victim == "interrupt" else signal.SIGKILL)
        assert bisect.wait(60) == -number
    assert history(space) == before
    until(lambda: is_clean(state) and not processes.is_running(command), 20)
