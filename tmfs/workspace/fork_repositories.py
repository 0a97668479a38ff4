"""A fork's private Git repositories. They borrow their parents' objects, and write only their own."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pygit2

from tmfs.git.repository import UNREADABLE, Repository
from tmfs.ledger.checkpoints import Checkpoint, RepositoryState
from tmfs.ledger.workspaces import all_workspaces
from tmfs.paths import ancestors, printable
from tmfs.state import MAIN
from tmfs.store import trees
from tmfs.system import files
from tmfs.workspace.workspace import Workspace

if TYPE_CHECKING:
    from tmfs.workspace.forks import Fork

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


def create_all(parent: Workspace, base: Checkpoint, upper: str) -> list[str]:
    """One repository for each that the checkpoint recorded. Returns notes on any that could not be copied."""
    notes = []
    for index, (path, state) in enumerate(sorted(base.repositories.items())):
        top = Path(upper, os.fsdecode(path))
        top.mkdir(parents=True, exist_ok=True)
        pygit2.init_repository(top, initial_head=state.branch or MAIN)
        _write_alternates(top, _lenders(parent, base, path))  # until it is mounted
        try:
            if source := parent.capturer.repository(path):
                _copy(source, top, state)
        except UNREADABLE:
            where = f" in {printable(path)}" if path else ""
            notes.append(
                f"The commit that {base.name} was made on is gone, so the repository{where} starts empty."
            )
        _write_alternates(top, [Path(os.path.relpath(f"{upper}/.tm/objects/{index}", top / ".git/objects"))])
    for path in sorted({p for top in base.repositories for p in (top, *ancestors(top)) if p}, reverse=True):
        if entry := trees.lookup(parent.engine, base.tree, path):
            os.chmod(Path(upper, os.fsdecode(path)), entry.mode or 0o755)
    return notes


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


def _chain(workspace: Workspace, name: str) -> list[str]:
    """A fork and the forks above it, nearest first. They may have been dropped."""
    parents = {row.name: row.parent for row in all_workspaces(workspace.database)}
    chain = []
    while parent := parents.get(name):
        chain.append(name)
        name = parent
    return chain


def _objects_of(workspace: Workspace, fork: str, path: bytes) -> Path:
    return Path(workspace.project.state.upper(fork), os.fsdecode(path), ".git/objects")


def _lenders(parent: Workspace, base: Checkpoint, path: bytes) -> list[Path]:
    found = []
    with suppress(*UNREADABLE):
        if repository := parent.project.workspaces[MAIN].capturer.repository(path):
            found.append(objects := repository.common_directory() / "objects")
            further = (objects / "info/alternates").read_bytes().splitlines()
            found += [(objects / os.fsdecode(line)).resolve() for line in further if line]
    forks = [*_chain(parent, base.workspace), *_chain(parent, parent.name)]
    found += [_objects_of(parent, fork, path) for fork in forks]
    return [directory for directory in dict.fromkeys(found) if directory.is_dir()]


def _write_alternates(top: Path, lenders: list[Path]) -> None:
    lines = b"".join(os.fsencode(path) + b"\n" for path in lenders)
    (top / ".git/objects/info/alternates").write_bytes(lines)


def lenders_of(fork: Fork) -> dict[bytes, list[Path]]:
    base = fork.checkpoints.get(fork.record.read().base or 0)
    return {path: _lenders(fork.parent, base, path) for path in sorted(base.repositories)}


def borrow_directly(fork: Fork) -> None:
    """Keep the repositories of a dropped fork readable with no mount."""
    for path, lenders in lenders_of(fork).items():
        with suppress(OSError):  # the fork has deleted that one
            _write_alternates(Path(fork.upper, os.fsdecode(path)), lenders)


def keep_commits(workspace: Workspace, fork: str) -> list[str]:
    """Copy the commits made in a fork to the workspace's repositories. Returns the refs that hold them."""
    row = next((row for row in all_workspaces(workspace.database) if row.name == fork), None)
    head = workspace.checkpoints.head_of(fork)
    if row is None or row.base is None or head is None:
        return []
    references = []
    for path in head.repositories:
        with suppress(*UNREADABLE):
            state = workspace.project.state
            top = state.upper(fork) if row.dropped else state.fork_path(fork)
            source = Repository(os.path.join(top, os.fsdecode(path)))
            target = workspace.capturer.repository(path)
            began = workspace.checkpoints.get(row.base).repositories.get(path)
            if target is None or not (tips := _new_tips(source, target, began)):
                continue
            for lender in set(_chain(workspace, fork)) - set(_chain(workspace, workspace.name)):
                _copy_objects(_objects_of(workspace, lender, path), target.common_directory() / "objects")
            target = Repository(target.top)  # afresh, to see the new packs
            for name, id in tips.items():
                reference = f"{workspace.project.settings.ref_prefix}/forks/{fork}/{name}"
                target.git.references.create(reference, id, force=True)
                references.append(reference + (f" in {printable(path)}" if path else ""))
    return references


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
