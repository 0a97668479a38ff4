"""A fork's private Git repositories. They borrow their parents' objects, and write only their own."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pygit2

from tmfs.errors import TmfsError
from tmfs.git import layout, lending, reading
from tmfs.git.program import Git, GitFailed, fields
from tmfs.git.repository import Repository
from tmfs.ledger.checkpoints import RepositoryState
from tmfs.paths import printable
from tmfs.state import MAIN

# These would tie the copy to the original's working directory, index or refs.
_OWN_SETTINGS = (
    "core.worktree",
    "core.bare",
    "core.fsmonitor",
    "core.splitIndex",
    "index.sparse",
    "extensions.worktreeConfig",
    "extensions.refStorage",
)
_SHARED_REFS = (layout.BRANCHES, b"refs/tags/", layout.REMOTES)
_LONG_AGO = {"GIT_AUTHOR_DATE": "@0 +0000", "GIT_COMMITTER_DATE": "@0 +0000"}


def create(
    source: Repository | None,
    state: RepositoryState,
    upper: str,
    path: bytes,
    index: int,
    lenders: list[Path],
) -> str | None:
    """Make a fork's copy of `source` at `path` in its upper directory. Returns why it starts empty, if it does.

    Once mounted, it finds the objects of `lenders` under `.tm/objects/INDEX`.
    """
    top, problem = Path(upper, os.fsdecode(path)), None
    top.mkdir(parents=True, exist_ok=True)
    pygit2.init_repository(top, initial_head=state.branch or MAIN)
    lending.write_alternates(top, lenders)  # until it is mounted
    try:
        if source is None:
            problem = "the project's repository is gone"
        else:
            _copy(source, top, state)
    except GitFailed as failure:
        problem = failure.problem
    lending.write_alternates(
        top, [Path(os.path.relpath(f"{upper}/.tm/objects/{index}", top / ".git/objects"))]
    )
    return problem


def _copy(source: Repository, top: Path, state: RepositoryState) -> None:
    common, own, git = source.common_directory(), top / ".git", Git(f"{top}/.git")
    references = {} if source.prefix else reading.references(source.git)
    for name in ("config", "shallow", "info/exclude", "info/attributes"):
        with suppress(FileNotFoundError):
            shutil.copyfile(common / name, own / name)
    is_sparse = _configure(source, own)
    if source.prefix:
        with open(own / "info/exclude", "ab") as exclude:
            exclude.writelines(_outer_rules(source))
    else:
        with suppress(FileNotFoundError):
            samples = shutil.ignore_patterns("*.sample")
            shutil.copytree(
                common / "hooks", own / "hooks", symlinks=True, ignore=samples, dirs_exist_ok=True
            )
    commit = state.head.encode() if state.head else None
    if commit and source.prefix:
        commit = _subtree_commit(git, commit, source)
    shared = {
        name: id for name, id in references.items() if name.startswith(_SHARED_REFS) and reading.is_id(id)
    }
    branch = layout.BRANCHES + (state.branch or "").encode()
    shared.pop(branch, None)
    if commit:
        git.write("read-tree", "--no-sparse-checkout", commit, variables={"GIT_INDEX_VERSION": "2"})
        if state.branch:
            shared[branch] = commit
        else:
            (own / "HEAD").write_bytes(commit + b"\n")
    (own / "packed-refs").write_bytes(b"".join(b"%s %s\n" % (id, name) for name, id in shared.items()))
    if commit and is_sparse:
        with tempfile.TemporaryDirectory(
            dir=own
        ) as empty:  # so that it marks the entries, and touches no file
            git.write("sparse-checkout", "reapply", variables={"GIT_WORK_TREE": empty})


def _configure(source: Repository, own: Path) -> bool:
    """Make the copied config the fork's own. Returns whether it is a sparse checkout."""
    config = pygit2.Config(os.fspath(own / "config"))
    for name in (*_OWN_SETTINGS, "core.sparseCheckout"):
        if name in config:
            del config[name]
    patterns = layout.read_file(f"{source.git.directory}/info/sparse-checkout")
    if not patterns or source.prefix:
        return False
    # These are often in the worktree's own config, which is not copied.
    listed = source.git.ask("config", "-z", "--type=bool", "--get-regexp", r"^core\.sparsecheckout(cone)?$")
    settings = dict(item.decode().split("\n") for item in fields(listed or b""))
    for key, value in settings.items():
        config[key] = value
    (own / "info/sparse-checkout").write_bytes(patterns)
    return settings.get("core.sparsecheckout") == "true"


def _subtree_commit(git: Git, commit: bytes, source: Repository) -> bytes | None:
    """A workspace that is part of a repository becomes the top of its own."""
    inner = source.prefix.rstrip(b"/")
    if not (entry := git.read("ls-tree", "-d", commit, "--", inner)):
        return None
    words = (
        "commit-tree",
        "--no-gpg-sign",
        "-m",
        f"{printable(inner)} at {commit.decode()}",
        entry.split()[2],
    )
    return git.write(*words, variables=_LONG_AGO).strip()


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


def keep_commits(
    source: Repository, target: Repository, began: RepositoryState | None, prefix: str
) -> list[str]:
    """Copy to `target` the commits made in a fork's repository, and return their new refs, under `prefix`."""
    try:
        given = _given(target)
        tips = _new_tips(source.git, given, began)
        if not tips:
            return []
        checked = source.git.read("cat-file", "--batch-check", input=b"".join(id + b"\n" for id in given))
        shared = [b"^" + line.split()[0] for line in checked.splitlines() if not line.endswith(b" missing")]
        wanted = b"".join(line + b"\n" for line in (*tips.values(), *shared))
        pack = source.git.read(
            "pack-objects", "-q", "--revs", "--stdout", "--missing=allow-promisor", input=wanted
        )
        target.git.write("unpack-objects", "-q", input=pack)
        # A fork's name may end as no part of a ref's name may.
        base = re.sub(r"\.(lock)?(?=/|\Z)|(?<=/)\.", r"_\1", prefix).encode()
        updates = b"".join(b"update %s/%s\0%s\0\0" % (base, name, id) for name, id in tips.items())
        target.git.write("update-ref", "-z", "--stdin", input=updates)
    except GitFailed as failure:
        raise TmfsError(
            "GIT_FAILED",
            f"The fork's commits could not be copied, so nothing was adopted. {failure.cause}",
            "Repair that repository, and adopt again.",
        ) from None
    return [os.fsdecode(b"%s/%s" % (base, name)) for name in tips]


def own_commits(fork: str, path: bytes, target: Repository, began: RepositoryState | None) -> dict[str, str]:
    """The branches that `keep_commits` would copy, each with the first line of its newest commit's message."""
    source = Repository(os.path.join(fork, os.fsdecode(path)))
    if not os.path.lexists(os.path.join(source.top, ".git")):
        return {}
    try:
        return {
            os.fsdecode(name): os.fsdecode(source.git.read("log", "-1", "--format=%s", id, "--").strip())
            for name, id in _new_tips(source.git, _given(target), began).items()
        }
    except GitFailed as failure:
        return {"HEAD": f"not known, because the repository cannot be read: {failure.problem}"}


def _given(target: Repository) -> set[bytes]:
    references = reading.references(target.git) if os.path.lexists(f"{target.top}/.git") else {}
    return set(filter(reading.is_id, references.values()))


def _new_tips(git: Git, given: set[bytes], began: RepositoryState | None) -> dict[bytes, bytes]:
    """The fork's branches, and its HEAD, where they are on commits that the fork did not start with."""
    given = given | {(began.head or "").encode()} if began else given
    tips = {
        name.removeprefix(layout.BRANCHES): id
        for name, id in reading.references(git).items()
        if name.startswith((layout.BRANCHES, layout.HEAD)) and reading.is_id(id) and id not in given
    }
    made_here = b"tmfs@localhost 0\n"
    return {
        name: id
        for name, id in tips.items()
        if git.read("log", "-1", "--format=%ae %at", id, "--") != made_here
    }
