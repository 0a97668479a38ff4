"""The Python API."""

import os
import subprocess
import sys
import threading

import pytest
from support import CHECKOUT

from tmfs.api import TmfsError, Workspace


def author(workspace, path):
    write = workspace.blame(path)[0]
    return write.session, write.turn, write.call if write.tool != "run" else None


def test_a_turn_owns_this_process_and_its_children_but_nobody_else(space):
    workspace, before = Workspace(space / "src", session="loop"), space.exact()
    assert workspace.path == space.path
    options = {"cwd": space.path, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", "sleep 0.03; echo; read x; echo mine > mine"], **options) as older:
        older.stdout.readline()
        with workspace.turn("work") as turn:
            (space / "loose").write_text("in no call")
            with turn.call("write", "app.py") as write:
                thread = threading.Thread(target=(space / "app.py").write_text, args=("rewritten",))
                thread.start()
                thread.join()
                older.communicate(b"\n")
            with turn.call("shell", id="mine-2"):
                space.human("rm .env")
    (space / "afterwards").touch()
    assert [author(workspace, path) for path in ("loose", "app.py", ".env", "mine", "afterwards")] == [
        ("loop", 1, None),
        ("loop", 1, write.id),
        ("loop", 1, "mine-2"),
        *[(None, None, None)] * 2,
    ]
    assert [(c.path, c.status) for c in workspace.revert(call=write.id).changes] == [("app.py", "modified")]
    workspace.undo(plan=workspace.preview_undo().plan)
    assert not (space / "loose").exists()
    workspace.redo()
    assert (space / "loose").exists()
    workspace.undo()
    space.human("rm mine afterwards")
    assert space.exact() == before
    with workspace.turn() as turn:
        assert "tmfs undo" in turn.notices[-1]


def test_overlapping_calls_are_told_apart_by_paths_and_variables(space):
    workspace = Workspace(space.path)
    with workspace.turn() as turn, turn.call("a", paths=["a"]) as a, turn.call("b") as b, turn.call("c") as c:
        (space / "a").touch()
        space.human("touch b", os.environ | b.variables)
        (space / "either").touch()
        c.fail("it said no")
    assert [author(workspace, path)[2] for path in ("a", "b", "either")] == [a.id, b.id, None]
    assert workspace.blame("either")[0].turn == 1
    assert space.do("tool-mutations")["mutations"][-1]["error"] == "it said no"


def test_exceptions_and_misuse(space):
    workspace = Workspace(space.path)
    for raised, outcome in ((ValueError, "failed"), (KeyboardInterrupt, "aborted")):
        with pytest.raises(raised), workspace.turn("\udcff") as turn, turn.call("tool"):
            raise raised
        assert workspace.list(1)[0].outcome == outcome
        assert {call["status"] for call in space.do("tool-mutations")["mutations"]} == {outcome}
    with pytest.raises(TmfsError, match="has ended"), turn.call("late"):
        pass
    with workspace.turn(), pytest.raises(TmfsError, match="middle of a turn"), workspace.turn():
        pass
    with pytest.raises(TmfsError, match="'mode'"):
        workspace.undo(mode="gently")
    with pytest.raises(TmfsError, match="not a directory"):
        Workspace(space / "missing")


def test_preview_and_rewind(space):
    workspace = Workspace(space.path, session="new")
    start = workspace.checkpoint("start")
    assert workspace.list(1) == [start]
    space.human("echo mine >> notes.txt")
    refused = workspace.preview("start")
    assert (refused.refusal.code, list(refused.conflicts)) == ("WORKSPACE_DRIFT", ["notes.txt"])
    with pytest.raises(TmfsError) as caught:
        workspace.rewind("start")
    assert caught.value.paths == ["notes.txt"]
    forced = workspace.preview(start.id, mode="force")
    assert "-mine" in forced.changes[0].diff
    rescue = workspace.rewind(start.id, plan=forced.plan).rescue
    assert (space / "notes.txt").read_text() == "notes\n"
    assert (space / f".tm/checkpoints/{rescue}/notes.txt").read_text() == "notes\nmine\n"


def test_finishing_redoing_and_recovering(space):
    workspace = Workspace(space.path)
    for number in "23":
        with workspace.turn():
            (space / ".env").write_text(f"TOKEN={number}\n")
            (space / "notes.txt").write_text(f"{number}\n")
    space.human("echo mine > notes.txt")
    undone = workspace.undo(preserve_hand_edits=True)
    assert list(undone.left) == ["notes.txt"]
    assert undone.commands["notes.txt"].startswith(f"tmfs finish {undone.restore} notes.txt")
    finished = workspace.finish(undone.restore, "notes.txt", mode="force-conflicts")
    assert (space / "notes.txt").read_text() == "2\n"
    workspace.recover(".env", at=workspace.versions(".env")[-1].id)
    workspace.redo(finished.restore)
    assert [(space / name).read_text() for name in (".env", "notes.txt")] == ["TOKEN=1\n", "mine\n"]


def test_an_undo_says_what_it_takes_back_in_git(space):
    space.agent("git branch side")
    [summary] = Workspace(space.path).undo().git
    assert "side" in summary


def test_fork_work_and_adopt(space):
    workspace = Workspace(space.path)
    with workspace.turn():
        (space / "first").touch()
    fork = workspace.fork("latest", "alt")
    with fork.turn() as turn, turn.call("write", id="forked", paths=["notes.txt"]):
        (fork.path / "notes.txt").write_text("from the fork\n")
    assert (fork.path / "first").exists() and (space / "notes.txt").read_text() == "notes\n"
    assert author(fork, "notes.txt") == (turn.session, 1, "forked")
    assert [change.path for change in workspace.adopt("alt").changes] == ["notes.txt"]
    workspace.drop("alt")
    assert (space / "notes.txt").read_text() == "from the fork\n" and not (fork.path / "first").exists()


@pytest.mark.parametrize("mount", [True, False])
def test_a_program_that_starts_inside_an_untracked_directory(spaces, mount):
    space = spaces(mount=None)
    program = f"""
import pathlib
from tmfs.api import Workspace
workspace = Workspace(mount={mount})
with workspace.turn() as turn, turn.call("write", id="w"):
    pathlib.Path("relative").touch()
print(workspace.blame("relative")[0].call, pathlib.Path(".tm").exists())
workspace.unmount()
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=space.path, text=True, timeout=60)
    assert output == f"w {mount}\n"
    assert space.do("status")["mode"] == "off"


def test_the_example_in_the_docs(space):
    page = CHECKOUT / "docs/python-api.md"
    example = page.read_text().split("```python\n")[1].split("```")[0]
    subprocess.run([sys.executable, "-c", example], cwd=space.path, check=True, timeout=60)
    assert (space / "hello.txt").read_text() == "hi\n" and not (space / "copy.txt").exists()
