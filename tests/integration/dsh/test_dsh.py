"""Real DSH, with its sandbox on, in a real mount. Only the model is scripted."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from scripted.dsh import PLAIN_DSH, Dsh, next_session, until
from scripted.model import bash, edit, prompt, read, write
from support import CHECKOUT, trees
from support.space import Space, cli, kill

COMPLETED = {"kind": "completed"}


@pytest.fixture
def project(spaces):
    return spaces(mount=None)


@pytest.fixture
def dsh(project, tmp_path):
    with Dsh(project.path, tmp_path / "dsh") as dsh:
        yield dsh


def await_recorded(space):
    """DSH does not wait for a turn's closing checkpoint."""
    until(lambda: not space.do("status")["running"])


def last_write(space, path):
    return space.do("blame", path)["writes"][0]


def test_three_turns_are_blamed_browsed_and_undone(project, dsh):
    repository, states = trees.git_state(project.path), [project.exact()]
    session = dsh.start().new_session()
    assert dsh.turn(session, "FIRST", [write("docs/new.md", "new\n")]) == COMPLETED
    states.append(project.exact())
    assert dsh.turn(session, "SECOND", [read("app.py")], [edit("app.py", "line 3", "three")]) == COMPLETED
    states.append(project.exact())
    damage = "sed -i s/util/bad/ src/deep/util.py; rm -r data .env; mv notes.txt n; test $$ -lt 20"
    assert dsh.turn(session, "THIRD", [bash(damage)]) == COMPLETED
    await_recorded(project)
    states.append(project.exact())
    assert len({json.dumps(repr(state)) for state in states}) == 4

    written, _, edited, shelled = dsh.model.calls
    for path, op, turn, call in [
        ("docs/new.md", "create", 1, written),
        ("app.py", "write", 2, edited),
        ("src/deep/util.py", "rename", 3, shelled),
        (".env", "unlink", 3, shelled),
    ]:
        found = last_write(project, path)
        assert (found["op"], found["session"], found["turn"], found["call"]) == (op, session, turn, call)
    assert "sed -i" in last_write(project, "src/deep/util.py")["command"]
    assert "tmpdir" not in json.dumps(project.do("blame", ".", "-n", 1000))
    # Its last command passes only in the sandbox, which has process ids of its own.
    assert [call["status"] for call in project.do("tool-mutations")["mutations"]] == ["success"]
    assert "undo 3  FIRST" in dsh.slash(session, "/tm-list")["text"]

    before_second = next(c["id"] for c in project.do("list")["checkpoints"] if c["undo"] == 2)
    assert (project / f".tm/checkpoints/{before_second}/app.py").read_text() == trees.lines()

    second = next_session(dsh.slash(session, "/tm-undo"))
    assert project.exact() == states[2]
    third = next_session(dsh.slash(second, "/tm-undo"))
    assert project.exact() == states[1]
    requests = len(dsh.model.requests)
    assert dsh.turn(third, "FOURTH", "Fine.") == COMPLETED
    conversation = dsh.model.last_conversation()
    assert len(dsh.model.requests) == requests + 1
    assert [word in conversation for word in ("FIRST", "SECOND", "THIRD", "FOURTH")] == [
        True,
        False,
        False,
        True,
    ]
    assert project.exact() == states[1]

    # From a terminal too, and back past the first turn.
    empty = project.json("undo", 2)["session"]
    assert project.exact() == states[0]
    dsh.turn(empty, "FIFTH", "Fine.")
    assert "FIRST" not in dsh.model.last_conversation()

    end_of_third = next(c["id"] for c in project.do("list", 99)["checkpoints"] if c["turn"] == 3)
    returned = next_session(dsh.slash(empty, f"/tm-rewind {end_of_third}"))
    assert project.exact() == states[3]
    dsh.turn(returned, "SIXTH", "Fine.")
    assert ["THIRD" in dsh.model.last_conversation(), "FIFTH" in dsh.model.last_conversation()] == [
        True,
        False,
    ]
    assert trees.git_state(project.path) == repository


def test_subagents_and_background_jobs_count_as_their_parents(project, dsh):
    before, session = project.exact(), dsh.start().new_session()
    task = prompt("HELP", [write("by-subagent", "1")], [bash("echo 2 > by-its-shell")])
    job = "while [ ! -e go ]; do sleep 0.05; done; echo 3 > by-job"
    delegate = ("subagent", {"description": "help", "prompt": task})
    dsh.turn(session, "DELEGATE", [delegate], [bash(job, run_in_background=True)])
    until((project / "by-its-shell").exists)
    (project / "go").touch()
    until((project / "by-job").exists)
    for path in ("by-subagent", "by-its-shell", "by-job"):
        assert (last_write(project, path)["session"], last_write(project, path)["turn"]) == (session, 1)
    assert last_write(project, "go")["session"] is None

    until(lambda: dsh.slash(session, f"/tm-revert --call {dsh.model.calls[0]}")["kind"] == "success")
    assert project.exact().keys() - before.keys() == {"go", "by-job"}
    until(lambda: dsh.slash(session, "/tm-revert --all")["kind"] == "success")
    assert project.exact().keys() - before.keys() == {"go"}
    dsh.turn(session, "NEXT", "Fine.")
    assert "The user ran tmfs revert" in dsh.model.last_conversation()


def test_one_dsh_with_sessions_in_several_workspaces_and_a_subdirectory(project, dsh, spaces):
    other = spaces({"x": "x"}, name="other", git=False, mount=None)
    dsh.start()
    top, inner, elsewhere = dsh.new_session(), dsh.new_session(project / "src"), dsh.new_session(other.path)
    for session in (top, inner, elsewhere):
        assert dsh.turn(session, "WRITE", [write("made here.txt", session)]) == COMPLETED
    assert last_write(project, "src/made here.txt")["session"] == inner
    assert "made here.txt" in dsh.slash(inner, '/tm-blame "made here.txt"')["text"]
    project.refused("SESSION_AMBIGUOUS", "undo")

    next_session(dsh.slash(inner, "/tm-undo"))
    next_session(dsh.slash(elsewhere, "/tm-undo"))
    assert [path for path in project.texts() if "made" in path] == ["made here.txt"]
    assert other.texts() == {"x": "x"}

    homeless = dsh.new_session(os.environ["HOME"])
    requests = len(dsh.model.requests)
    reason = dsh.turn(homeless, "UNPROTECTED", [write("oops", "1")])
    assert "this turn did not run" in reason["error"]["message"]
    assert "home directory" in reason["error"]["message"]
    assert len(dsh.model.requests) == requests
    dsh.stop()


def test_a_persistent_shell_is_attributed_by_descent(project, dsh):
    session = dsh.start().new_session(agentPreset="minimal")
    for value in "12":
        dsh.turn(session, "SHELL", [("bash", {"command": f"echo {value} > .env"})])
    assert [(w["turn"], w["call"]) for w in project.do("blame", ".env")["writes"]] == [
        (2, dsh.model.calls[1]),
        (1, dsh.model.calls[0]),
    ]
    next_session(dsh.slash(session, "/tm-undo"))
    assert (project / ".env").read_text() == "1\n"


def test_a_busy_session_refuses_and_dead_processes_are_replaced(project, dsh):
    project.expected_log.append("has gone")
    session = dsh.start().new_session()
    dsh.send(session, "SLOW", [bash("touch begun; while [ ! -e go ]; do sleep 0.05; done; touch ended")])
    until((project / "begun").exists)
    assert "SESSION_BUSY" in dsh.slash(session, "/tm-undo")["text"]
    kill(project.pid("orchestrator"))
    (project / "go").touch()
    until(lambda: dsh.turn_ends(session))
    assert last_write(project, "ended")["turn"] == 1

    await_recorded(project)
    kill(project.pid("fileServer"))
    assert dsh.turn(session, "AGAIN", [write("later", "1")]) == COMPLETED
    assert last_write(project, "later")["turn"] == 2
    next_session(dsh.slash(session, "/tm-undo 2"))
    assert {"begun", "ended", "later", "go"} & project.texts().keys() == {"go"}


def test_a_turn_that_loses_its_file_server_says_so(project, dsh):
    project.expected_log.append("has gone")
    session = dsh.start().new_session()
    dsh.send(session, "SLOW", [bash("while touch begun; do sleep 0.05; done")])
    until((project / "begun").exists)
    kill(project.pid("fileServer"))
    until(lambda: "the file server stopped" in dsh.output.read_text())


def test_a_failed_fork_rolls_the_files_back(project, tmp_path):
    saboteur = tmp_path / "saboteur.mjs"
    saboteur.write_text("""export const inject = ['sessionController']
        export function apply(ctx) { ctx.sessionController.fork = () => { throw new Error('no fork today') } }""")
    with Dsh(project.path, tmp_path / "dsh", rows=[{"insert": [{"id": "s", "name": str(saboteur)}]}]) as dsh:
        session = dsh.start().new_session()
        dsh.turn(session, "FIRST", "Fine.")
        dsh.turn(session, "SECOND", [bash("rm -r src .env; echo x > new")])
        before = project.exact()
        reply = dsh.slash(session, "/tm-undo")
        assert reply["kind"] == "error" and "no fork today" in reply["text"]
        assert project.exact() == before
        assert dsh.turn(session, "THIRD", "Fine.") == COMPLETED


def test_two_forks_run_at_once_learn_from_a_failure_and_one_is_adopted(project, tmp_path):
    with Dsh(project.path, tmp_path / "dsh") as dsh:
        session = dsh.start().new_session()
        dsh.turn(session, "FIRST", [write("one", "1")])
        base = re.search(r"latest (c\d+)", dsh.slash(session, "/tm-status")["text"])[1]
        dsh.turn(session, "DOOMED", [bash("echo bad > app.py; echo $((6 * 7)) is wrong >&2; exit 3")])
        session = next_session(dsh.slash(session, "/tm-undo"))
        before, repository = project.exact(), trees.git_state(project.path)
        sessions = {name: next_session(dsh.slash(session, f"/tm-fork {base} {name}")) for name in "ab"}
    forks = {name: Space(path) for name, path in project.do("status")["forks"].items()}
    with Dsh(project.path, tmp_path / "dsh") as dsh:
        dsh.start()
        for name, other in ("ab", "ba"):  # each waits for the other, so both are running
            wait = f"touch {name}.log; while [ ! -e go.log ]; do sleep 0.05; done; git add -A; git -c user.name=A -c user.email=a@example.org commit -qm {name}"
            steps = (
                [read("app.py")],
                [edit("app.py", "line 3", name)],
                [write(f"not-{other}", "")],
                [bash(wait)],
            )
            dsh.send(sessions[name], f"TRY-{name}", *steps)
        until(lambda: all((forks[name] / f"{name}.log").exists() for name in "ab"))
        for name, fork in forks.items():
            (fork / "go.log").touch()
            assert until(lambda: dsh.turn_ends(sessions[name])) == [COMPLETED]  # noqa: B023
            assert (fork.texts()["app.py"], fork.human("git log -1 --format=%s")) == (
                trees.lines(l3=name),
                name + "\n",
            )
        assert (project.exact(), trees.git_state(project.path)) == (before, repository)

        dsh.turn(sessions["a"], "AGAIN", "Fine.")
        seen = dsh.model.last_conversation()
        assert "FIRST" in seen and "TRY-b" not in seen and str(forks["a"].path) in seen
        assert seen.count("exit status 3: 42 is wrong") == 1
        assert last_write(forks["a"], "app.py")["turn"] == 2
        assert dsh.slash(sessions["a"], "/tm-adopt a")["kind"] == "success"
        assert project.texts()["app.py"] == trees.lines(l3="a") and "not-b" in project.texts()

        back = next_session(dsh.slash(sessions["b"], "/tm-undo"))
        assert forks["b"].texts()["app.py"] == trees.lines()
        empty = next_session(dsh.slash(back, "/tm-fork c1 from-the-start"))
        assert dsh.turn(empty, "FRESH", [write("fresh", "")]) == COMPLETED
        assert "FIRST" not in dsh.model.last_conversation() and "fresh" not in forks["b"].texts()


def test_a_fork_that_the_host_cannot_open_leaves_nothing(project, tmp_path):
    saboteur = tmp_path / "saboteur.mjs"
    saboteur.write_text("""export const inject = ['sessionController']
        export function apply(ctx) { ctx.sessionController.inspect = () => { throw new Error('not today') } }""")
    with Dsh(project.path, tmp_path / "dsh", rows=[{"insert": [{"id": "s", "name": str(saboteur)}]}]) as dsh:
        session = dsh.start().new_session()
        dsh.turn(session, "FIRST", "Fine.")
        await_recorded(project)
        before = project.do("tree")
        assert "not today" in dsh.slash(session, "/tm-fork latest alt")["text"]
        assert (project.do("tree"), os.listdir(f"{project.state.directory}/forks")) == (before, [])
        assert project.fork().texts() == project.texts()


def test_headless_turns_are_undone_from_a_terminal(project, dsh):
    before = project.exact()
    done = dsh.headless("TASK", [write("made", "1")], "Finished.")
    assert (done.returncode, done.stdout.strip()) == (0, "Finished."), done.stderr
    assert project.do("list")["checkpoints"][0]["outcome"] == "success"
    assert project.cli("undo").returncode == 0
    assert project.exact() == before
    assert not Path(dsh.home, "cordis.patch.yml").exists()


def test_no_turn_runs_if_the_plugin_did_not_load(project, tmp_path):
    with Dsh(project.path, tmp_path / "dsh", rows=[{"id": "tmfs", "disabled": True}]) as dsh:
        done = dsh.headless("TASK", [write("made", "1")])
        assert done.returncode == 1 and "PLUGIN_NOT_LOADED" in done.stderr
        assert dsh.model.requests == []


def test_the_plugin_installs_for_good_and_uninstalls(project, tmp_path):
    own = "# mine\n- id: tool-todo # why\n  disabled: !!js process.env.NOPE\n"
    trees.build(tmp_path, {"dsh/cordis.patch.yml": own})
    with Dsh(project.path, tmp_path / "dsh", launcher=PLAIN_DSH) as dsh:
        for _ in range(2):
            assert cli("plugin", "install", cwd=tmp_path, env=dsh.env).returncode == 0
        assert dsh.headless("PLAIN", [write("one", "1")]).returncode == 0
    with Dsh(project.path, tmp_path / "dsh") as dsh:
        assert dsh.headless("WRAPPED", [write("two", "2")]).returncode == 0
        assert cli("plugin", "uninstall", cwd=tmp_path, env=dsh.env).returncode == 0
    assert [last_write(project, path)["tool"] for path in ("one", "two")] == ["write", "write"]
    assert [c["kind"] for c in project.do("list")["checkpoints"]].count("turn-start") == 2
    assert (tmp_path / "dsh/cordis.patch.yml").read_text() == own


def test_the_demo(tmp_path):
    demo = CHECKOUT / "scripts/demo.py"
    done = subprocess.run([sys.executable, demo], cwd=tmp_path, capture_output=True, text=True, timeout=150)
    assert done.returncode == 0, done.stderr
    assert "your edit is still there" in done.stdout
