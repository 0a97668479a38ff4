"""Working out what a prune or a drop would take away, in terms that a user can judge."""

import os
from collections.abc import Iterator

from tmfs.git import fork_repositories
from tmfs.ledger.adopts import parting_point
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.turns import Turn
from tmfs.ledger.workspaces import WorkspaceRow
from tmfs.paths import in_git_directory, join, printable
from tmfs.protocol.replies.losses import BranchTip, ForkWork, LostTurn, PruneLosses
from tmfs.state import MAIN
from tmfs.store import trees
from tmfs.store.entry import shallow
from tmfs.system import files
from tmfs.upkeep.pruning import Removal
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces

_LONGEST_PROMPT = 80


def of_prune(project: Project, workspaces: Workspaces, removal: Removal) -> PruneLosses:
    """Call under the project's lock, before the removal is carried out."""
    ledger, going = project.ledger, {checkpoint.id for checkpoint in removal.checkpoints}
    staying = [checkpoint for checkpoint in ledger.checkpoints.all() if checkpoint.id not in going]
    left_behind = _turns_left_behind(ledger, removal.checkpoints, staying)
    no_undo = [turn for turn in _turns_losing_undo(workspaces, removal, going) if turn not in left_behind]
    return {
        "turns": [_turn_json(turn) for turn in sorted(no_undo)],
        "turnsLeftBehind": [_turn_json(turn) for turn in left_behind],
        "keptFiles": sorted(set(map(os.fsdecode, _kept_files(project, workspaces, removal)))),
        "rescues": sum(checkpoint.kind is CheckpointKind.RESCUE for checkpoint in removal.checkpoints),
        "forks": [work for work in _dropped_forks(project, workspaces, going, staying) if holds_any(work)],
    }


def _turn_json(turn: Turn) -> LostTurn:
    prompt = turn.prompt.strip().partition("\n")[0][:_LONGEST_PROMPT]
    return {"session": turn.session, "turn": turn.number, "prompt": prompt}


def _turns_losing_undo(workspaces: Workspaces, removal: Removal, going: set[int]) -> Iterator[Turn]:
    for workspace in workspaces:
        ledger, horizon = workspace.ledger, removal.horizons.get(workspace.name, 0)
        already = ledger.turns.pruned()
        for conversation in ledger.turns.conversations():
            for turn in ledger.turns.undoable(conversation.timeline):
                if turn.id not in already and (
                    turn.opening in going or ledger.checkpoints.get(turn.opening).captured < horizon
                ):
                    yield turn


def _turns_left_behind(ledger: Ledger, going: list[Checkpoint], staying: list[Checkpoint]) -> list[Turn]:
    """The turns whose closing checkpoint goes, along with every checkpoint that was built on it."""
    built_on = {id for checkpoint in staying for id in (checkpoint.parent, checkpoint.merged)}
    for checkpoint in sorted(going, reverse=True):
        if checkpoint.id in built_on:
            built_on |= {checkpoint.parent, checkpoint.merged}
    ends = (c for c in going if c.kind is CheckpointKind.TURN_END and c.id not in built_on)
    return [turn for end in ends if (turn := ledger.turns.turn(end.turn))]


def _kept_files(project: Project, workspaces: Workspaces, removal: Removal) -> Iterator[bytes]:
    """The files that lose content in the quarantine, except those that checkpoints hold or tools can make again."""
    for workspace in workspaces:
        tree = workspace.ledger.record.read().tree
        for path in workspace.ledger.writes.quarantined_paths(removal.horizons.get(workspace.name, 0)):
            if not in_git_directory(path) and path not in project.preserved:
                entry = trees.lookup(project.engine, tree, path) if tree else None
                if entry is None or entry.is_left_out:
                    yield path


def _dropped_forks(
    project: Project, workspaces: Workspaces, going: set[int], staying: list[Checkpoint]
) -> Iterator[ForkWork]:
    """A dropped fork's own directory goes with its last checkpoint, unless a fork of it remains."""
    needed: set[str | None] = {checkpoint.workspace for checkpoint in staying}
    for row in reversed(project.ledger.workspaces.all()):
        last = project.ledger.checkpoints.find(row.cursor)
        if row.dropped is None or row.name in needed:
            needed |= {row.name, row.parent}
        if row.dropped is not None and row.name not in needed:
            yield of_fork(project, workspaces, row, last and last.tree)
        elif row.dropped is not None and last and last.id in going:
            changes = _unadopted(project, row, last.tree)
            yield {"branch": row.name, "changes": changes, "ignored": [], "commits": []}


def of_fork(project: Project, workspaces: Workspaces, row: WorkspaceRow, tree: bytes | None) -> ForkWork:
    """What only this fork holds. `tree` is its files, or None if its checkpoints have been pruned."""
    with files.opened(project.state.upper(row.name), files.DIRECTORY) as upper:
        ignored = sorted(map(os.fsdecode, _ignored_below(project, upper, b"", tree)))
    return {
        "branch": row.name,
        "changes": _unadopted(project, row, tree) if tree else [],
        "ignored": ignored,
        "commits": list(_own_commits(project, workspaces, row)),
    }


def holds_any(work: ForkWork) -> bool:
    return bool(work["changes"] or work["ignored"] or work["commits"])


def _unadopted(project: Project, row: WorkspaceRow, tree: bytes) -> list[str]:
    """The files that the fork has changed since it parted from its parent, and that differ there."""
    checkpoints, engine = project.ledger.checkpoints, project.engine
    parent = project.ledger.of(row.parent or MAIN)
    theirs, ours = parent.checkpoints.latest(), checkpoints.find(row.cursor)
    parted = (ours and parting_point(parent, ours)) or checkpoints.find(row.base)
    return [
        os.fsdecode(change.path)
        for change in trees.diff(engine, parted and parted.tree, tree)
        if change.is_of_file and not change.is_left_out
        if theirs is None or shallow(trees.lookup(engine, theirs.tree, change.path)) != change.after
    ]


def _ignored_below(project: Project, upper: int, directory: bytes, tree: bytes | None) -> Iterator[bytes]:
    """The topmost paths in a fork's upper directory whose content its checkpoints lack."""
    for name, is_directory in files.list_directory(upper, directory).items():
        path = join(directory, name)
        if in_git_directory(path) or path in project.preserved:
            continue
        entry = trees.lookup(project.engine, tree, path) if tree else None
        if tree is None or (entry and entry.is_left_out):
            yield path
        elif entry and is_directory:
            yield from _ignored_below(project, upper, path, tree)


def _own_commits(project: Project, workspaces: Workspaces, row: WorkspaceRow) -> Iterator[BranchTip]:
    ledger, state = project.ledger, project.state
    last, base = ledger.checkpoints.find(row.cursor), ledger.checkpoints.find(row.base)
    parent = workspaces.get(row.parent or MAIN) or workspaces.main
    top = state.upper(row.name) if row.dropped else state.fork_path(row.name)
    for path in last.repositories if last else ():
        # A repository that only the fork has is listed among the changes.
        if target := parent.capturer.repository(path):
            began = base.repositories.get(path) if base else None
            for name, summary in fork_repositories.own_commits(top, path, target, began).items():
                yield {"branch": name + (f" in {printable(path)}" if path else ""), "summary": summary}
