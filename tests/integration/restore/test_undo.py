"""`undo`, `redo`, `rewind` and `restore`, with others' changes in the way."""

import os
import subprocess

import pytest
from inotify_simple import INotify, flags
from support import trees
from support.trees import lines


def set_line(number, text, path="app.py"):
    return f"sed -i '{number}s/.*/{text}/' {path}"


def test_undo_takes_back_exactly_one_turn_and_redo_returns(any_space):
    space, states = any_space, [any_space.exact()]
    for script in (
        "mkdir -p a/b; echo 1 > a/b/c",
        "rm -r src; chmod 600 notes.txt",
        "mv a src; ln -sf src app.py",
    ):
        space.agent(script)
        states.append(space.exact())
    for state in states[-2::-1]:
        space.do("undo")
        assert space.exact() == state
    space.refused("UNDO_TARGET_NOT_FOUND", "undo")
    for state in states[1:]:
        space.do("redo")
        assert space.exact() == state
    space.refused("NOTHING_TO_REDO", "redo")
    space.refused("UNDO_TARGET_NOT_FOUND", "undo", 4)
    space.do("undo", 3)
    assert space.exact() == states[0]


def test_drift_is_refused_merged_preserved_or_forced(any_space):
    space = any_space
    space.agent(set_line(2, "agent") + "; echo agent > notes.txt")
    space.human(set_line(10, "human") + "; echo mine > mine")
    start = space.exact()
    assert space.refused("WORKSPACE_DRIFT", "undo").paths == ["app.py"]
    for flag, expected in [
        ("--merge", lines(l10="human")),
        ("--preserve-hand-edits", lines(l2="agent", l10="human")),
        ("--force", lines()),
    ]:
        space.do("undo", flag)
        assert [space.texts()[path] for path in ("app.py", "notes.txt", "mine")] == [
            expected,
            "notes\n",
            "mine\n",
        ]
        space.do("redo")
        assert space.exact() == start


@pytest.mark.parametrize(
    ("agent", "human"),
    [
        (set_line(5, "agent"), set_line(5, "human")),
        ("echo a > made", "echo b >> made"),
        (r"printf 'a\0\n\n\n\nb' > app.py", "echo more >> app.py"),
        (set_line(5, "agent"), "rm app.py"),
    ],
)
def test_a_merge_conflict_changes_nothing(either_engine, agent, human):
    either_engine.agent(agent + "; echo x > notes.txt")
    either_engine.human(human)
    assert len(either_engine.refused("RESTORE_MERGE_CONFLICT", "undo", "--merge").paths) == 1


def test_a_hand_edit_between_turns_is_drift_only_when_it_would_be_lost(any_space):
    space = any_space
    space.agent(set_line(2, "first"))
    space.human(set_line(6, "human"))
    space.agent(set_line(10, "second"))
    space.refused("WORKSPACE_DRIFT", "undo", 2)
    space.do("undo")
    assert space.texts()["app.py"] == lines(l2="first", l6="human")
    space.do("undo", "--merge")
    assert space.texts()["app.py"] == lines(l6="human")


def test_drift_names_who_wrote(space):
    space.agent(set_line(2, "agent"))
    space.human(set_line(10, "human"))
    assert "app.py: changed by sed -i 10s/.*/human/ app.py (pid" in str(
        space.refused("WORKSPACE_DRIFT", "undo")
    )


def test_an_edit_that_was_taken_back_by_hand_is_no_drift(any_space):
    any_space.agent(set_line(2, "agent"))
    any_space.human(set_line(10, "human"))
    any_space.checkpoint()
    any_space.human(set_line(10, "line 10") + "; touch app.py")
    any_space.do("undo")
    assert any_space.texts()["app.py"] == lines()


@pytest.mark.parametrize(
    "damage", ["echo agent > {0}", "rm {0}", "echo agent >> {0}", "mv {0} x; echo y > x", "sed -i d {0}"]
)
@pytest.mark.parametrize("path", ["notes.txt", ".env"])
def test_a_hand_edit_just_before_the_agent_overwrote_it_survives(space, damage, path):
    with space.connect() as connection:
        turn = connection.call("begin_turn", session={"id": "agent", "agent": "test"})["turn"]
        stamp = connection.call(
            "begin_call", turn=turn, call={"name": "1", "tool": "write", "targets": ["/x"]}
        )
        space.human(f"echo in no checkpoint > {path}")
        expected = space.exact()
        space.human(damage.format(path), os.environ | {"TMFS_CALL": stamp})
        connection.call("end_turn", turn=turn, outcome="success")
    space.do("undo")
    assert space.exact() == expected


def test_undoing_one_session_leaves_the_others_work(any_space):
    space = any_space
    space.agent("echo a > notes.txt", set_line(2, "A"), session="A")
    space.agent("echo b > src/lib.py", set_line(10, "B"), session="B")
    assert "B turn 1" in str(space.refused("WORKSPACE_DRIFT", "--session", "A", "undo"))
    space.do("--session", "A", "undo", "--merge")
    assert [space.texts()[p] for p in ("notes.txt", "src/lib.py", "app.py")] == [
        "notes\n",
        "b\n",
        lines(l10="B"),
    ]
    space.do("--session", "B", "undo")
    assert space.texts()["app.py"] == lines()
    space.refused("SESSION_NOT_FOUND", "--session", "C", "undo")


def test_rewind_lists_the_agents_results_and_leaves_others(any_space):
    space, taken = any_space, any_space.checkpoint()
    space.agent("mkdir results; echo a > results/a")
    space.human("echo b > results/b")
    assert [change["path"] for change in space.do("preview", taken, "--merge")["changes"]] == ["results/a"]
    assert space.refused("WORKSPACE_DRIFT", "rewind", taken).paths == ["results/b"]
    space.do("rewind", taken, "--merge")
    assert os.listdir(space / "results") == ["b"]
    space.do("recover", "results/a")
    assert space.texts()["results/a"] == "a\n"


def test_a_mistaken_rewind_is_undone_with_one_command(any_space):
    space, start = any_space, any_space.exact()
    space.human("echo work >> app.py; mkdir new; echo more > new/file; rm notes.txt")
    mine = space.exact()
    rescue = space.do("rewind", "c1", "--force")["rescue"]
    assert space.exact() == start
    space.do("redo")
    assert space.exact() == mine
    space.refused("WORKSPACE_DRIFT", "rewind", "c1")  # the edits are still the human's
    space.do("rewind", "c1", "--force")
    space.do("rewind", rescue)
    assert space.exact() == mine


def test_restore_files_touches_only_what_is_named(any_space):
    space = any_space
    trees.build(space.path, {"to do.md": "first"})
    taken = space.checkpoint()
    space.agent("echo x > 'to do.md'; echo x > app.py; rm src/lib.py; echo x > src/extra; echo x > srcs")
    space.do("restore-files", taken, "to do.md", "./src/")
    now = space.texts()
    assert [now.get(p) for p in ("to do.md", "src/lib.py", "src/extra", "app.py", "srcs")] == [
        "first",
        "def f(): pass\n",
        None,
        "x\n",
        "x\n",
    ]
    space.human("echo human > notes.txt")
    space.refused("WORKSPACE_DRIFT", "restore-files", taken, "notes.txt")
    space.refused("PATH_NOT_FOUND", "restore-files", taken, "nowhere")
    space.refused("PATH_OUTSIDE_WORKSPACE", "restore-files", taken, "../elsewhere")


def test_revert_takes_out_a_turn_a_call_or_all(any_space):
    space = any_space
    space.agent(set_line(1, "one"))
    calls = space.agent(set_line(4, "two") + "; echo x > made", set_line(6, "three"))
    space.human(set_line(9, "human"))
    space.agent(set_line(12, "other"), session="other")
    space.do("revert", "--call", calls[0])
    assert (space.texts()["app.py"], "made" in space.texts()) == (
        lines(l1="one", l6="three", l9="human", l12="other"),
        False,
    )
    space.do("--session", "agent", "revert", "--turn", 1)
    assert space.texts()["app.py"] == lines(l6="three", l9="human", l12="other")
    space.do("--session", "agent", "revert", "--all")
    assert space.texts()["app.py"] == lines(l9="human", l12="other")
    space.agent("true")
    assert len(space.notices) == 3 and "'app.py'" in space.notices[0]
    space.refused("TURN_NOT_FOUND", "revert", "--turn", 9)
    space.refused("CALL_NOT_FOUND", "revert", "--call", "nope")
    space.refused("BAD_REQUEST", "revert")


def test_revert_does_not_give_up_a_later_turn(space):
    space.agent(set_line(3, "first"))
    space.agent(set_line(3, "second"))
    space.refused("RESTORE_MERGE_CONFLICT", "revert", "--turn", 1)


def test_a_file_that_is_open_for_writing_is_not_replaced(any_space):
    any_space.agent("echo agent > notes.txt")
    with open(any_space / "notes.txt", "a"):
        assert "open for writing" in str(any_space.refused("WORKSPACE_DRIFT", "undo"))
    any_space.do("undo")
    assert any_space.texts()["notes.txt"] == "notes\n"


def test_watchers_hear_of_a_restore_and_other_files_are_untouched(space):
    space.agent("echo x > app.py; echo x > new; rm notes.txt")
    untouched = (space / ".gitignore").stat()
    with INotify() as watcher:
        watcher.add_watch(
            space.path, flags.MOVED_TO | flags.MOVED_FROM | flags.CREATE | flags.DELETE | flags.MODIFY
        )
        space.do("undo")
        assert {event.name for event in watcher.read(0) if not event.name.startswith(".tmfs")} == {
            "app.py",
            "new",
            "notes.txt",
        }
    assert (space / ".gitignore").stat() == untouched


def test_a_plan_is_used_once_and_fails_closed(space):
    space.agent(set_line(2, "agent") + "; rm notes.txt; touch new")
    checkpoints = space.do("list", "--all")["checkpoints"]
    preview = space.do("preview", "c1")
    assert [(c["path"], c["status"]) for c in preview["changes"]] == [
        ("app.py", "modified"),
        ("new", "deleted"),
        ("notes.txt", "added"),
    ]
    assert "-agent\n+line 2\n" in preview["changes"][0]["diff"]
    assert space.do("list", "--all")["checkpoints"] == checkpoints

    for between, words in [
        ("true", ["rewind", "c1", "--force"]),
        ("true", ["rewind", "c2"]),
        ("true", ["undo"]),
        ("git commit -q --allow-empty -m moved", ["rewind", "c1"]),
        ("echo x > unrelated", ["rewind", "c1"]),
    ]:
        plan = space.do("preview", "c1")["plan"]
        space.human(between)
        space.refused("RESTORE_PLAN_INVALID", *words, "--plan", plan)
        assert "has been used" in str(space.refused("RESTORE_PLAN_INVALID", "rewind", "c1", "--plan", plan))

    space.human(set_line(10, "human"))
    assert "sed" in space.do("undo", "--preview")["conflicts"][0]["reason"]
    space.do("undo", f"--plan={space.do('undo', '--preview', '--merge')['plan']}")
    assert space.texts()["app.py"] == lines(l10="human")


def test_a_plan_expires(space):
    plan = space.do("preview", "c1")["plan"]
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], isolation_level=None).execute('UPDATE plans SET expires = expires - 901')"
    subprocess.run(["python3", "-c", script, space.state.ledger], check=True)
    assert "expired" in str(space.refused("RESTORE_PLAN_INVALID", "rewind", "c1", "--plan", plan))


def test_a_hand_edit_that_a_restore_has_removed_is_no_longer_drift(space):
    space.agent("echo agent > two")
    between = space.checkpoint()
    space.human("echo mine >> two")
    space.do("rewind", "c1", "--force")
    space.do("rewind", between)
    assert space.texts()["two"] == "agent\n"
