"""`tree`: the history as a graph, one line for each turn."""

from collections import Counter

from tmfs.commands.context import Context
from tmfs.commands.render import checkpoints
from tmfs.commands.render.checkpoints import name_if_any
from tmfs.commands.render.text import GREEN, Reply, Styled, plural
from tmfs.commands.render.tree import Step, draw
from tmfs.ledger.checkpoints import CheckpointKind, Link, name_of
from tmfs.ledger.ledger import Ledger
from tmfs.protocol.replies.history import BranchFacts, TreeNode, TreeReply

# These are shown only where the graph branches or ends.
_MINOR = (CheckpointKind.CALL, CheckpointKind.TURN_START, CheckpointKind.RESCUE, CheckpointKind.RECOVERY)


class _Outline:
    """The checkpoints to draw, each with its nearest drawn ancestor and the steps left out on the way."""

    def __init__(self, links: list[Link], wanted: set[int], limit: int) -> None:
        with_children = {link.parent for link in links}
        # A rescue that saved nothing new is the checkpoint before it.
        links = [
            k
            for k in links
            if k.id in with_children or k.id in wanted or k.kind is not CheckpointKind.RESCUE or k.changed
        ]
        with_children = {link.parent for link in links}
        self.tips = {link.id for link in links} - with_children
        major = {link.id for link in links if link.kind not in _MINOR} | self.tips
        shown = {*sorted(major)[-limit:], *wanted}
        lines_below: Counter[int | None] = Counter()
        for link in reversed(links):
            if lines_below[link.id] > 1:
                shown.add(link.id)
            if link.id in shown or lines_below[link.id]:
                lines_below[link.parent] += 1
        above: dict[int | None, tuple[int | None, int]] = {}
        self.edges: dict[int, tuple[int | None, int]] = {}
        for link in links:
            ancestor, skipped = above.get(link.parent, (None, 0))
            if link.id in shown:
                self.edges[link.id] = (ancestor, skipped)
            above[link.id] = (link.id, 0) if link.id in shown else (ancestor, skipped + (link.id in major))
        self.left_out = len(major - shown)


def _node(ledger: Ledger, id: int, above: int | None) -> TreeNode:
    checkpoint = ledger.checkpoints.get(id)
    files = checkpoints.changed_files(ledger, checkpoint)
    return {**checkpoints.to_json(ledger, checkpoint), "above": name_if_any(above), "files": files}


def tree(context: Context, limit: int = 20) -> Reply[TreeReply]:
    workspace = context.workspace
    rows = {row.name: row for row in workspace.ledger.workspaces.all()}
    heads = workspace.ledger.checkpoints.branch_heads()
    live = {row.branch: row for row in rows.values() if row.dropped is None}
    cursor = rows[workspace.name].cursor
    wanted = {cursor or 0, *(heads[name] for name in live if name in heads), *sorted(heads.values())[-limit:]}
    links = workspace.ledger.checkpoints.links()
    outline = _Outline(links, wanted, limit)
    branches: list[BranchFacts] = [
        {
            "name": name,
            "head": name_of(head),
            "path": context.workspaces.find(live[name].name).path if name in live else None,
            "dropped": name in rows and rows[name].dropped is not None,
        }
        for name, head in sorted(heads.items(), key=lambda item: -item[1])
    ]
    tags = dict.fromkeys(outline.tips) | {head: name for name, head in heads.items()}
    steps = [
        Step(
            id, *outline.edges[id], _node(context.ledger, id, outline.edges[id][0]), id in tags, tags.get(id)
        )
        for id in sorted(outline.edges, reverse=True)
    ]
    nodes = [step.node for step in steps]
    reply = Reply(
        TreeReply(cursor=name_if_any(cursor), branches=branches, nodes=nodes, more=outline.left_out)
    )
    more = f"; `{context.spell(f'tree {limit * 5}')}` shows more" if outline.left_out else ""
    count = "1 branch" if len(heads) == 1 else f"{len(heads)} branches"
    reply.line(f"{plural(len(links), 'checkpoint')} on {count}, newest first; @ is here{more}:")
    draw(reply, steps, cursor, name_sessions=checkpoints.spans_conversations(context.ledger, nodes))
    reply.table([(Styled(GREEN, b["name"]), b["path"]) for b in branches if b["path"] and len(live) > 1])
    return reply
