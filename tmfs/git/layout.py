"""What the names inside a Git directory mean. See Git's `gitrepository-layout`."""

import os
import re
from collections.abc import Iterator

from tmfs.paths import join, split
from tmfs.system import files

HEAD = b"HEAD"
INDEX = b"index"
STASH = b"refs/stash"
BRANCHES = b"refs/heads/"
REMOTES = b"refs/remotes/"
CONFIGS = (b"config", b"config.worktree")
# The refs that each linked worktree has for itself. They belong to a bisect or a rebase, or the user.
WORKTREE_REFS = (b"refs/bisect/", b"refs/rewritten/", b"refs/worktree/")
# Directories that hold other Git directories: those of submodules and of linked worktrees.
NESTS = (b"modules", b"worktrees")

# The name that shows each operation to be unfinished. A rebase picks and merges as it goes, so it is first.
OPERATIONS = {
    b"rebase-apply/applying": "am",
    b"rebase-apply/next": "rebase",
    b"rebase-merge/head-name": "rebase",
    b"MERGE_HEAD": "merge",
    b"CHERRY_PICK_HEAD": "cherry-pick",
    b"REVERT_HEAD": "revert",
    b"sequencer/todo": "cherry-pick",
    b"BISECT_START": "bisect",
}

_OF_OPERATION = re.compile(
    rb"(rebase-merge|rebase-apply|sequencer|refs/bisect|refs/rewritten)/.*"
    rb"|MERGE_[A-Z]+|BISECT_[A-Z_]+|(CHERRY_PICK|REVERT|REBASE)_HEAD|AUTO_MERGE|SQUASH_MSG",
    re.DOTALL,
)
_SETTING = re.compile(
    rb"config(\.worktree)?|hooks(/.*)?|info/(exclude|attributes|sparse-checkout|grafts)"
    rb"|objects/info/alternates|gitdir|commondir|locked",
    re.DOTALL,
)
_OBJECT = re.compile(
    rb"objects/[0-9a-f]{2}/[0-9a-f]{38,62}|objects/pack/(pack|loose)-\w+\.(pack|idx|promisor|mtimes|rev|bitmap)"
    rb"|lfs/objects/../../[0-9a-f]{64}"
)
_PASSING = re.compile(
    rb".*\.lock|packed-refs\.new|gc\.pid|tmfs-.*|hooks/.*\.sample|lfs/tmp/.*|objects/(.*/)?(tmp_|\.tmp-|incoming-).*",
    re.DOTALL,
)
_OF_REFS = re.compile(rb"(refs|reftable|logs/refs/stash)(/.*)?|packed-refs|(.*_)?HEAD|AUTO_MERGE", re.DOTALL)


def is_of_operation(name: bytes) -> bool:
    """Whether a file or ref is part of an unfinished merge, rebase or the like."""
    return _OF_OPERATION.fullmatch(name) is not None


def is_setting(name: bytes) -> bool:
    """Whether a file is taken back as a file. The rest are Git's way of storing refs, objects and logs."""
    return _SETTING.fullmatch(name) is not None or (is_of_operation(name) and not name.startswith(b"refs/"))


def is_object(name: bytes) -> bool:
    """Whether a file is named for its content, and so never changes."""
    return _OBJECT.fullmatch(name) is not None


def is_passing(name: bytes) -> bool:
    """Whether a file is a lock, a draft or a template. Bringing one back would do no good, or block Git."""
    return _PASSING.fullmatch(name) is not None


def holds_refs(name: bytes) -> bool:
    return _OF_REFS.fullmatch(name) is not None


def top_of(path: bytes) -> bytes:
    """The outermost `.git` on a path that has one."""
    names = path.split(b"/")
    return b"/".join(names[: names.index(b".git") + 1])


def is_outside(directory: bytes) -> bool:
    """A Git directory outside the workspace goes by its absolute path."""
    return directory.startswith(b"/")


def common_of(directory: bytes) -> bytes:
    """The Git directory that has the branches and objects, which linked worktrees share."""
    above, name = split(split(directory)[0])
    is_linked = name == b"worktrees" and split(directory)[1] != b".git"
    return above if is_linked and not is_outside(directory) else directory


def inner_directories(root: int, directory: bytes) -> Iterator[bytes]:
    """The Git directories of a repository's submodules and linked worktrees, and theirs."""
    pending = [join(directory, nest) for nest in NESTS]
    while pending:
        for path in _subdirectories(root, pending.pop()):
            if files.lstat_or_none(join(path, HEAD), root):
                yield path
                pending += [join(path, nest) for nest in NESTS]
            else:  # a submodule's name may have slashes
                pending.append(path)


def _subdirectories(root: int, path: bytes) -> list[bytes]:
    return [join(path, name) for name, is_directory in listing(root, path).items() if is_directory]


def listing(root: int, path: bytes) -> dict[bytes, bool]:
    """As `files.list_directory`, but empty if there is no such directory."""
    try:
        return files.list_directory(root, path)
    except OSError as error:
        if error.errno in files.MISSING:
            return {}
        raise


def read_file(path: str) -> bytes:
    """One of Git's small files. As in Git, one that is missing is as good as empty."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as file:
        return file.read()


def git_directory_of(top: str) -> str:
    """Where the `.git` of a working tree leads. It may be a file that names a directory elsewhere."""
    target = read_file(f"{top}/.git").removeprefix(b"gitdir: ").rstrip(b"\r\n") or b".git"
    return os.path.realpath(os.path.join(top, os.fsdecode(target)))


def common_directory_of(directory: str) -> str:
    return os.path.realpath(os.path.join(directory, os.fsdecode(read_file(f"{directory}/commondir").strip())))


def is_any_object(path: bytes) -> bool:
    """As `is_object`, for a path that may lead through the Git directory of a submodule."""
    return b"objects/" in path and is_object(path[path.rindex(b"objects/") :])
