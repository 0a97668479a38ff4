"""Random Git operations by an agent and a user. After each restore, real Git must see what the model says.

The model of an undo is a plain copy of the repository, in which only the user's commands have run.
TMFS_GIT_SEEDS=N runs N seeds in place of the few that CI does.
"""

import os
import random
import re
import subprocess

import pytest
from support import repositories, trees
from support.repositories import view, whole

ROUNDS = 4
START = "git branch b1; git tag root; echo s >> f1; git stash -q; git tag kept stash"
# Any of these may fail, as commands do. {f} is a file, {b} a branch and {n} a number that is never used twice.
OPERATIONS = [
    "echo {n} >> {f}",
    "echo {n} >> {f}; git add {f}",
    "echo {n} >> {f}; git add -A; git commit -m {n}",
    "echo {n} >> {f}; git add -A; git commit -m {n}",
    "git commit --amend -am {n}",
    "git rm -f {f}",
    "git mv {f} moved{n}",
    "git reset",
    "git reset --soft HEAD~1",
    "git reset --hard HEAD~1",
    "git switch {b}",
    "git switch -c {b}",
    "git switch --detach",
    "git switch --orphan {b}",
    "git branch -f {b}",
    "git branch -D {b}",
    "git branch -M {b}",
    "git tag -f t",
    "git tag -d t",
    "git stash -u",
    "git stash pop",
    "git stash drop",
    "git merge -m {n} {b}",
    "git rebase {b}",
    "git cherry-pick {b}",
    "git merge --abort || git rebase --abort || git cherry-pick --abort",
    "git add -A; git -c core.editor=true rebase --continue",
    "git config some.key {n}",
    "git gc --prune=now",
]
# The user's work that has nothing to do with the agent's, and so must be just as if the agent had never run.
BESIDE = [
    "echo {n} > mine{n}; git add mine{n}",
    "git tag mine{n} root",
    "git branch mine{n} root",
    "git stash store -m mine{n} $(git commit-tree -m {n} -p root -p kept^2 kept^{{tree}})",
    "git config mine.k{n} yes",
    "git status",
    "git gc --prune=now",
]
# Work on top of the agent's, which must stay where the user put it.
ON_TOP = ["echo {n} > mine{n}; git add mine{n}; git commit -m mine{n}", "git switch -c mine{n}"]


class Commands:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.count = 0

    def some(self, templates, most):
        lines = []
        for template in self.random.choices(templates, k=self.random.randint(1, most)):
            self.count += 1
            names = {"f": self.random.choice(["f1", "f2"]), "b": self.random.choice(["main", "b1", "b2"])}
            lines.append(f"({template.format(n=self.count, **names)}) || :")
        print(*lines, sep="\n")
        return "\n".join(lines)


def portable(root):
    return trees.exact(root), {name: text.replace(str(root), "") for name, text in view(root).items()}


def check_beside(space, commands, copy, turns):
    if commands.random.random() < 0.7:
        script = commands.some(BESIDE, 3)
        space.human(script)
        subprocess.run(["bash", "-c", script], cwd=copy, capture_output=True, check=True)
    before = whole(space)
    assert space.do("undo", turns)["left"] == []
    assert portable(space.path) == portable(copy)
    assert space.do("redo")["left"] == []
    assert whole(space) == before
    if commands.random.random() < 0.3:
        for _ in range(turns):
            space.do("undo")
        assert portable(space.path) == portable(copy)


def check_on_top(space, commands, turns):
    def users():
        seen = view(space.path)
        return seen["head"], re.findall(".*mine.*", seen["refs"]), space.human("git rev-parse HEAD || :")

    start = users()
    space.human(commands.some(ON_TOP, 2))
    before, theirs = whole(space), users()
    if theirs == start or space.do("undo", turns, "--force", "--preview")["refusal"]:
        return  # Git refused the user, or their merge is unfinished
    space.do("undo", turns, "--force")
    assert users() == theirs
    space.do("redo")
    assert whole(space) == before


@pytest.mark.parametrize("seed", range(int(os.environ.get("TMFS_GIT_SEEDS", "4"))))
def test_real_git_agrees_after_each_undo_and_redo(spaces, tmp_path, monkeypatch, seed):
    if seed % 2:
        repositories.use_newest(monkeypatch)
        monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):  # so that the copy's commits have the same ids
        monkeypatch.setenv(name, "2030-01-01T00:00:00Z")
    space, commands = spaces({"f1": "1\n", "f2": "2\n"}), Commands(seed)
    space.human(START)
    for round in range(ROUNDS):
        print("round", round)
        space.human(commands.some(OPERATIONS, 3))
        subprocess.run(["cp", "-a", space.path, copy := tmp_path / f"copy{round}"], check=True)
        turns = commands.random.randint(1, 2)
        for _ in range(turns):
            print("turn")
            space.agent(commands.some(OPERATIONS, 3), commands.some(OPERATIONS, 2))
        print("afterwards")
        if commands.random.random() < 0.75:
            check_beside(space, commands, copy, turns)
        else:
            check_on_top(space, commands, turns)
    space.human("git fsck --no-reflogs --connectivity-only")
