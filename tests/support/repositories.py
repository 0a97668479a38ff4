"""Real Git's own view of a repository, and the newest Git beside the system's."""

import os
import subprocess

from support import CHECKOUT

NEWEST = CHECKOUT / ".tools/git/bin"

_VIEWS = {
    "head": "git symbolic-ref -q HEAD || git rev-parse HEAD",
    "refs": "git for-each-ref --format='%(refname) %(objectname) %(symref)'",
    "index": "git ls-files --stage -v",
    "status": "git status --long --untracked-files=all",
    "stash": "git stash list --format='%H %gs %gn' ",
    "worktrees": "git worktree list --porcelain",
    "config": "git config --local --list | sort",
    "hooks": "cd $(git rev-parse --git-path hooks) && ls -l --time-style=+ | grep -v 'sample$\\|^total' || :",
    "leftovers": "find $(git rev-parse --git-common-dir) -name '*.lock' -o -name 'tmfs-*'",
}


def use_newest(monkeypatch):
    """For the test's own commands, and for the tmfs processes that it starts afterwards."""
    assert (NEWEST / "git").exists(), "scripts/test installs the newest Git"
    monkeypatch.setenv("PATH", f"{NEWEST}:{os.environ['PATH']}")


def view(root):
    """All that a user of the repository could notice."""
    script = "; printf '\\0'; ".join(f"({command})" for command in _VIEWS.values())
    environment = os.environ | {"GIT_OPTIONAL_LOCKS": "0"}
    done = subprocess.run(["bash", "-ec", script], cwd=root, env=environment, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return dict(zip(_VIEWS, os.fsdecode(done.stdout).split("\0"), strict=True))


def whole(space):
    """The files and the repository."""
    return space.exact(), view(space.path)
