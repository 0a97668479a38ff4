"""Who the ledger says made each write."""

import hashlib
import os
import shlex
import subprocess
import sys

from scripted.dsh import until
from support.space import TMFS, kill


def authors(space, path):
    return [(write["op"], write["session"], write["call"]) for write in space.do("blame", path)["writes"]]


def test_shell_edits_are_listed_attributed_and_reversible(space):
    before = space.exact()
    calls = space.agent("sed -i s/line/row/ app.py", "echo x > new", "mv src lib", "rm notes.txt")
    for path, op, call in zip(
        ["app.py", "new", "lib/deep/util.py", "notes.txt"],
        ["rename", "create", "rename", "unlink"],
        calls,
        strict=True,
    ):
        assert authors(space, path) == [(op, "agent", call)]
    mutations = space.do("tool-mutations")["mutations"]
    assert ([m["call"] for m in mutations], mutations[3]["paths"]) == (calls, ["notes.txt"])
    hashes = {write["path"]: write["sha256"] for write in space.do("agent-writes")["writes"]}
    assert (hashes["new"], hashes["notes.txt"]) == (hashlib.sha256(b"x\n").hexdigest(), None)
    space.do("undo")
    assert space.exact() == before
    assert space.do("blame", "new")["writes"][0]["command"] == "tmfs undo"


def test_an_open_call_does_not_claim_an_unrelated_writer(space):
    with space.connect() as connection:
        turn = connection.call("begin_turn", session={"id": "agent", "agent": "test"})["turn"]
        connection.call(
            "begin_call", turn=turn, call={"name": "1", "tool": "write", "targets": [str(space / "target")]}
        )
        space.human("echo human >> app.py")
        (space / "target").write_text("named by the call")
        (space / "notes.txt").write_text("by the agent's process, but named by no call")
    assert authors(space, "app.py") == authors(space, "notes.txt") == [("write", None, None)]
    assert authors(space, "target") == [("create", "agent", "1")]
    assert "bash" in space.do("blame", "app.py")["writes"][0]["command"]


def test_a_wiped_environment_a_thread_and_an_exec(space):
    threaded = "import threading as t; t.Thread(target=lambda: open('threaded', 'w').close()).start()"
    (call,) = space.agent(
        f'env -i /bin/touch wiped; {sys.executable} -c "{threaded}"; : > shell; exec touch execed'
    )
    for path in ("wiped", "threaded", "shell", "execed"):
        assert authors(space, path) == [("create", "agent", call)]
    shell, execed = (space.do("blame", path)["writes"][0] for path in ("shell", "execed"))
    assert (shell["pid"], execed["command"]) == (execed["pid"], "touch execed")


def test_a_writer_that_outlives_its_call_is_drift(space):
    space.agent(
        "echo a >> app.py; (until [ -e go ]; do sleep 0.02; done; echo b >> app.py; : > done) &>/dev/null &"
    )
    (space / "go").touch()
    until((space / "done").exists)
    latest = space.do("blame", "app.py")["writes"][0]
    assert (latest["session"], latest["evidence"]) == (None, "outlived")
    assert "left running" in str(space.refused("WORKSPACE_DRIFT", "undo"))


def test_writes_are_coalesced_for_each_open_file(space):
    space.agent("dd if=/dev/zero of=many bs=10 count=500")
    assert len(authors(space, "many")) == 1


def test_two_writers_with_the_file_open_are_told_apart(space):
    with open(space / "app.py", "r+b", 0) as human, space.turn() as call:
        human.write(b"LINE")
        name = call("echo appended >> app.py")
        human.write(b"_")
    assert authors(space, "app.py") == [
        ("write", None, None),
        ("write", "agent", name),
        ("write", None, None),
    ]
    space.do("undo", "--merge")
    text = (space / "app.py").read_text()
    assert text.startswith("LINE_1\n") and text.endswith("line 12\n")


def test_a_dead_orchestrator_loses_no_event(space):
    with space.connect() as connection:
        turn = connection.call("begin_turn", session={"id": "agent", "agent": "test"})["turn"]
        stamp = connection.call("begin_call", turn=turn, call={"name": "1", "tool": "bash"})
    kill(space.pid("orchestrator"))
    space.human("rm .env; cat .tm/latest/app.py > copy", os.environ | {"TMFS_CALL": stamp})
    assert authors(space, ".env") == [("unlink", "agent", "1")]
    assert (space / "copy").read_text() == (space / "app.py").read_text()


def test_an_edit_made_after_the_file_server_died_is_not_the_agents(space):
    space.expected_log.append("has gone")
    with space.connect() as connection:
        turn = connection.call("begin_turn", session={"id": "agent", "agent": "test"})["turn"]
        stamp = connection.call("begin_call", turn=turn, call={"name": "1", "tool": "bash"})
        space.human("echo agent >> app.py", os.environ | {"TMFS_CALL": stamp})
        kill(space.pid("fileServer"))
        space.do("status")
        space.human("sleep 0.1; echo human >> app.py")
        connection.call("end_turn", turn=turn, outcome="success")
    space.refused("WORKSPACE_DRIFT", "undo")


def test_the_turn_of_a_killed_agent_is_closed(space):
    with subprocess.Popen(
        [*TMFS, "run", "--", "sh", "-c", "touch made; read x"], cwd=space.path, stdin=subprocess.PIPE
    ) as run:
        until((space / "made").exists)
        space.refused("SESSION_BUSY", "undo")
        run.kill()
    until(lambda: space.do("list")["checkpoints"][0]["outcome"] == "aborted")
    space.do("undo")
    assert not (space / "made").exists()


def test_with_no_mount_a_turn_owns_what_changes_during_it(spaces):
    space = spaces(mount=["--no-mount"])
    space.human("echo before >> notes.txt")
    (call,) = space.agent("echo during >> notes.txt")
    space.human("echo after >> notes.txt")
    assert authors(space, "notes.txt") == [
        ("write", None, None),
        ("write", "agent", call),
        ("write", None, None),
    ]
    assert "no mount" in space.text("status")


def test_a_write_during_a_capture_has_one_row_and_its_own_author(fault, spaces):
    space = spaces()
    space.human("touch src")  # so that the capture looks at all that is in it
    armed = fault("before-scan", f"echo racing >> {space.path}/src/lib.py")
    space.checkpoint()
    assert not armed.exists()
    assert [write["evidence"] for write in space.do("blame", "src/lib.py")["writes"]] == ["foreign"]


def test_undo_names_what_a_process_wrote_after_its_call_and_the_advice_works(space):
    before = space.texts()
    late = "echo b >> app.py; echo g > gen.txt; echo 2 >> .env; echo l > new.log; mkdir out; : > out/done"
    space.agent(f"(until [ -e go ]; do sleep 0.02; done; {late}) &>/dev/null &")
    (space / "go").touch()
    until((space / "out/done").exists)
    (space / "go").unlink()
    left = space.do("undo")["left"]
    assert [each["path"] for each in left] == [".env", "app.py", "gen.txt", "new.log", "out"]
    for each in left:
        space.do(*shlex.split(each["command"])[1:])
    assert space.texts() == before and not (space / "out").exists()
