"""A fork's private Git repositories. They borrow their parents' objects, and write only their own."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pygit2

from tmfs.git.repository import UNREADABLE, Repository
from tmfs.ledger.checkpoints import RepositoryState
from tmfs.paths import printable
from tmfs.state import MAIN
from tmfs.system import files

# These would tie the copy to the original's working directory or index.
_OWN_SETTINGS = (
    "core.worktree",
    "core.bare",
    "core.sparseCheckout",
    "core.fsmonitor",
    "core.splitIndex",
    "extensions.worktreeConfig",
)
_SIGNATURE = pygit2.Signature("tmfs", "tmfs@localhost", 0, 0)


def create(
    source: Repository | None,
    state: RepositoryState,
    upper: str,
    path: bytes,
    index: int,
    lenders: list[Path],
) -> bool:
    """Make a fork's copy of `source` at `path` in its upper directory. False if it has to start empty.

    Once mounted, it finds the objects of `lenders` under `.tm/objects/INDEX`.
    """
    top, copied = Path(upper, os.fsdecode(path)), True
    top.mkdir(parents=True, exist_ok=True)
    pygit2.init_repository(top, initial_head=state.branch or MAIN)
    _write_alternates(top, lenders)  # until it is mounted
    try:
        if source:
            _copy(source, top, state)
    except UNREADABLE:
        copied = False
    _write_alternates(top, [Path(os.path.relpath(f"{upper}/.tm/objects/{index}", top / ".git/objects"))])
    return copied


def _copy(source: Repository, top: Path, state: RepositoryState) -> None:
    common, own = source.common_directory(), top / ".git"
    for name in ("config", "shallow", "info/exclude", "info/attributes"):
        with suppress(FileNotFoundError):
            shutil.copyfile(common / name, own / name)
    config = pygit2.Config(os.fspath(own / "config"))
    for name in _OWN_SETTINGS:
        if name in config:
            del config[name]
    repository = pygit2.Repository(top)
    commit = repository[state.head].peel(pygit2.Commit) if state.head else None
    if source.prefix:
        commit = commit and _subtree_commit(repository, commit, source)
        with open(own / "info/exclude", "ab") as exclude:
            exclude.writelines(_outer_rules(source))
    else:
        _copy_references(source, own)
        with suppress(FileNotFoundError):
            samples = shutil.ignore_patterns("*.sample")
            shutil.copytree(
                common / "hooks", own / "hooks", symlinks=True, ignore=samples, dirs_exist_ok=True
            )
    if commit is None:
        return
    if state.branch:
        repository.references.create(f"refs/heads/{state.branch}", commit.id, force=True)
    else:
        repository.set_head(commit.id)
    repository.index.read_tree(commit.tree)
    repository.index.write()


def _copy_references(source: Repository, own: Path) -> None:
    lines = [
        b"%s %s\n" % (str(reference.raw_target).encode(), reference.raw_name)
        for reference in source.git.references.iterator()
        if isinstance(reference.raw_target, pygit2.Oid)
        and reference.raw_name.startswith((b"refs/heads/", b"refs/tags/", b"refs/remotes/"))
    ]
    (own / "packed-refs").write_bytes(b"".join(lines))


def _subtree_commit(
    repository: pygit2.Repository, commit: pygit2.Commit, source: Repository
) -> pygit2.Commit | None:
    """A workspace that is part of a repository becomes the top of its own."""
    inner = os.fsdecode(source.prefix.rstrip(b"/"))
    if inner not in commit.tree:
        return None
    message = f"{printable(inner)} at {commit.id}\n"
    id = repository.create_commit(None, _SIGNATURE, _SIGNATURE, message, commit.tree[inner].id, [])
    return repository[id].peel(pygit2.Commit)


def _outer_rules(source: Repository) -> Iterator[bytes]:
    """The ignore rules of the directories above the workspace, as far as they reach into it."""
    names = source.prefix.split(b"/")[:-1]
    for depth in range(len(names)):
        file, below = (
            Path(source.top, *map(os.fsdecode, names[:depth]), ".gitignore"),
            b"/".join(names[depth:]),
        )
        for line in file.read_bytes().splitlines() if file.is_file() else ():
            sign, glob = line[:1] * line.startswith(b"!"), line.removeprefix(b"!")
            if b"/" not in glob.rstrip(b"/") or glob.startswith(b"**/"):
                yield b"\n" + line
            elif glob.lstrip(b"/").startswith(below + b"/"):
                yield b"\n" + sign + glob.lstrip(b"/")[len(below) :]


def _objects_of(upper: str, path: bytes) -> Path:
    return Path(upper, os.fsdecode(path), ".git/objects")


def lenders(original: Repository | None, uppers: list[str], path: bytes) -> list[Path]:
    """The object directories of the project's repository at `path`, and of its copies in some forks."""
    found = []
    with suppress(*UNREADABLE):
        if original:
            found.append(objects := original.common_directory() / "objects")
            further = (objects / "info/alternates").read_bytes().splitlines()
            found += [(objects / os.fsdecode(line)).resolve() for line in further if line]
    found += [_objects_of(upper, path) for upper in uppers]
    return [directory for directory in dict.fromkeys(found) if directory.is_dir()]


def _write_alternates(top: Path, lenders: list[Path]) -> None:
    lines = b"".join(os.fsencode(path) + b"\n" for path in lenders)
    (top / ".git/objects/info/alternates").write_bytes(lines)


def borrow_directly(upper: str, lenders: dict[bytes, list[Path]]) -> None:
    """Keep the repositories of a dropped fork readable with no mount."""
    for path, directories in lenders.items():
        with suppress(OSError):  # the fork has deleted that one
            _write_alternates(Path(upper, os.fsdecode(path)), directories)


def keep_commits(
    fork: str, path: bytes, target: Repository, began: RepositoryState | None, uppers: list[str], prefix: str
) -> list[str]:
    """Copy to `target` the commits made at `path` below the directory `fork`, and return their new refs.

    Their objects are in the upper directories `uppers`. The refs are named under `prefix`.
    """
    references = []
    with suppress(*UNREADABLE):
        if tips := _new_tips(Repository(os.path.join(fork, os.fsdecode(path))), target, began):
            for upper in uppers:
                _copy_objects(_objects_of(upper, path), target.common_directory() / "objects")
            target = Repository(target.top)  # afresh, to see the new packs
            for name, id in tips.items():
                target.git.references.create(f"{prefix}/{name}", id, force=True)
                references.append(f"{prefix}/{name}")
    return references


def own_commits(fork: str, path: bytes, target: Repository, began: RepositoryState | None) -> dict[str, str]:
    """The branches that `keep_commits` would copy, each with the first line of its newest commit's message."""
    top = os.path.join(fork, os.fsdecode(path))
    if not os.path.lexists(os.path.join(top, ".git")):
        return {}
    try:
        source = Repository(top)
        tips = _new_tips(source, target, began)
        return {
            name: source.git[id].peel(pygit2.Commit).message.partition("\n")[0] for name, id in tips.items()
        }
    except UNREADABLE as error:
        return {"HEAD": f"not known, because the repository cannot be read: {error}"}


def _new_tips(source: Repository, target: Repository, began: RepositoryState | None) -> dict[str, pygit2.Oid]:
    """The fork's branches, and its HEAD, where they are on commits that the fork did not start with."""
    git = source.git
    tips = {name: git.branches.local[name].peel(pygit2.Commit) for name in git.branches.local}
    if git.head_is_detached:
        tips["HEAD"] = git.head.peel(pygit2.Commit)
    given = {str(reference.raw_target) for reference in target.git.references.iterator()} | {
        began and began.head
    }
    return {
        name: tip.id for name, tip in tips.items() if str(tip.id) not in given and tip.author != _SIGNATURE
    }


def _copy_objects(source: Path, target: Path) -> None:
    # A pack counts once its index is there, so that goes last.
    for file in (*source.glob("[0-9a-f][0-9a-f]/*"), *source.glob("pack/*.pack"), *source.glob("pack/*.idx")):
        copy = target / file.relative_to(source)
        if not copy.exists() and not file.name.startswith("tmp_"):
            copy.parent.mkdir(0o777, exist_ok=True)
            partial = copy.with_name("tmp_" + copy.name)
            shutil.copy(file, partial)
            files.sync([os.fspath(partial)])
            partial.rename(copy)
