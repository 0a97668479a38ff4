"""Restores of a repository that are killed, or raced by the user's own Git."""

import itertools
from contextlib import suppress

import pytest
from support.repositories import whole

from tmfs.errors import TmfsError
from tmfs.system.fault_points import Point

BY_MEANING = (
    "git stash drop -q stash@{1}; git tag -d v0; git gc -q --prune=now; git switch -qc feature;"
    " echo x >> app.py; git commit -qam x; echo y >> app.py; git add app.py; git config a.b c"
)
SWAPPED = "rm -rf .git; git init -q -b other; git add -A; git commit -qm anew"


@pytest.mark.parametrize(
    ("turn", "victim", "every"),
    [(BY_MEANING, "orchestrator", 1), (SWAPPED, "orchestrator", 1), (BY_MEANING, "fileServer", 4)],
    ids=["parts", "whole", "file-server"],
)
def test_a_kill_at_each_step_leaves_the_old_repository_or_the_new(fault, spaces, turn, victim, every):
    space = spaces()
    space.expected_log += ["has gone", "Transport endpoint", "connection abort"]
    space.human("git tag -am old v0; for n in 1 2; do echo $n >> app.py; git stash -q; done")
    new = whole(space)
    space.agent(turn)
    old, points = whole(space), []
    for step in itertools.count(1, every):
        armed = fault(step, f"kill -9 {space.pid(victim)}; sleep 0.05")
        with suppress(TmfsError):
            space.do("undo")
        if armed.exists():
            armed.unlink()
            break
        points.append(armed.with_suffix(".fired").read_text())
        space.do("mount")
        if (now := whole(space)) == new:
            space.do("redo")
            now = whole(space)
        assert now == old, f"step {step}, {points[-1]}"
    assert whole(space) == new and points.count(Point.GIT_STEP) >= 5 // every
    space.human("git fsck")


@pytest.mark.parametrize("turn", ["echo x >> app.py; git commit -qam x", "git init -q inner"])
def test_a_commit_in_the_middle_of_a_restore_is_kept(fault, spaces, turn):
    space = spaces()
    space.agent(turn)
    top, point = (space / "inner", Point.GIT_STEP) if "inner" in turn else (space.path, Point.RESTORE_BEGUN)
    fault(
        point,
        f"git -C {top} -c user.name=u -c user.email=u@example.org commit -qm mine --allow-empty",
    )
    assert "changed while the restore ran" in str(space.refused("WORKSPACE_DRIFT", "undo"))
    assert space.human(f"git -C {top} log -1 --format=%s; git -C {top} status -s") == "mine\n"


def test_a_commit_after_a_crash_is_kept(fault, spaces):
    space = spaces()
    space.agent("git switch -qc feature; echo x >> app.py; git commit -qam x")
    fault(Point.BEFORE_COMMIT, f"kill -9 {space.pid('orchestrator')}")
    with pytest.raises(TmfsError):
        space.do("undo")
    space.human("echo mine >> notes.txt; git commit -qam mine")
    space.do("status")
    assert space.human("git log --format=%s main; git log -1 --format=%s feature") == "mine\nfirst\nx\n"
    assert space.human("git branch --show-current; git diff --cached") == "main\n"
