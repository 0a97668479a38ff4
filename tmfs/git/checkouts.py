"""What a worktree had checked out at each point of its history, and how those commits differ."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tmfs.git import layout, reading
from tmfs.git.program import Git, fields
from tmfs.ledger.git_history import GitChange, Part, PartKind


class Checkout(NamedTuple):
    """The branch is None if HEAD is detached, and the commit is None before a branch's first."""

    branch: bytes | None
    commit: bytes | None


class Checkouts:
    """The history of one worktree's HEAD."""

    def __init__(
        self, git: Git, directory: bytes, history: Sequence[GitChange], now: Mapping[Part, bytes]
    ) -> None:
        self.head = Part(directory, PartKind.REF, layout.HEAD)
        self._git, self._common, self._now = git, layout.common_of(directory), now
        # The changes to HEAD and to the refs that it may be on.
        self.changes = [
            change
            for change in history
            if change.part == self.head
            or (change.part[:2] == (self._common, PartKind.REF) and change.part.name.startswith(b"refs/"))
        ]

    def ref(self, name: bytes) -> Part:
        return Part(self._common, PartKind.REF, name)

    def of(self, value_of: Callable[[Part], bytes | None]) -> Checkout:
        branch = reading.branch_of(head := value_of(self.head))
        commit = value_of(self.ref(branch)) if branch else head
        return Checkout(branch, commit if reading.is_id(commit) else None)

    def before(self, batch: int) -> Checkout:
        return self.of(self._values_before(batch).get)

    def _values_before(self, batch: int) -> dict[Part, bytes | None]:
        later = (change for change in reversed(self.changes) if change.batch >= batch)
        return {**self._now, **{change.part: change.before for change in later}}

    def has_new_commits(self, commit: bytes | None, tip: bytes | None, since: int) -> bool:
        """Whether `commit` leads to any commit of `tip` that no ref led to before the batch `since`."""
        if commit is None or tip is None:
            return False
        refs = (v for p, v in self._values_before(since).items() if p[:2] == (self._common, PartKind.REF))
        old = [value for value in refs if value and reading.is_id(value)]
        return commits(self._git, [tip], old) != commits(self._git, [tip], [*old, commit])

    def differences(
        self, one: bytes | None, other: bytes | None
    ) -> dict[bytes, tuple[bytes | None, bytes | None]] | None:
        """Each path that differs between two commits, with its blob in each. None if Git has let go of one."""
        if any(commit and self._git.ask("cat-file", "-e", commit) is None for commit in (one, other)):
            return None
        trees = [c or self._git.read("hash-object", "-t", "tree", "--stdin").strip() for c in (one, other)]
        listed = fields(
            self._git.read("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules", *trees)
        )
        found = {}
        for facts, path in zip(listed[::2], listed[1::2], strict=True):
            old, new = (id if id.strip(b"0") else None for id in facts.split()[2:4])
            found[path] = old, new
        return found


def commits(git: Git, tips: list[bytes], excluded: list[bytes]) -> set[bytes]:
    lines = [*tips, *(b"^" + id for id in excluded)]
    return set(git.read("rev-list", "--ignore-missing", "--stdin", input=b"\n".join(lines) + b"\n").split())


def is_blob(id: bytes, content: bytes) -> bool:
    """Whether a file holds that blob. Git may have changed its line endings, and no filter is run to find out more."""
    algorithm = "sha1" if len(id) == 40 else "sha256"
    return any(
        hashlib.new(algorithm, b"blob %d\0%s" % (len(data), data)).hexdigest().encode() == id
        for data in (content, content.replace(b"\r\n", b"\n"))
    )
