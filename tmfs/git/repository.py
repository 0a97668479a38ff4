"""Reading the user's Git repositories. Nothing here writes to one, or runs its filters or hooks."""

import functools
import os
from contextlib import suppress
from pathlib import Path

import pygit2
from pygit2.enums import RepositoryOpenFlag
from pygit2.enums import RepositoryState as Git

from tmfs.git.ignore_rules import Rules
from tmfs.ledger.checkpoints import RepositoryState

# What libgit2 raises for a repository that is damaged, half made, or of a format that it cannot read.
UNREADABLE = (pygit2.GitError, OSError, KeyError, ValueError)

_OPERATIONS = {
    Git.MERGE: "merge",
    Git.REVERT: "revert",
    Git.REVERT_SEQUENCE: "revert",
    Git.CHERRYPICK: "cherry-pick",
    Git.CHERRYPICK_SEQUENCE: "cherry-pick",
    Git.REBASE: "rebase",
    Git.REBASE_INTERACTIVE: "rebase",
    Git.REBASE_MERGE: "rebase",
    Git.APPLY_MAILBOX: "am",
    Git.APPLY_MAILBOX_OR_REBASE: "rebase",
}

# The ownership check guards against running another user's hooks, and tmfs runs none.
pygit2.option(pygit2.enums.Option.SET_OWNER_VALIDATION, 0)


def _read(path: Path) -> bytes:
    return path.read_bytes() if os.path.isfile(path) and os.access(path, os.R_OK) else b""


class Repository:
    """Short-lived: libgit2 maps pack files, and a mapping must not outlast the mount that it is on."""

    def __init__(self, top: str, below: bytes = b"") -> None:
        self.top = top
        # From the top of the repository down to the directory that paths are relative to.
        self.prefix = below + b"/" if below else b""

    def __del__(self) -> None:
        if "git" in vars(self):  # pygit2's object is part of a cycle, so it would stay until a collection
            self.git.free()

    @classmethod
    def enclosing(cls, directory: str) -> "Repository | None":
        """The repository that a workspace is the top or a part of, unless that repository ignores it."""
        path = Path(directory)
        top = next((above for above in (path, *path.parents) if os.path.lexists(above / ".git")), None)
        if top is None:
            return None
        repository = cls(str(top), b"/".join(map(os.fsencode, path.relative_to(top).parts)))
        return repository if top == path or repository.rules() is not None else None

    @functools.cached_property
    def git(self) -> pygit2.Repository:
        return pygit2.Repository(self.top, RepositoryOpenFlag.NO_SEARCH)

    @functools.cached_property
    def _head_tree(self) -> pygit2.Tree | None:
        return None if self.git.head_is_unborn else self.git.head.peel(pygit2.Tree)

    def common_directory(self) -> Path:
        """Where the objects and refs are, which a linked worktree shares with others."""
        own = Path(self.git.path)
        return (own / os.fsdecode(_read(own / "commondir").strip())).resolve()

    def state(self) -> RepositoryState | None:
        try:
            target = self.git.references["HEAD"].raw_target
            branch = target.decode(errors="replace") if isinstance(target, bytes) else None
            head = None if self.git.head_is_unborn else str(self.git.head.target)
            operation = _OPERATIONS.get(self.git.state())
        except UNREADABLE:
            return None
        return RepositoryState(head, branch and branch.removeprefix("refs/heads/"), operation)

    def rules(self) -> Rules | None:
        """The rules that come from outside the directory itself. None if they ignore it altogether."""
        rules = Rules()
        with suppress(*UNREADABLE):
            default = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/ignore"
            config = self.git.config
            user = config["core.excludesFile"] if "core.excludesFile" in config else default  # noqa: SIM401
            rules = rules.adding(_read(Path(self.top, os.path.expanduser(user or default))))
            rules = rules.adding(_read(self.common_directory() / "info/exclude"))
        directory = Path(self.top)
        for name in self.prefix.split(b"/")[:-1]:
            rules = rules.adding(_read(directory / ".gitignore"))
            if rules.ignore(name, True):
                return None
            rules, directory = rules.inside(name), directory / os.fsdecode(name)
        return rules

    def tracks(self, path: bytes) -> bool | None:
        """Whether HEAD has `path`. None if that cannot be read."""
        try:
            return self._head_tree is not None and os.fsdecode(self.prefix + path) in self._head_tree
        except UNREADABLE:
            return None

    def staged_object(self, path: bytes) -> str | None:
        """The id of the version of `path` in the index, if that is not HEAD's."""
        name = os.fsdecode(self.prefix + path)
        try:
            staged = self.git.index[name].id
            tree = self._head_tree
            return None if tree is not None and name in tree and tree[name].id == staged else str(staged)
        except UNREADABLE:
            return None
