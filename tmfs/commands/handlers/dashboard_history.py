"""The history as a graph for people: a turn is one node, which opens into its tool calls."""

from contextlib import suppress
from typing import Any

from tmfs.commands.context import Context
from tmfs.commands.handlers.conversations import sessions_json
from tmfs.commands.render.text import Reply, plural
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind, name_of
from tmfs.ledger.turns import Turn
from tmfs.restore import aims
from tmfs.store import trees
from tmfs.workspace.workspace import Workspace


def _is_node(checkpoint: Checkpoint) -> bool:
    """The others lie inside a turn, or hold nothing that their parent does not."""
    if checkpoint.kind in (CheckpointKind.TURN_START, CheckpointKind.RESCUE):
        return checkpoint.changed > 0
    return checkpoint.kind is not CheckpointKind.CALL


def _name(id: int | None) -> str | None:
    return None if id is None else name_of(id)


class _Graph:
    """The nodes after one checkpoint. A node never changes, so a page asks only for those that it lacks."""

    def __init__(self, workspace: Workspace, after: int) -> None:
        self._workspace = workspace
        found = workspace.ledger.checkpoints.after(after)
        self.checkpoints = {checkpoint.id: checkpoint for checkpoint in found}
        first_turn = min((checkpoint.turn for checkpoint in found if checkpoint.turn), default=None)
        self._turns = {t.id: t for t in workspace.ledger.turns.starting_at(first_turn)}

    def _find(self, id: int | None) -> Checkpoint | None:
        return self.checkpoints.get(id or 0) or self._workspace.ledger.checkpoints.find(id)

    def node_at_or_above(self, id: int | None) -> str | None:
        while (checkpoint := self._find(id)) and not _is_node(checkpoint):
            id = checkpoint.parent
        return checkpoint and checkpoint.name

    def nodes(self) -> list[dict[str, Any]]:
        return [self._node(checkpoint) for checkpoint in self.checkpoints.values() if _is_node(checkpoint)]

    def _node(self, checkpoint: Checkpoint) -> dict[str, Any]:
        node = {
            "id": checkpoint.name,
            "parent": self.node_at_or_above(checkpoint.parent),
            "merged": self.node_at_or_above(checkpoint.merged),
            # Comparing with this shows what the node did.
            "base": _name(checkpoint.parent),
            "kind": checkpoint.kind,
            "workspace": checkpoint.workspace,
            "branch": checkpoint.branch,
            "time": checkpoint.time,
            "changed": checkpoint.changed,
            "label": checkpoint.label,
            "incomplete": len(checkpoint.incomplete),
        }
        if checkpoint.kind is CheckpointKind.TURN_END and (turn := self._turns.get(checkpoint.turn or 0)):
            return node | self.turn_facts(turn)
        previous = self._find(checkpoint.id - 1)
        if previous and previous.kind is CheckpointKind.RESCUE and previous.workspace == checkpoint.workspace:
            # A restore hangs from the checkpoint that it went to, and began at its rescue.
            node |= {"base": previous.name, "changed": None}
            if checkpoint.parent != previous.id and (target := self._find(checkpoint.parent)):
                undone = (
                    self._workspace.ledger.turns.turn(target.turn)
                    if target.kind is CheckpointKind.TURN_START
                    else None
                )
                node |= {"target": target.name, "targetTurn": undone and undone.number}
        return node

    def turn_facts(self, turn: Turn) -> dict[str, Any]:
        facts = {
            "turn": turn.number,
            "turnId": turn.id,
            "session": turn.session,
            "timeline": turn.timeline,
            "prompt": turn.prompt,
            "outcome": turn.outcome,
            "error": turn.error,
            "changed": turn.changed,
            "calls": self._workspace.ledger.turns.count_calls(turn.id),
        }
        opening = self._find(turn.opening)
        return facts | ({"base": opening.name, "began": opening.time} if opening else {})


def _workspace_json(workspace: Workspace, graph: _Graph) -> dict[str, Any]:
    row, redo = workspace.ledger.record.read(), None
    with suppress(TmfsError):
        redo = aims.redo(workspace, None).what
    return {
        "name": row.name,
        "path": workspace.path,
        "mounted": workspace.tracker.mount is not None,
        "branch": row.branch,
        "parent": row.parent,
        "base": _name(row.base),
        "latest": _name(row.cursor),
        "node": graph.node_at_or_above(row.cursor),
        "redo": redo,
    }


def dag(context: Context, after: int = 0) -> Reply:
    graph = _Graph(context.workspace, after)
    newest = max(graph.checkpoints, default=after)
    reply = Reply(
        nodes=graph.nodes(),
        newest=newest,
        # If the count is not the caller's own plus those added, some were pruned, and it must ask for all.
        added=len(graph.checkpoints),
        count=context.ledger.checkpoints.count(up_to=newest),
        branches={name: name_of(id) for name, id in context.ledger.checkpoints.branch_heads().items()},
        workspaces=[],
        running=[],
        sessions=[],
    )
    for workspace in context.workspaces:
        reply.data["workspaces"].append(_workspace_json(workspace, graph))
        for turn in workspace.ledger.turns.running_turns():
            working = [call.name for call in workspace.ledger.turns.running_calls() if call.turn == turn.id]
            facts = {"workspace": workspace.name, "runningCalls": working, **graph.turn_facts(turn)}
            reply.data["running"].append(facts)
        for session in sessions_json(workspace):
            reply.data["sessions"].append(
                session | {"lineage": list(workspace.ledger.turns.undo_numbers(session["timeline"]))}
            )
    return reply.line(plural(len(reply.data["nodes"]), "node"))


def _files_written(workspace: Workspace, call: int, before: Checkpoint, after: Checkpoint) -> int:
    """Without what others changed meanwhile, and without the call's passing files."""
    rows = workspace.ledger.of(before.workspace).writes.between(before.captured, after.captured)
    written = {row.path for row in rows if row.call == call}
    found = trees.diff(workspace.engine, before.tree, after.tree) if written else ()
    return sum(change.path in written and (change.is_of_file or change.is_left_out) for change in found)


def calls(context: Context, checkpoint: str) -> Reply:
    turn = context.ledger.turns.turn(context.ledger.checkpoints.resolve(checkpoint).turn)
    reply = Reply(calls=[])
    if turn is None:
        return reply.line(f"{checkpoint} is not part of a turn.")
    within = context.ledger.checkpoints.of_turn(turn)
    around = {c.call: (c, later) for c, later in zip(within, [*within[1:], None], strict=False)}
    for call in context.ledger.turns.calls_of(turn.id):
        before, after = around.get(call.id, (None, None))
        reply.data["calls"].append(
            {
                "call": call.name,
                "tool": call.tool,
                "summary": call.summary,
                "outcome": call.outcome,
                "error": call.error,
                "time": before and before.time,
                "before": before and before.name,
                "after": after and after.name,
                "changed": _files_written(context.workspace, call.id, before, after)
                if before and after
                else None,
            }
        )
    return reply.line(plural(len(reply.data["calls"]), "tool call"))
