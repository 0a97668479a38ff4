"""`checkpoint`, `list` and `diff`."""

from tmfs.agents.turn_paths import changed_paths
from tmfs.commands import comparison
from tmfs.commands.context import Context
from tmfs.commands.handlers.conversations import undo_numbers
from tmfs.commands.render import changes, checkpoints
from tmfs.commands.render.contents import Contents
from tmfs.commands.render.stats import show_stat
from tmfs.commands.render.text import CYAN, Reply, Styled, plural
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import LATEST, Checkpoint, CheckpointKind, id_of
from tmfs.ledger.text import redacted
from tmfs.paths import within
from tmfs.protocol.replies.history import CheckpointFacts, DiffReply, ListedCheckpoint, ListReply
from tmfs.review.hunks import line_counts
from tmfs.store import trees
from tmfs.upkeep import retention
from tmfs.workspace.workspace import Workspace

_LONGEST_LABEL = 200
_MOST_PATHS = 3


def checkpoint(context: Context, label: str | None = None) -> Reply[CheckpointFacts]:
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
    reply = Reply(checkpoints.to_json(context.ledger, taken))
    reply.line("Checkpoint ", Styled(CYAN, taken.name), f": {plural(taken.changed, 'file')} changed.")
    checkpoints.show_incomplete(reply, taken)
    return reply


def _listed(workspace: Workspace, checkpoint: Checkpoint, numbers: dict[int, int]) -> ListedCheckpoint:
    ledger = workspace.ledger
    undo = numbers.get(checkpoint.turn or 0) if checkpoint.kind is CheckpointKind.TURN_START else None
    facts: ListedCheckpoint = {
        **checkpoints.to_json(ledger, checkpoint),
        "undo": undo,
        "files": checkpoints.changed_files(ledger, checkpoint),
        "paths": [],
    }
    if checkpoint.kind is CheckpointKind.TURN_END and (turn := ledger.turns.turn(checkpoint.turn)):
        facts["paths"] = changed_paths(ledger, workspace.engine, turn, _MOST_PATHS)
    return facts


def list_checkpoints(context: Context, limit: int = 20, all: bool = False) -> Reply[ListReply]:
    ledger, session = context.ledger, context.session()
    found, numbers = ledger.checkpoints.newest(limit + 1, with_calls=all), undo_numbers(ledger, session)
    shown = [_listed(context.workspace, checkpoint, numbers) for checkpoint in found[:limit]]
    reply = Reply(ListReply(checkpoints=shown, more=len(found) > limit, session=session and session.id))
    if not shown:
        return reply.line("There are no checkpoints yet.")
    more = f"; `{context.spell(f'list {limit * 5}')}` shows more" if len(found) > limit else ""
    several = checkpoints.spans_conversations(ledger, shown)
    reply.line(f"{plural(len(shown), 'checkpoint')}, newest first{more}:").table(
        checkpoints.list_row(facts, name_session=several) for facts in shown
    )
    return reply


def diff(
    context: Context,
    old: str,
    new: str | None = None,
    paths: list[str] | None = None,
    names: bool = False,
    stat: bool = False,
) -> Reply[DiffReply]:
    engine, named = context.workspace.engine, [context.path(path) for path in paths or ()] or [b""]
    before, after = comparison.sides(context, old, new)
    every = changes.worth_showing(
        [c for c in trees.diff(engine, before.tree, after.tree) if not c.is_left_out]
    )
    found = [change for change in every if any(within(change.path, path) for path in named)]
    reply = Reply(DiffReply(changes=[changes.to_json(change) for change in found]))
    reply.line(f"{plural(len(found), 'change')} from {old} to {new or 'the live files'}" + ":."[not found])
    if not stat:
        changes.list_changes(reply, found)
    sides = {change.path: changes.Sides.of(engine, change) for change in every}
    contents = Contents(
        context,
        list(sides.values()),
        [context.ledger.checkpoints.resolve(name) for name in (old, new) if name],
    )
    for change, facts in zip(found, reply.data["changes"], strict=True):
        if change.is_of_file and stat:
            facts["added"], facts["removed"] = line_counts(*sides[change.path].files)
        elif change.is_of_file and not names:
            facts["diff"] = contents.diff(sides[change.path])
            changes.show_diff(reply, facts["diff"])
    if stat and found:
        show_stat(reply, reply.data["changes"])
    return reply
