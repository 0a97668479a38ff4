"""Restores that are killed, interfered with, or given a damaged store."""

import itertools
import os
from contextlib import suppress
from pathlib import Path

import pytest
from support.space import kill

from tmfs.errors import TmfsError
from tmfs.store.quarantine import SMALL
from tmfs.system.fault_points import Point

TURN = """echo agent > app.py; rm .env; rm -r src/deep; echo file > src/deep; mkdir made; echo x > made/x; chmod 500 src
chmod 600 notes.txt; mv data/more data/moved; echo x > data/moved/b.csv; echo x | dd of=data/big seek=9 conv=notrunc"""


@pytest.mark.parametrize(
    ("victim", "mount"), [("orchestrator", []), ("fileServer", []), ("orchestrator", ["--no-mount"])]
)
def test_a_kill_at_each_step_leaves_the_old_tree_or_the_new(fault, spaces, victim, mount):
    space = spaces(mount=mount)
    space.expected_log += ["has gone", "Transport endpoint", "connection abort"]
    (space / "data/big").write_bytes(os.urandom(SMALL + 1))
    space.agent(TURN)
    old = space.exact()
    space.do("undo")
    new, outcomes, points = space.exact(), [], set()
    space.do("redo")
    for step in itertools.count(1):
        armed = fault(step, f"kill -9 {space.pid(victim)}; sleep 0.05")
        with suppress(TmfsError):
            space.do("undo")
        if armed.exists():
            armed.unlink()
            break
        points.add(armed.with_suffix(".fired").read_text())
        space.do("mount", *mount)
        assert space.exact() in (old, new), f"step {step}"
        outcomes.append(space.exact() == new)
        if outcomes[-1]:
            space.do("redo")
            assert space.exact() == old
    assert space.exact() == new
    assert len(outcomes) > 15 and outcomes == sorted(outcomes) and {True, False} == set(outcomes)
    every = list(Point)[list(Point).index(Point.RESTORE_BEGUN) : list(Point).index(Point.CLEANED_UP) + 1]
    assert points == set(every) - {Point.GIT_STEP} - ({Point.MID_PATCH} if mount else set())


def test_edits_made_after_a_crash_are_kept(fault, spaces):
    space = spaces()
    space.agent("echo agent > app.py; echo agent > notes.txt; rm src/lib.py")
    expected = space.texts() | {"app.py": "after the crash\n", "src/lib.py": "this too\n"}
    fault(Point.BEFORE_VERIFY, f"kill -9 {space.pid('orchestrator')}")
    with pytest.raises(TmfsError, match="stopped before it answered"):
        space.do("undo")
    space.human("echo after the crash > app.py; echo this too > src/lib.py")
    space.do("status")
    assert space.texts() == expected


def test_both_processes_die_together(fault, spaces):
    space = spaces()
    space.agent(TURN)
    old = space.exact()
    fault(Point.BEFORE_VERIFY, f"kill -9 {space.pid('fileServer')} {space.pid('orchestrator')}")
    with pytest.raises(TmfsError):
        space.do("undo")
    space.do("mount")
    assert space.exact() == old


@pytest.mark.parametrize("path", ["app.py", "made", "notes.txt"])
def test_a_save_in_the_middle_of_a_restore_is_not_lost(fault, spaces, path):
    space = spaces()
    space.agent("echo agent > app.py; echo agent > made; rm notes.txt; echo agent > src/lib.py")
    expected = space.texts() | {path: "saved\n"}
    fault(Point.ALL_STAGED, f"echo saved > {space / path}")
    with pytest.raises(TmfsError, match="changed while the restore ran"):
        space.do("undo")
    assert space.texts() == expected


def test_a_write_to_a_displaced_file_can_be_recovered(fault, spaces):
    space = spaces()
    space.agent("echo agent > app.py")
    fault(Point.BEFORE_COMMIT, f"echo late >> $(echo {space.path}/.tmfs-restore-*/0.new)")
    space.do("undo")
    space.do("recover", "app.py")
    assert space.texts()["app.py"] == "agent\nlate\n"


def objects(space):
    return set(Path(space.state.store, "objects").glob("??/*"))


@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda p: p.write_bytes(b""), lambda p: p.write_bytes(p.read_bytes()[:-9])]
)
def test_unreadable_never_means_absent(either_engine, damage):
    space, older = either_engine, objects(either_engine)
    space.damaged = True
    space.expected_log += ["is damaged", "fsck", "stored object"]
    space.human("echo wanted > app.py")
    taken = space.checkpoint()
    broken = objects(space) - older
    space.agent("echo agent > app.py; echo agent > notes.txt")
    for path in broken:
        damage(path)
    os.truncate(f"{space.state.store}/intake", 0)
    for restart in (False, True):
        if restart:
            kill(space.pid("orchestrator"))
        space.refused("STORE_DAMAGED", "rewind", taken)
    assert taken in str(space.refused("STORE_DAMAGED", "fsck"))
    assert space.cli("fsck").returncode == 1
    space.do("rewind", "c1", "--force")
    assert space.texts()["notes.txt"] == "notes\n"


def test_a_damaged_newest_checkpoint_does_not_stop_new_work(either_engine):
    space, older = either_engine, objects(either_engine)
    space.expected_log += ["is damaged", "fsck"]
    space.human("echo newest > src/lib.py")
    space.checkpoint()
    kill(space.pid("orchestrator"))
    for path in objects(space) - older:
        path.write_bytes(b"")
    os.truncate(f"{space.state.store}/intake", 20)
    before = space.exact()
    space.agent("rm -r src")
    space.do("undo")
    assert space.exact() == before


def test_the_rescue_holds_live_content_even_if_the_store_lost_it(space):
    older = objects(space)
    space.agent("echo only copy > app.py")
    for path in objects(space) - older:
        if path.stat().st_size < 40:
            path.write_bytes(b"garbage")
    space.do("undo")
    space.do("redo")
    assert space.texts()["app.py"] == "only copy\n"
