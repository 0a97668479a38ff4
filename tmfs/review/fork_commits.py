"""Putting a fork's commits on the current branch. It changes HEAD and the index, and no file of the workspace."""

import os

from tmfs.errors import TmfsError
from tmfs.git.as_user import Refused, UserGit


class ForkCommits:
    """The commits from `began` to `tip` that the branch lacks. Making this checks that they apply."""

    def __init__(self, git: UserGit, tip: str, began: str | None) -> None:
        self._git, self._tip = git, tip
        self._head = head = git.resolve("HEAD")
        git.check_ready()
        span = (b"%s...%s" % (head, tip.encode()), "--right-only", "--cherry-pick") if head else (tip,)
        # The first commit of a fork of a subdirectory is tmfs's own, and has no parent.
        limits = [*([f"^{began}"] if began else []), *(["--min-parents=1"] if git.prefix else [])]
        self._commits = git.run(
            "rev-list", "--reverse", "--topo-order", "--no-merges", *span, *limits, "--"
        ).split()
        common = head and git.run("merge-base", head, tip, may_deny=True).strip()
        self._goes_forward = not git.prefix and common == head
        try:
            self._check()
        except Refused as refusal:
            cause = f"The fork's commits do not apply to this branch and its index. Nothing was changed.\n{refusal.output}"
            hint = "Commit or unstage what is in the way, or leave out --commits to adopt only the files."
            raise TmfsError("COMMITS_CONFLICT", cause, hint) from None

    def _check(self) -> None:
        with self._git.spare_index() as index:
            for commit in () if self._goes_forward else self._commits:
                self._apply(commit, index)
            tree = (
                self._tip.encode() if self._goes_forward else self._git.run("write-tree", index=index).strip()
            )
        self._move_index(self._head, tree, "--dry-run")

    def _apply(self, commit: bytes, index: str) -> None:
        git = self._git
        if patch := git.run(
            "diff-tree", "-p", "--binary", "--full-index", "--root", "--no-commit-id", commit
        ):
            below = [b"--directory=" + git.prefix] if git.prefix else []
            git.run("apply", "--cached", "--3way", "--whitespace=nowarn", *below, input=patch, index=index)

    def _move_index(self, old: bytes | None, new: bytes, *flags: str) -> None:
        """As in a switch of branches, what the user has staged is carried over."""
        start = old or self._git.run("hash-object", "-t", "tree", "--stdin").strip()
        self._git.run("read-tree", "-i", "-m", *flags, start, new)

    def put_on_branch(self) -> list[str]:
        """Returns each new commit's short id and subject."""
        git = self._git
        if self._commits and self._goes_forward:
            git.run("update-ref", "-m", "tmfs adopt: fast-forward", "HEAD", self._tip, self._head or "")
            self._move_index(self._head, self._tip.encode())
        for commit in () if self._goes_forward else self._commits:
            old = git.resolve("HEAD")
            with git.spare_index() as index:
                self._apply(commit, index)
                if git.differs_from_head(index):
                    # These are the hooks that `git cherry-pick` runs.
                    git.run("commit", "-q", "--no-verify", "-C", commit, index=index)
                    self._move_index(old, b"HEAD")
        since = [b"^" + self._head] if self._head else []
        listed = git.run("log", "--reverse", "--no-show-signature", "--format=%h %s", "HEAD", *since, "--")
        return os.fsdecode(listed).split("\n")[:-1]
