"""A turn's counts and lists hold its own net changes, and say when recording had a gap."""

import json
import os
import subprocess
import sys

import pytest
from scripted.dsh import until
from support.space import cli, kill

from tmfs.api import Workspace


def last_turn(space):
    """Its count, which every command must agree on, and its paths."""
    listed = next(c for c in space.do("list")["checkpoints"] if c["kind"] == "turn-end")
    counts = {
        listed["files"],
        space.do("turns")["turns"][0]["changed"],
        next(node["files"] for node in space.do("tree")["nodes"] if node["id"] == listed["id"]),
        next(node["changed"] for node in space.do("dag")["nodes"] if node["id"] == listed["id"]),
    }
    (count,) = counts
    return count, listed["paths"]


def test_a_turn_counts_its_own_changes_and_nobody_elses(space):
    with space.turn(outcome="failed") as call:
        call("rm .env; echo x > app.py; touch notes.txt; echo t > t.log; rm t.log; echo t > t; rm t")
        space.human("echo mine > src/lib.py; echo mine > data/a.csv")
        space.agent("echo other > other", session="other")
        call(
            "mkdir -p node_modules/a src/__pycache__ out; touch node_modules/a/{1,2} src/__pycache__/c; git gc -q"
        )
    paths = [".env", "app.py", "node_modules"]
    assert last_turn(space) == (3, paths)
    assert space.do("reflection", "c2")["failures"][0]["files"] == paths
    assert [call["changed"] for call in space.do("calls", "c2")["calls"]] == [2, 1]


def test_what_a_background_job_writes_later_is_counted_too(space):
    with space.connect() as connection:
        turn = connection.call("begin_turn", session={"id": "s", "agent": "test"})["turn"]
        stamp = connection.call("begin_call", turn=turn, call={"name": "job", "tool": "bash"})
        connection.call("end_call", stamp=stamp, outcome="success", background=True)
        connection.call("end_turn", turn=turn, outcome="success")
    space.human("echo late > late", os.environ | {"TMFS_CALL": stamp})
    space.checkpoint()
    assert last_turn(space) == (1, ["late"])


def test_an_export_into_a_workspace_is_recorded_and_checkpointed(space, spaces):
    other = spaces(name="other")
    space.do("export", "latest", other / "copy")
    assert (other / ".tm/checkpoints" / other.checkpoint() / "copy/src/lib.py").exists()
    assert space.cli("export", "latest", "new/copy").returncode == 0
    assert (space / ".tm/checkpoints" / space.checkpoint() / "new/copy/src/lib.py").exists()
    (write,) = space.do("blame", "new/copy/src/lib.py")["writes"]
    assert "export latest" in write["command"]
    before = space.exact()
    space.agent(f"{' '.join(space.cli('--version').args[:-1])} export c1 out/c1.tar")
    assert last_turn(space) == (1, ["out/c1.tar"])
    space.do("undo", "--delete-new-ignored")
    assert space.exact() == before


def test_run_says_when_the_file_server_died_in_its_turn(space):
    space.expected_log.append("has gone")
    assert space.json("run", "--", "true")["gap"] is None
    script = f"kill -9 {space.pid('fileServer')}; while [ -e .tm ]; do sleep 0.05; done"
    done = cli("-C", space.path, "--json", "run", "--", "sh", "-c", script, cwd="/")
    assert json.loads(done.stdout)["gap"] == "the file server stopped"
    assert "went unrecorded" in done.stderr and "`tmfs diff c4`" in done.stderr
    assert "not fully recorded" in space.text("turns")


def test_the_api_says_when_the_spool_could_not_be_written(space):
    space.expected_log.append("going unrecorded")
    workspace, spool = Workspace(space.path), space.state.spool("main")
    with pytest.warns(RuntimeWarning, match="could not write"), workspace.turn() as turn:
        os.rename(spool, spool + ".away")
        (space / "notes.txt").write_text("unrecorded")
        os.rename(spool + ".away", spool)
    assert "could not write" in turn.gap
    with workspace.turn() as turn:
        space.configure(maxKeptCopyBytes=1000)
    assert turn.gap is None


def test_a_hook_says_when_the_file_server_died_in_its_turn(space):
    space.expected_log.append("has gone")

    def hook(name):
        payload = {"hook_event_name": name, "session_id": "s", "cwd": str(space.path), "prompt": "go"}
        command = [sys.executable, "-P", "-m", "tm_plugin.hooks", "claude"]
        return subprocess.run(
            command, input=json.dumps(payload), capture_output=True, text=True, cwd="/"
        ).stdout

    hook("UserPromptSubmit")
    kill(space.pid("fileServer"))
    until(lambda: os.path.exists(space / "app.py"), 10)
    assert "the file server stopped" in json.loads(hook("Stop"))["systemMessage"]
    assert space.do("status")["running"] == []
