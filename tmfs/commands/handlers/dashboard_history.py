"""The history as a graph for people: a turn is one node, which opens into its tool calls."""

from collections.abc import Iterator

from tmfs.commands.context import Context
from tmfs.commands.handlers.conversations import sessions_json
from tmfs.commands.handlers.dashboard_calls import listed_calls
from tmfs.commands.handlers.dashboard_restores import restore_json, result_of, reverted_turns
from tmfs.commands.render.checkpoints import name_if_any
from tmfs.commands.render.text import Reply, plural
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind, name_of
from tmfs.ledger.restores import Restore, RestoreCommand
from tmfs.ledger.turns import Turn
from tmfs.protocol.replies.browsing import (
    GraphConversation,
    GraphNode,
    GraphReply,
    GraphTurn,
    GraphWorkspace,
    RunningTurn,
)
from tmfs.restore import selection
from tmfs.workspace.workspace import Workspace

# The kinds of checkpoint that only a restore makes. A new fork's first checkpoint has the kind of a fork in place.
_ONLY_RESTORES = {CheckpointKind(command) for command in RestoreCommand} - {CheckpointKind.FORK}


def _is_node(checkpoint: Checkpoint) -> bool:
    """Checkpoints inside a turn get no node, and nor do those that only repeat their parent."""
    if checkpoint.kind in (CheckpointKind.TURN_START, CheckpointKind.RESCUE):
        return checkpoint.changed > 0
    return checkpoint.kind is not CheckpointKind.CALL


class _Graph:
    """The nodes after one checkpoint. A node never changes, so a page asks only for those that it lacks."""

    def __init__(self, workspace: Workspace, after: int) -> None:
        self._workspace = workspace
        found = workspace.ledger.checkpoints.after(after)
        self.checkpoints = {checkpoint.id: checkpoint for checkpoint in found}
        first_turn = min((checkpoint.turn for checkpoint in found if checkpoint.turn), default=None)
        self._turns = {t.id: t for t in workspace.ledger.turns.starting_at(first_turn)}
        self._restores = {result_of(each): each for each in workspace.ledger.restores.done_anywhere(after)}

    def _find(self, id: int | None) -> Checkpoint | None:
        return self.checkpoints.get(id or 0) or self._workspace.ledger.checkpoints.find(id)

    def node_at_or_above(self, id: int | None) -> str | None:
        while (checkpoint := self._find(id)) and not _is_node(checkpoint):
            id = checkpoint.parent
        return checkpoint and checkpoint.name

    def nodes(self) -> list[GraphNode]:
        return [self._node(checkpoint) for checkpoint in self.checkpoints.values() if _is_node(checkpoint)]

    def _node(self, checkpoint: Checkpoint) -> GraphNode:
        node: GraphNode = {
            "id": checkpoint.name,
            "parent": self.node_at_or_above(checkpoint.parent),
            "merged": self.node_at_or_above(checkpoint.merged),
            "base": name_if_any(checkpoint.parent),
            "kind": checkpoint.kind,
            "workspace": checkpoint.workspace,
            "branch": checkpoint.branch,
            "time": checkpoint.time,
            "changed": checkpoint.changed,
            "label": checkpoint.label,
            "incomplete": len(checkpoint.incomplete),
        }
        if checkpoint.kind is CheckpointKind.TURN_END and (turn := self._turns.get(checkpoint.turn or 0)):
            return {**node, **self.turn_facts(turn)}
        if restore := self._restores.get(checkpoint.id):
            self._describe_restore(node, checkpoint, restore)
        elif checkpoint.kind in _ONLY_RESTORES:
            node |= {
                "base": None,
                "changed": None,
            }  # it was pruned with its rescue, and its parent is no guide
        return node

    def _describe_restore(self, node: GraphNode, result: Checkpoint, restore: Restore) -> None:
        """A restore began at its rescue, though it may hang from the checkpoint that it went back to."""
        ledger, rescue = self._workspace.ledger, self._find(restore.rescue)
        node |= {"restore": restore_json(ledger, restore), "base": rescue and rescue.name, "changed": None}
        if rescue and result.parent != rescue.id and (target := self._find(result.parent)):
            undone = ledger.turns.turn(target.turn) if target.kind is CheckpointKind.TURN_START else None
            node |= {"target": target.name, "targetTurn": undone and undone.number}

    def turn_facts(self, turn: Turn) -> GraphTurn:
        opening = self._find(turn.opening)
        return {
            "turn": turn.number,
            "turnId": turn.id,
            "session": turn.session,
            "timeline": turn.timeline,
            "prompt": turn.prompt,
            "outcome": turn.outcome,
            "error": turn.error,
            "gap": turn.gap,
            "changed": turn.changed,
            "calls": len(listed_calls(self._workspace.ledger, turn)),
            "base": opening and opening.name,
            "began": opening and opening.time,
        }


def _workspace_json(workspace: Workspace, graph: _Graph) -> GraphWorkspace:
    ledger = workspace.ledger
    row, redo = ledger.record.read(), ledger.restores.last_not_taken_back(None)
    rescue = redo and ledger.checkpoints.find(redo.rescue)
    if rescue is None or rescue.captured < row.horizon:
        redo = None  # its record has been pruned
    return {
        "name": row.name,
        "path": workspace.path,
        "mounted": workspace.tracker.mount is not None,
        "branch": row.branch,
        "parent": row.parent,
        "base": name_if_any(row.base),
        "latest": name_if_any(row.cursor),
        "node": graph.node_at_or_above(row.cursor),
        "redo": redo and selection.describe(redo),
        "redoRestore": restore_json(ledger, redo) if redo else None,
        "reverted": list(reverted_turns(ledger)),
    }


def _running_turns(workspace: Workspace, graph: _Graph) -> Iterator[RunningTurn]:
    turns = workspace.ledger.turns
    for turn in turns.running_turns():
        working = [call.name for call in turns.running_calls() if call.turn == turn.id]
        yield {**graph.turn_facts(turn), "workspace": workspace.name, "runningCalls": working}


def _conversations(workspace: Workspace) -> Iterator[GraphConversation]:
    pruned = workspace.ledger.turns.pruned()
    for session in sessions_json(workspace):
        lineage = list(workspace.ledger.turns.undo_numbers(session["timeline"]))
        yield {**session, "lineage": lineage, "pruned": [turn for turn in lineage if turn in pruned]}


def dag(context: Context, after: int = 0) -> Reply[GraphReply]:
    graph, checkpoints = _Graph(context.workspace, after), context.ledger.checkpoints
    newest = max(graph.checkpoints, default=after)
    data = GraphReply(
        nodes=graph.nodes(),
        newest=newest,
        added=len(graph.checkpoints),
        count=checkpoints.count(up_to=newest),
        branches={name: name_of(id) for name, id in checkpoints.branch_heads().items()},
        workspaces=[_workspace_json(workspace, graph) for workspace in context.workspaces],
        running=[turn for workspace in context.workspaces for turn in _running_turns(workspace, graph)],
        sessions=[each for workspace in context.workspaces for each in _conversations(workspace)],
    )
    return Reply(data).line(plural(len(data["nodes"]), "node"))
