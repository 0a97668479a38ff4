"""Reading what a repository means, in whichever formats it stores that: refs, the stash, and the index."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from tmfs.git import layout
from tmfs.git.program import Git, fields

SYMBOLIC = b"ref: "
# What is staged for a path is one of these two, or a line of "MODE ID STAGE" for each of its entries.
REMOVED = b"removed"
INTENDED = b"intended"  # by `git add --intent-to-add`

_EMPTY_BLOBS = {hashlib.new(name, b"blob 0\0").hexdigest().encode() for name in ("sha1", "sha256")}
# In `ls-files -v`, S marks skip-worktree, and lower case marks assume-unchanged.
_FLAGGED = re.compile(rb"(?<![^\0])[Ssh] [^\0]*\0")


class Difference(NamedTuple):
    """One path, where the index is not as a commit has it."""

    committed: bytes
    staged: bytes


class Stashed(NamedTuple):
    """One entry of the stash, with all that its line in the reflog says."""

    commit: bytes
    name: bytes
    email: bytes
    date: bytes
    message: bytes


def uses_reftable(git: Git) -> bool:
    return os.path.isdir(f"{git.directory}/reftable")


def head(git: Git) -> bytes:
    """`ref: ` and a branch's full name, or a commit's id."""
    if not uses_reftable(git) and not os.path.islink(path := f"{git.directory}/HEAD"):
        return layout.read_file(path).strip()
    branch = git.ask("symbolic-ref", "-q", "--no-recurse", "HEAD")
    return SYMBOLIC + branch.strip() if branch else git.read("rev-parse", "--verify", "HEAD").strip()


def head_commit(git: Git) -> bytes | None:
    """None on a branch that has no commit yet."""
    return (git.ask("rev-parse", "-q", "--verify", "HEAD") or b"").strip() or None


def references(git: Git) -> dict[bytes, bytes]:
    """Every ref by its full name, and HEAD. The values are as for `head`."""
    # A reftable holds CHERRY_PICK_HEAD and the like, which are otherwise files.
    roots = ["--include-root-refs"] if uses_reftable(git) else []
    found = {}
    for line in git.read("for-each-ref", *roots, "--format=%(refname) %(objectname) %(symref)").splitlines():
        name, id, target = line.split(b" ")
        if name.startswith(b"refs/") or layout.is_of_operation(name):
            found[name] = SYMBOLIC + target if target else id
    return found | {layout.HEAD: head(git)}


def stash(git: Git) -> list[Stashed]:
    """Oldest first."""
    form = "--format=%H%x00%gn%x00%ge%x00%gD%x00%gs"
    listed = git.read("log", "--walk-reflogs", "--ignore-missing", "--date=raw", form, layout.STASH, "--")
    entries = decode_stash(listed.removesuffix(b"\n"))[::-1]
    return [entry._replace(date=entry.date.partition(b"{")[2][:-1]) for entry in entries]


def encode_stash(entries: list[Stashed]) -> bytes | None:
    return b"\n".join(map(b"\0".join, entries)) or None


def decode_stash(encoded: bytes | None) -> list[Stashed]:
    return [Stashed(*line.split(b"\0")) for line in encoded.split(b"\n")] if encoded else []


def differences(git: Git, commit: bytes | None, variables: Mapping[str, str] = {}) -> dict[bytes, Difference]:
    """How the index differs from a commit, or from nothing."""
    tree = commit or git.read("hash-object", "-t", "tree", "--stdin").strip()

    def compare(option: str) -> dict[bytes, list[bytes]]:
        words = (
            "diff-index",
            "--cached",
            "-z",
            "--no-renames",
            "--ignore-submodules=none",
            option,
            tree,
            "--",
        )
        parts = fields(git.read(*words, variables=variables))
        return {path: line[1:].split(b" ") for line, path in zip(parts[::2], parts[1::2], strict=True)}

    lines = compare("--ita-visible-in-index")
    found = {
        path: Difference(_entry(old_mode, old_id), _entry(mode, id))
        for path, (old_mode, mode, old_id, id, _) in lines.items()
    }
    if empty := [path for path, line in lines.items() if line[3] in _EMPTY_BLOBS]:
        real = compare("--ita-invisible-in-index")
        intended = [path for path in empty if path not in real or real[path][3] not in _EMPTY_BLOBS]
        found |= {path: found[path]._replace(staged=INTENDED) for path in intended}
    if any(line[4] == b"U" for line in lines.values()):
        stages: dict[bytes, list[bytes]] = {}
        for line in fields(git.read("ls-files", "--unmerged", "-z", variables=variables)):
            entry, _, path = line.partition(b"\t")
            stages.setdefault(path, []).append(entry)
        found |= {path: found[path]._replace(staged=b"\n".join(each)) for path, each in stages.items()}
    return found


def staged(git: Git, commit: bytes | None, variables: Mapping[str, str] = {}) -> dict[bytes, bytes]:
    return {path: difference.staged for path, difference in differences(git, commit, variables).items()}


def flags(git: Git, variables: Mapping[str, str] = {}) -> bytes:
    """The index entries that are marked skip-worktree or assume-unchanged, as `ls-files -v -z` lists them."""
    return b"".join(_FLAGGED.findall(git.read("ls-files", "-v", "-z", variables=variables)))


def _entry(mode: bytes, id: bytes) -> bytes:
    return b"%s %s 0" % (mode, id) if int(mode) else REMOVED


def is_unmerged(value: bytes | None) -> bool:
    return value is not None and value.endswith((b" 1", b" 2", b" 3"))


def staged_objects(value: bytes | None) -> list[bytes]:
    """The blobs that a staged value needs. A submodule's commit is in another repository."""
    entries = [line.split(b" ") for line in (value or b"").split(b"\n")]
    return [entry[1] for entry in entries if len(entry) == 3 and entry[0] != b"160000"]


def branch_of(value: bytes | None) -> bytes | None:
    """The ref that a symbolic ref names."""
    return value[len(SYMBOLIC) :] if value and value.startswith(SYMBOLIC) else None


def is_id(value: bytes | None) -> bool:
    return value is not None and not value.startswith(SYMBOLIC)
