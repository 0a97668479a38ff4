"""`checkpoint`, `list` and `diff`."""

import os
from typing import Any

from tmfs.agents import reflection
from tmfs.agents.authors import short_session, shorten
from tmfs.commands.context import Context
from tmfs.commands.render import changes
from tmfs.commands.render.contents import Contents
from tmfs.commands.render.text import BOLD, CYAN, DIM, RED, YELLOW, Part, Reply, Styled, clock, plural
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import LATEST, Checkpoint, CheckpointKind, id_of, name_of
from tmfs.ledger.text import redacted
from tmfs.ledger.turns import Outcome
from tmfs.state import MAIN
from tmfs.store import trees
from tmfs.upkeep import retention
from tmfs.workspace.workspace import Workspace

_LONGEST_LABEL = 200
_LONGEST_PROMPT = 60
_MOST_PATHS = 3


def checkpoint(context: Context, label: str | None = None) -> Reply:
    workspace = context.workspace
    label = redacted(label or "").strip() or None
    if label and len(label) > _LONGEST_LABEL:
        raise TmfsError("BAD_REQUEST", f"A label has at most {_LONGEST_LABEL} characters.", "Shorten it.")
    if label and (label == LATEST or id_of(label) is not None or workspace.ledger.checkpoints.head_of(label)):
        raise TmfsError(
            "BAD_REQUEST",
            f"The label {label!r} would be taken for an id or a branch.",
            "Choose another label.",
        )
    with context.project.exclusive():
        retention.make_room(context.project, context.workspaces)
        with workspace.synced():
            snapshot = workspace.capturer.capture()
            retention.check_complete(context.project, snapshot)
            taken = workspace.record_checkpoint(snapshot, CheckpointKind.MANUAL, label)
    reply = Reply(**checkpoint_json(workspace, taken))
    reply.line("Checkpoint ", Styled(CYAN, taken.name), f": {plural(taken.changed, 'file')} changed.")
    for path, why in taken.incomplete.items():
        reply.line(Styled(YELLOW, "  incomplete  "), path, f": {why}")
    return reply


def checkpoint_json(workspace: Workspace, checkpoint: Checkpoint) -> dict[str, Any]:
    turn, call = workspace.ledger.turns.turn(checkpoint.turn), workspace.ledger.turns.call(checkpoint.call)
    return {
        "id": checkpoint.name,
        "parent": checkpoint.parent and name_of(checkpoint.parent),
        "merged": checkpoint.merged and name_of(checkpoint.merged),
        "workspace": checkpoint.workspace,
        "branch": checkpoint.branch,
        "kind": checkpoint.kind,
        "time": checkpoint.time,
        "label": checkpoint.label,
        "changed": checkpoint.changed,
        "incomplete": {os.fsdecode(path): why for path, why in checkpoint.incomplete.items()},
        "commit": checkpoint.git_commit and checkpoint.git_commit.hex(),
        "session": turn and turn.session,
        "turn": turn and turn.number,
        "prompt": turn and turn.prompt,
        "outcome": turn and turn.outcome,
        "call": call and call.name,
        "tool": call and call.tool,
    }


def changed_files(workspace: Workspace, checkpoint: Checkpoint) -> int:
    """For the end of a turn, over the whole turn."""
    turn = (
        workspace.ledger.turns.turn(checkpoint.turn) if checkpoint.kind is CheckpointKind.TURN_END else None
    )
    return checkpoint.changed if turn is None else turn.changed or 0


def list_checkpoints(context: Context, limit: int = 20, all: bool = False) -> Reply:
    workspace, session = context.workspace, context.session()
    found = workspace.ledger.checkpoints.newest(limit + 1, with_calls=all)
    undo_counts = workspace.ledger.turns.undo_numbers(session and session.timeline)
    shown = [checkpoint_json(workspace, checkpoint) for checkpoint in found[:limit]]
    reply = Reply(checkpoints=shown, more=len(found) > limit, session=session and session.id)
    several = len({workspace.ledger.turns.session(c["session"]).timeline for c in shown if c["session"]}) > 1  # type: ignore[union-attr]
    rows: list[list[Part]] = []
    for checkpoint, facts in zip(found, shown, strict=False):
        facts["undo"] = (
            undo_counts.get(checkpoint.turn or 0) if checkpoint.kind is CheckpointKind.TURN_START else None
        )
        count = changed_files(workspace, checkpoint)
        rows.append(
            [
                Styled(CYAN, checkpoint.name),
                Styled(DIM, clock(checkpoint.time)),
                Styled(DIM, short_session(facts["session"] or "") if several else ""),
                describe_kind(checkpoint, facts),
                plural(count, "file") if count else "",
                Styled(YELLOW, f"undo {facts['undo']}" if facts["undo"] else ""),
                describe_subject(workspace, checkpoint, facts),
            ]
        )
    if not rows:
        return reply.line("There are no checkpoints yet.")
    reply.line(
        f"{plural(len(rows), 'checkpoint')}, newest first"
        + (f"; `{context.spell(f'list {limit * 5}')}` shows more" if len(found) > limit else "")
        + ":"
    )
    reply.table(rows)
    return reply


def describe_kind(checkpoint: Checkpoint, facts: dict[str, Any]) -> Part:
    match checkpoint.kind:
        case CheckpointKind.TURN_START:
            return f"before turn {facts['turn']}"
        case CheckpointKind.TURN_END if facts["outcome"] != Outcome.SUCCESS:
            return Styled(RED, f"after turn {facts['turn']} ({facts['outcome']})")
        case CheckpointKind.TURN_END:
            return f"after turn {facts['turn']}"
        case CheckpointKind.CALL:
            return Styled(DIM, f"before {facts['tool']}")
        case (
            CheckpointKind.MANUAL
            | CheckpointKind.MOUNT
            | CheckpointKind.RESCUE
            | CheckpointKind.RECOVERY
            | CheckpointKind.FORK
            | CheckpointKind.DROP
            | CheckpointKind.SALVAGED
        ):
            return checkpoint.kind
        case CheckpointKind.ADOPT if facts["merged"]:
            return f"adopted {facts['merged']}"
    return f"after {checkpoint.kind}"


def first_line(prompt: str, length: int) -> str:
    return shorten(prompt.strip().partition("\n")[0], length)


def describe_subject(workspace: Workspace, checkpoint: Checkpoint, facts: dict[str, Any]) -> Part:
    if checkpoint.label:
        return Styled(BOLD, checkpoint.label)
    if checkpoint.kind is CheckpointKind.TURN_START:
        return first_line(facts["prompt"], _LONGEST_PROMPT)
    if checkpoint.kind is CheckpointKind.TURN_END and (turn := workspace.ledger.turns.turn(checkpoint.turn)):
        facts["paths"] = reflection.touched(workspace.ledger, workspace.engine, turn, _MOST_PATHS)
        more = ", …" if (turn.changed or 0) > _MOST_PATHS else ""
        return Styled(DIM, ", ".join(facts["paths"]) + more)
    return Styled(DIM, facts["call"] or "")


def _tree_of(context: Context, name: str, *, live: bool) -> bytes:
    """With `live`, a branch that a workspace is on stands for its files as they are now."""
    workspace = context.workspace
    checkpoint = workspace.ledger.checkpoints.resolve(name)
    owner = context.workspaces.get(checkpoint.workspace)
    if owner and (live or owner is not workspace) and owner.ledger.record.read().branch == name.strip():
        return owner.capture().tree if owner.name == MAIN or owner.tracker.mount else checkpoint.tree
    return checkpoint.tree


def diff(context: Context, old: str, new: str | None = None, names: bool = False) -> Reply:
    workspace = context.workspace
    before = _tree_of(context, old, live=new is not None)
    after = _tree_of(context, new, live=True) if new is not None else workspace.capture().tree
    found = changes.worth_showing(
        [c for c in trees.diff(workspace.engine, before, after) if not c.is_left_out]
    )
    reply = Reply(changes=[changes.to_json(change) for change in found])
    reply.line(f"{plural(len(found), 'change')} from {old} to {new or 'the live files'}" + ":."[not found])
    changes.list_changes(reply, found)
    contents = Contents(
        context, found, [context.ledger.checkpoints.resolve(name) for name in (old, new) if name]
    )
    for change, facts in zip(found, reply.data["changes"], strict=True):
        if change.is_of_file and not names:
            facts["diff"] = contents.diff(change)
            changes.show_diff(reply, facts["diff"])
    return reply
