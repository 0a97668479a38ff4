"""History as a Git bundle: a commit for each checkpoint, and a record of what Git cannot say."""

import os
import shutil
import subprocess
import tempfile
from typing import Annotated

import msgspec
import pygit2

from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import NOWHERE, Checkpoint
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.turns import Call, Turn
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, Kind
from tmfs.store.git import GitEngine
from tmfs.workspace.workspace import Workspace

_RECORD = b"timeline.msgpack"


class _Timeline(msgspec.Struct):
    format: Annotated[int, msgspec.Meta(ge=1, le=1)]
    # Parents first. Their trees are those of the Git engine.
    checkpoints: list[Checkpoint]
    turns: list[Turn]
    calls: list[Call]


def _git(directory: str, *arguments: str) -> None:
    if shutil.which("git") is None:
        raise TmfsError("GIT_NOT_FOUND", "Bundles need the `git` program.", "Install Git, and try again.")
    environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "--git-dir", directory, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise _unusable(f"Git said: {done.stderr.strip()[:500]}")


def _unusable(why: str) -> TmfsError:
    return TmfsError(
        "BAD_BUNDLE", f"The bundle is not usable. {why}", "Make it again with `tmfs export ID FILE.bundle`."
    )


def write(ledger: Ledger, engine: Engine, checkpoints: dict[Checkpoint, frozenset[bytes]], path: str) -> None:
    """Write a bundle of the checkpoints, each of which comes with the paths to leave out of it."""
    # The work is done beside the result, since an encrypted state directory must hold nothing readable.
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as directory:
        git = GitEngine(directory)
        git.prepare()
        copier = trees.Copier(engine, git)
        written: dict[int | None, Checkpoint] = {}
        for checkpoint in sorted(checkpoints):
            tree = copier.tree_without(checkpoint.tree, checkpoints[checkpoint])
            parent = written.get(checkpoint.parent)
            message = f"{checkpoint.name} {checkpoint.label or checkpoint.kind}"
            commit = git.commit(tree, parent.git_commit if parent else None, message, checkpoint.time)
            written[checkpoint.id] = checkpoint._replace(tree=tree, git_commit=commit)
        turns = list(filter(None, map(ledger.turns.turn, {checkpoint.turn for checkpoint in checkpoints})))
        calls = [call for turn in turns for call in ledger.turns.calls_of(turn.id)]
        record = git.put(msgspec.msgpack.encode(_Timeline(1, list(written.values()), turns, calls)))
        holder = git.put_listing({_RECORD: Entry(Kind.FILE, 0o644, record)})
        commit = git.commit(holder, None, "The timeline", 0)
        git.settle()
        git.publish("timeline", holder, commit)
        for checkpoint in written.values():
            git.publish(f"checkpoints/{checkpoint.name}", checkpoint.tree, checkpoint.git_commit)
        # So that `git clone` of the bundle gives the newest files.
        _git(directory, "update-ref", "HEAD", (max(written.values()).git_commit or b"").hex())
        _git(directory, "bundle", "create", "--quiet", path, "--all")


def read(workspace: Workspace, path: str, prefix: str, scratch: str) -> list[Checkpoint]:
    """Add a bundle's checkpoints to the project, all or none. Call under the project's lock."""
    workspace.ledger.checkpoints.check_new_branch(prefix)
    with tempfile.TemporaryDirectory(dir=scratch) as directory:
        git = GitEngine(directory)
        git.prepare()
        _git(directory, "fetch", "--quiet", "--no-tags", "--", path, f"{git.ref_prefix}/*:{git.ref_prefix}/*")
        try:
            timeline = _read_timeline(directory, git.ref_prefix)
            for checkpoint in timeline.checkpoints:
                _ = checkpoint.repositories, checkpoint.incomplete
            for branch in {checkpoint.branch for checkpoint in timeline.checkpoints}:
                workspace.ledger.checkpoints.check_new_branch(f"{prefix}/{branch}")
            copier = trees.Copier(git, workspace.engine)
            copies = [c._replace(tree=copier.tree(c.tree)) for c in sorted(timeline.checkpoints)]
        except (KeyError, ValueError, msgspec.DecodeError) as error:
            raise _unusable(f"It has no timeline that this tmfs can read ({error}).") from None
    with workspace.ledger.transaction():
        return _add(workspace, msgspec.structs.replace(timeline, checkpoints=copies), prefix)


def _read_timeline(directory: str, ref_prefix: str) -> _Timeline:
    repository = pygit2.Repository(directory)
    try:
        commit = repository.references[f"{ref_prefix}/timeline"].peel(pygit2.Commit)
        return msgspec.msgpack.decode(commit.tree[_RECORD.decode()].read_raw(), type=_Timeline)
    finally:
        repository.free()  # or its pack stays open until the next garbage collection


def _add(workspace: Workspace, timeline: _Timeline, prefix: str) -> list[Checkpoint]:
    ledger, first = workspace.ledger, workspace.ledger.checkpoints.next_id()
    ids: dict[int | None, int] = {old.id: id for id, old in enumerate(timeline.checkpoints, first)}
    turns: dict[int | None, int] = {}
    calls: dict[int | None, int] = {}
    for turn in sorted(timeline.turns):
        copy = turn._replace(
            workspace=NOWHERE,
            session=f"{prefix}/{turn.session}",
            timeline=f"{prefix}/{turn.timeline}",
            parent=turns.get(turn.parent),
            opening=ids.get(turn.opening, first),
            closing=ids.get(turn.closing),
        )
        turns[turn.id] = ledger.turns.add(copy).id
    for call in sorted(call for call in timeline.calls if call.turn in turns):
        calls[call.id] = ledger.turns.add_call(
            call._replace(turn=turns[call.turn], stamp=os.urandom(12).hex())
        ).id
    added: dict[int | None, Checkpoint] = {}
    for old in timeline.checkpoints:
        parent = added.get(old.parent)
        added[old.id] = old._replace(
            id=ids[old.id],
            workspace=NOWHERE,
            branch=f"{prefix}/{old.branch}",
            parent=parent.id if parent else None,
            merged=ids[old.merged] if old.merged in added else None,
            git_commit=workspace.engine.commit(
                old.tree, parent.git_commit if parent else None, "imported", old.time
            ),
            captured=0,
            label=old.label and f"{prefix}/{old.label}",
            turn=turns.get(old.turn),
            call=calls.get(old.call),
        )
    workspace.engine.flush()
    for checkpoint in added.values():
        workspace.add_checkpoint(checkpoint)
    return list(added.values())
