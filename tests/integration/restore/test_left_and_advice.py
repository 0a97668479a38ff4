"""What a restore leaves or refuses is named, and its advice works when it is followed."""

import os
import re
import shlex
import signal

import pytest
from support import trees
from support.space import TMFS, await_exit
from support.trees import lines


def set_line(number, text, path="app.py"):
    return f"sed -i '{number}s/.*/{text}/' {path}"


def left_of(done):
    return {each["path"]: each["command"] for each in done["left"]}


def follow(space, command):
    done = space.do(*shlex.split(command)[1:])
    assert done["left"] == []


def advised(refusal):
    return re.findall(r"--[\w-]+", refusal.hint.partition("\n")[0].split(", use")[-1])


@pytest.mark.parametrize(
    ("words", "line", "flags"),
    [
        (["undo"], 9, ["--merge", "--preserve-hand-edits", "--force"]),
        (["undo"], 2, ["--preserve-hand-edits", "--force"]),
        (["revert", "--turn", 1], 2, ["--markers", "--preserve-hand-edits", "--force"]),
        (["rewind", "c1"], 9, ["--merge", "--preserve-hand-edits", "--force"]),
    ],
)
def test_a_refusal_advises_only_flags_that_get_past_it(space, words, line, flags):
    space.agent(set_line(2, "agent") + "; echo agent > notes.txt")
    space.human(set_line(line, "mine"))
    code = "RESTORE_MERGE_CONFLICT" if words[0] == "revert" else "WORKSPACE_DRIFT"
    assert advised(space.refused(code, *words)) == flags
    for flag in flags:
        space.do(*words, flag)
        assert space.texts()["notes.txt"] == "notes\n"
        space.do("redo")


def test_force_overwrites_only_what_the_refusal_named(spaces):
    space = spaces({"a": lines(), "b": lines()})
    space.agent(set_line(2, "one", "a b"))
    space.agent(set_line(9, "two", "a"), set_line(2, "clash", "b"))
    assert space.refused("RESTORE_MERGE_CONFLICT", "revert", "--turn", 1).paths == ["b"]
    space.do("revert", "--turn", 1, "--force")
    assert space.texts() == {"a": lines(l9="two"), "b": lines()}
    space.do("redo")
    command = left_of(space.do("revert", "--turn", 1, "--preserve-hand-edits"))["b"]
    follow(space, command)
    assert space.texts() == {"a": lines(l9="two"), "b": lines()}


def test_a_merge_that_is_refused_names_all_that_force_would_overwrite(spaces):
    space = spaces({"a": lines(), "b": lines()})
    space.agent(set_line(2, "agent", "a b"))
    space.human(set_line(9, "mine", "a") + ";" + set_line(2, "mine", "b"))
    refusal = space.refused("RESTORE_MERGE_CONFLICT", "undo", "--merge")
    assert refusal.hint.endswith("--force would also overwrite others' changes in:\n  a")
    space.do("undo", advised(refusal)[-1])
    assert space.texts() == {"a": lines(l9="mine"), "b": lines()}


def test_what_is_left_can_be_finished_even_after_another_turn_took_its_number(space):
    before = space.texts()
    space.agent(
        "echo agent > .env; echo agent > data/a.csv; echo new > '-odd name.log'; " + set_line(2, "agent")
    )
    space.human("echo mine >> .env; " + set_line(9, "mine"))
    with open(space / "data/a.csv"):
        left = left_of(space.do("undo", "--preserve-hand-edits"))
    assert list(left) == ["-odd name.log", ".env", "app.py", "data/a.csv"]
    space.agent("echo later > notes.txt")
    for command in left.values():
        follow(space, command)
    assert space.texts() == before | {"app.py": lines(l9="mine"), "notes.txt": "later\n"}


def test_revert_takes_paths_and_reaches_a_turn_that_counts_as_undone(space):
    space.agent("echo agent > .env; mkdir made; echo agent > made/a; echo agent > notes.txt")
    space.do("revert", "--turn", 1, "made/a")
    assert not (space / "made").exists() and space.texts()["notes.txt"] == "agent\n"
    with open(space / ".env"):
        space.do("undo")
    space.do("revert", "--turn", 1, ".env")
    assert space.texts()[".env"] == "TOKEN=1\n"
    space.refused("PATH_NOT_FOUND", "revert", "--turn", 1, "nowhere")


def test_a_command_is_spelled_for_where_the_user_is(space):
    space.agent("echo new > data/new.csv")
    said = space.cli("-C", "src", "undo").stdout
    assert 'Undid turn 1 of agent, "a turn": 0 changes, and 1 left.' in said
    assert "tmfs finish r1 ../data/new.csv --delete-new-ignored" in said


def test_something_in_the_way_can_be_moved_aside(space):
    space.agent("rm notes.txt; mkdir notes.txt")
    space.human("echo mine > notes.txt/a.log")
    assert space.refused("RESTORE_CONFLICT", "undo", "--force").paths == ["notes.txt"]
    space.human("mv notes.txt/a.log .")
    space.do("undo")
    assert (space.texts()["notes.txt"], space.texts()["a.log"]) == ("notes\n", "mine\n")


def test_a_file_that_is_open_can_be_closed_left_or_forced(space):
    space.agent("echo agent > notes.txt")
    with open(space / "notes.txt", "a"):
        assert "Stop the programs" in space.refused("WORKSPACE_DRIFT", "undo").hint
        space.do("undo", "--force")
        space.do("redo")
    with open(space / "notes.txt", "a"):
        command = left_of(space.do("undo", "--preserve-hand-edits"))["notes.txt"]
    follow(space, command)
    assert space.texts()["notes.txt"] == "notes\n"


def test_what_went_unrecorded_is_named_with_the_way_to_take_it_back(space):
    space.expected_log += ["has gone"]
    before, server = space.exact(), space.pid("fileServer")
    with space.turn() as call:
        call("echo 1 > one")
        os.kill(server, signal.SIGTERM)  # One that crashed would be replaced at once.
        await_exit([server])
        space.do("status")
        trees.build(space.path, {"three": "3"})
        (space / "notes.txt").unlink()
    done = space.do("undo")
    assert list(left_of(done)) == ["notes.txt", "three"] and "unrecorded" in done["notes"][0]
    for command in left_of(done).values():
        follow(space, command)
    assert space.exact() == before


def test_a_rewind_names_the_ignored_files_that_others_changed(space):
    taken = space.checkpoint()
    space.human("echo mine > .env; echo new > mine.log")
    left = left_of(space.do("rewind", taken, "--force"))
    assert list(left) == [".env"]
    follow(space, left[".env"])
    assert (space.texts()[".env"], space.texts()["mine.log"]) == ("TOKEN=1\n", "new\n")


def test_a_file_deleted_by_hand_comes_back_when_it_is_asked_for(space):
    before = space.exact()
    space.human("rm notes.txt .env")
    space.do("restore-files", "c1", "notes.txt", ".env")
    assert space.exact() == before


def test_with_no_mount_a_restored_manifest_names_the_install_command(spaces):
    tree = {"web/package.json": "1", "web/package-lock.json": "1", ".gitignore": "node_modules\n"}
    space = spaces(tree | {"web/node_modules/a": "1"}, mount=["--no-mount"])
    space.agent("echo 2 | tee web/package.json web/node_modules/a")
    assert left_of(space.do("undo")) == {"web/node_modules": "(cd web && npm ci)"}


def test_redo_takes_back_exactly_the_restore_that_advertised_it(space):
    space.agent("echo one > notes.txt")
    space.agent("echo two > app.py")
    first = re.search(r"`tmfs (redo r\d+)`", space.text("revert", "--turn", 1))[1].split()
    space.do("undo")
    redone = space.do(*first)["restore"]
    assert (space.texts()["notes.txt"], space.texts()["app.py"]) == ("one\n", lines())
    assert f"`tmfs redo {redone}`" in space.refused("NOTHING_TO_REDO", *first).hint
    space.refused("RESTORE_NOT_FOUND", "finish", first[1])
    space.do("redo", redone)
    assert space.texts()["notes.txt"] == "notes\n"
    space.refused("RESTORE_NOT_FOUND", "redo", "r99")


def test_rows_that_passed_through_a_log_after_the_work_are_never_taken_for_a_mere_closing(spaces):
    space = spaces({".gitignore": "*.db*\n"})
    run = "python3 -c \"import sqlite3; d = sqlite3.connect('a.db'); print(d.execute('{}').fetchall()); d.commit(); d.close()\"".format
    space.human(run("PRAGMA journal_mode = wal") + ";" + run("CREATE TABLE t (x)"))
    space.agent(run("INSERT INTO t VALUES (1)"))
    space.human(run("INSERT INTO t VALUES (2)"))
    command = left_of(space.do("undo"))["a.db"]
    assert space.human(run("SELECT x FROM t")) == "[(1,), (2,)]\n"
    follow(space, command)
    assert space.human(run("SELECT x FROM t")) == "[]\n"


def test_work_that_was_stashed_during_an_undo_can_be_taken_out_when_it_returns(space):
    before = space.exact()
    space.agent(set_line(2, "agent") + "; echo new > made")
    space.human("git stash -qu")
    assert "`tmfs finish`" in space.do("undo")["notes"][0]
    space.human("git stash pop -q")
    follow(space, "tmfs finish r1")
    assert space.exact() == before


def test_a_redo_names_what_a_finish_has_changed_since(space):
    space.agent(set_line(2, "agent"))
    space.human(set_line(2, "mine"))
    follow(space, left_of(space.do("undo", "--preserve-hand-edits"))["app.py"])
    follow(space, left_of(space.do("redo", "r1"))["app.py"])
    assert space.texts()["app.py"] == lines(l2="mine")


def test_the_redo_works_from_a_directory_that_the_undo_removed(space):
    space.agent("mkdir new; echo x > new/a")
    space.human(f"cd new; {shlex.join(TMFS)} undo; {shlex.join(TMFS)} redo r1")
    assert space.texts()["new/a"] == "x\n"


def test_a_temporary_name_does_not_make_a_later_file_part_of_the_work(spaces):
    space = spaces({".gitignore": "*.log\n", "a": "old\n"})
    space.agent("echo new > draft; mv draft a")
    space.human("echo mine > draft; mv draft mine.log")
    assert space.do("undo")["left"] == []
    assert (space.texts()["a"], space.texts()["mine.log"]) == ("old\n", "mine\n")


def test_an_edit_inside_a_directory_that_stays_renamed_has_its_own_advice(spaces):
    space = spaces({"old/a": "a\n"})
    start = space.checkpoint()
    space.human("mv old new; echo mine > new/a")
    left = left_of(space.do("restore", start, "--preserve-hand-edits"))
    assert set(left) == {"new", "new/a"}
    follow(space, left["new/a"])
    assert space.texts()["new/a"] == "a\n"


def test_an_undo_is_remembered_after_its_temporary_name_is_used_again(space):
    space.agent("echo made > draft; mv draft made", session="maker")
    space.agent("rm made", session="remover")
    unmade = space.do("--session", "maker", "undo", "--merge")["restore"]
    unremoved = space.do("--session", "remover", "revert", "--turn", 1)["restore"]
    space.human("echo other > draft; mv draft other")
    space.do("redo", unremoved)
    space.do("redo", unmade)
    space.do("--session", "remover", "undo")
    assert space.texts()["made"] == "made\n"


def test_a_change_to_extended_attributes_alone_is_named(space):
    os.setxattr(space / "app.py", "user.old", b"mine")
    space.agent("setfattr -n user.old -v agent app.py; setfattr -n user.new -v agent app.py")
    space.human(left_of(space.do("undo"))["app.py"])
    assert os.listxattr(space / "app.py") == ["user.old"]
    assert os.getxattr(space / "app.py", "user.old") == b"mine"


def test_a_reader_in_a_fork_does_not_hold_back_the_parents_ignored_file(space):
    space.agent("echo agent > .env")
    with open(space.fork() / ".env") as file:
        assert file.read() == "agent\n"
        assert space.do("undo")["left"] == []
    assert space.texts()[".env"] == "TOKEN=1\n"
