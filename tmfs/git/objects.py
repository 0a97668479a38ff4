"""Checking for a repository's objects, and copying kept files back into a Git directory."""

import os
import stat
from collections.abc import Iterable, Mapping

from tmfs.git import vault
from tmfs.git.program import Git, GitFailed
from tmfs.git.vault import Vault
from tmfs.system import files

_DRAFT = "tmfs-draft"


def are_whole(git: Git, ids: Iterable[bytes]) -> bool:
    """Whether the repository has those objects, and all that they lead to."""
    lines = b"".join(id + b"\n" for id in ids)
    # A partial clone lacks what its remote has promised, and that is no loss.
    words = ("rev-list", "--objects", "--quiet", "--exclude-promisor-objects", "--stdin", "--not", "--all")
    try:
        git.read(*words, input=lines)
    except GitFailed:
        return False
    return b" missing\n" not in git.read("cat-file", "--batch-check", input=lines)


def write_file(source: Vault, value: bytes, path: str) -> None:
    """Write a kept file under a name that is free."""
    kept = vault.decode(value)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if stat.S_ISLNK(kept.mode):
        os.symlink(source.read(value), path)
        return
    with files.opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
        files.write_chunks(descriptor, source.chunks(kept))
        os.fchmod(descriptor, stat.S_IMODE(kept.mode))
        os.fsync(descriptor)


def replace_file(source: Vault, value: bytes, directory: str, name: bytes) -> None:
    """Put a kept file in a Git directory in one step."""
    draft, path = f"{directory}/{_DRAFT}", f"{directory}/{os.fsdecode(name)}"
    remove_draft(directory)
    write_file(source, value, draft)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    os.replace(draft, path)


def remove_draft(directory: str) -> None:
    if os.path.lexists(draft := f"{directory}/{_DRAFT}"):
        os.unlink(draft)


def bring_back(source: Vault, directory: str, objects: Mapping[bytes, bytes]) -> None:
    # A pack counts once its index is there, so that goes last.
    for name in sorted(objects, key=lambda name: name.endswith(b".idx")):
        if not os.path.lexists(f"{directory}/{os.fsdecode(name)}"):
            replace_file(source, objects[name], directory, name)
    files.sync({os.path.dirname(f"{directory}/{os.fsdecode(name)}") for name in objects})
