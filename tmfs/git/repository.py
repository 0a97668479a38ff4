"""Reading the user's Git repositories for a capture. Nothing here writes to one, or runs its filters or hooks.

libgit2 answers in microseconds, so it is asked first. It cannot open a reftable or SHA-256 repository,
and there the `git` program answers. If that fails too, the ledger records the repository as broken.
"""

import functools
import os
import stat
from pathlib import Path

import pygit2
from pygit2.enums import RepositoryOpenFlag

from tmfs.git import layout, reading
from tmfs.git.ignore_rules import Rules
from tmfs.git.program import Git, GitFailed, fields
from tmfs.ledger.checkpoints import RepositoryState
from tmfs.paths import split, within
from tmfs.system import files

# What libgit2 raises for a repository that is damaged, half made, or of a format that it cannot read.
UNREADABLE = (pygit2.GitError, OSError, KeyError, ValueError)

# The ownership check guards against running another user's hooks, and tmfs runs none.
pygit2.option(pygit2.enums.Option.SET_OWNER_VALIDATION, 0)


def _read(path: Path) -> bytes:
    """As in Git, an ignore file that cannot be read gives no rules."""
    return path.read_bytes() if os.path.isfile(path) and os.access(path, os.R_OK) else b""


class Repository:
    """Short-lived: libgit2 maps pack files, and a mapping must not outlast the mount that it is on."""

    def __init__(self, top: str, below: bytes = b"") -> None:
        self.top = top
        # From the top of the repository down to the directory that paths are relative to.
        self.prefix = below + b"/" if below else b""
        self._committed: dict[bytes, set[bytes]] = {}

    def __del__(self) -> None:
        if library := vars(self).get(
            "_library"
        ):  # it is part of a cycle, so it would stay until a collection
            library.free()

    @classmethod
    def enclosing(cls, directory: str) -> "Repository | None":
        """The repository that a workspace is the top or a part of, unless that repository ignores it."""
        path = Path(directory)
        # Git passes over a `.git` further up that is no repository.
        outer = (
            above
            for above in path.parents
            if os.path.isfile(above / ".git") or os.path.lexists(above / ".git/HEAD")
        )
        top = path if os.path.lexists(path / ".git") else next(outer, None)
        if top is None:
            return None
        repository = cls(str(top), b"/".join(map(os.fsencode, path.relative_to(top).parts)))
        return repository if top == path or repository.rules() is not None else None

    @functools.cached_property
    def git(self) -> Git:
        return Git(layout.git_directory_of(self.top))

    @functools.cached_property
    def _library(self) -> pygit2.Repository | None:
        try:
            return pygit2.Repository(self.top, RepositoryOpenFlag.NO_SEARCH)
        except UNREADABLE:
            return None

    def common_directory(self) -> Path:
        """Where the objects and refs are, which a linked worktree shares with others."""
        return Path(layout.common_directory_of(self.git.directory))

    def directory_outside(self, workspace: str, root: int) -> bytes | None:
        """Its Git directory, if that is not in the workspace that has this path and this descriptor."""
        status = files.lstat_or_none(b".git", root)
        if (status and stat.S_ISDIR(status.st_mode)) or within(self.git.directory, workspace):
            return None
        return os.fsencode(self.git.directory)

    @functools.cached_property
    def _head(self) -> tuple[bytes, bytes | None] | None:
        """HEAD's value and its commit. None if they cannot be read."""
        try:
            if (library := self._library) is not None:
                commit = None if library.head_is_unborn else str(library.head.target).encode()
                return reading.head(self.git), commit
            return reading.head(self.git), reading.head_commit(self.git)
        except (*UNREADABLE, GitFailed):
            return None

    def state(self) -> RepositoryState | None:
        if self._head is None:
            return None
        branch, commit = reading.branch_of(self._head[0]), self._head[1]
        name = branch.removeprefix(layout.BRANCHES).decode(errors="replace") if branch else None
        return RepositoryState(commit.decode() if commit else None, name, self._operation())

    def _operation(self) -> str | None:
        for marker, operation in layout.OPERATIONS.items():
            if operation != "bisect" and os.path.exists(f"{self.git.directory}/{marker.decode()}"):
                return operation
        for marker in (b"CHERRY_PICK_HEAD", b"REVERT_HEAD") if reading.uses_reftable(self.git) else ():
            if self.git.ask("rev-parse", "-q", "--verify", marker):
                return layout.OPERATIONS[marker]
        return None

    def rules(self) -> Rules | None:
        """The rules that come from outside the directory itself. None if they ignore it altogether."""
        default = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/ignore"
        rules = Rules().adding(_read(Path(self.top, os.path.expanduser(self._excludes_file() or default))))
        rules = rules.adding(_read(self.common_directory() / "info/exclude"))
        directory = Path(self.top)
        for name in self.prefix.split(b"/")[:-1]:
            rules = rules.adding(_read(directory / ".gitignore"))
            if rules.ignore(name, True):
                return None
            rules, directory = rules.inside(name), directory / os.fsdecode(name)
        return rules

    def _excludes_file(self) -> str | None:
        key = "core.excludesFile"
        if (library := self._library) is not None:
            return library.config[key] if key in library.config else None  # noqa: SIM401
        # If the repository's own config is what is broken, the user's still counts.
        for git in (self.git, Git("/")):
            try:
                return os.fsdecode((git.ask("config", "-z", "--get", key) or b"").removesuffix(b"\0"))
            except GitFailed:
                continue
        return None

    def tracks(self, path: bytes) -> bool | None:
        """Whether HEAD has `path`. None if that cannot be read."""
        if self._head is None:
            return None
        if (commit := self._head[1]) is None:
            return False
        path = self.prefix + path
        try:
            if (library := self._library) is not None:
                return os.fsdecode(path) in library[commit.decode()].peel(pygit2.Tree)
            if (directory := split(path)[0]) not in self._committed:
                listed = self.git.read(
                    "ls-tree", "-z", "--name-only", commit, "--", directory + b"/" if directory else "."
                )
                self._committed[directory] = set(fields(listed))
            return path in self._committed[directory]
        except (*UNREADABLE, GitFailed):
            return None
