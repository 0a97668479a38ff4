"""`tree`: the history as a graph, one line for each turn."""

from collections import Counter
from typing import Any

from tmfs.agents.authors import short_session
from tmfs.commands.context import Context
from tmfs.commands.handlers.history import changed_files, checkpoint_json, describe_kind, first_line
from tmfs.commands.render.text import BOLD, CYAN, DIM, GREEN, RED, YELLOW, Part, Reply, Styled, clock, plural
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind, Link, name_of
from tmfs.ledger.turns import Outcome
from tmfs.workspace.workspace import Workspace

# Shown only where the graph branches or ends.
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


def tree(context: Context, limit: int = 20) -> Reply:
    workspace = context.workspace
    rows = {row.name: row for row in workspace.ledger.workspaces.all()}
    heads = workspace.ledger.checkpoints.branch_heads()
    live = {row.branch: row for row in rows.values() if row.dropped is None}
    cursor = rows[workspace.name].cursor
    wanted = {cursor or 0, *(heads[name] for name in live if name in heads), *sorted(heads.values())[-limit:]}
    links = workspace.ledger.checkpoints.links()
    outline = _Outline(links, wanted, limit)
    branches: list[dict[str, Any]] = [
        {
            "name": name,
            "head": name_of(head),
            "path": context.workspaces.find(live[name].name).path if name in live else None,
            "dropped": name in rows and rows[name].dropped is not None,
        }
        for name, head in sorted(heads.items(), key=lambda item: -item[1])
    ]
    reply = Reply(cursor=cursor and name_of(cursor), branches=branches, nodes=[], more=outline.left_out)
    more = f"; `{context.spell(f'tree {limit * 5}')}` shows more" if outline.left_out else ""
    count = "1 branch" if len(heads) == 1 else f"{len(heads)} branches"
    reply.line(f"{plural(len(links), 'checkpoint')} on {count}, newest first; @ is here{more}:")
    _draw(reply, workspace, outline, cursor, {head: name for name, head in heads.items()})
    reply.table([(Styled(GREEN, b["name"]), b["path"]) for b in branches if b["path"] and len(live) > 1])
    return reply


def _draw(
    reply: Reply, workspace: Workspace, outline: _Outline, cursor: int | None, heads: dict[int, str]
) -> None:
    checkpoints = [workspace.ledger.checkpoints.get(id) for id in sorted(outline.edges, reverse=True)]
    nodes = [checkpoint_json(workspace, checkpoint) for checkpoint in checkpoints]
    sessions = map(workspace.ledger.turns.session, {node["session"] for node in nodes if node["session"]})
    several = len({session.timeline for session in sessions if session}) > 1
    # Each lane is an edge on its way down, named by the checkpoint that it leads to.
    lanes: list[int | None] = []
    for checkpoint, node in zip(checkpoints, nodes, strict=True):
        id = checkpoint.id
        parent, skipped = outline.edges[id]
        node |= {"above": parent and name_of(parent), "files": changed_files(workspace, checkpoint)}
        reply.data["nodes"].append(node)
        arriving = [index for index, lane in enumerate(lanes) if lane == id]
        if len(arriving) > 1:
            reply.line(Styled(DIM, _joining(lanes, arriving)))
        lanes = [None if lane == id else lane for lane in lanes]
        column = arriving[0] if arriving else (*lanes, None).index(None)
        lanes[column : column + 1] = [id]
        while lanes[-1] is None:
            lanes.pop()
        failed = checkpoint.kind is CheckpointKind.TURN_END and node["outcome"] != Outcome.SUCCESS
        mark = Styled(GREEN, "@") if id == cursor else Styled(RED, "✗") if failed else Styled("", "○")
        tag = heads.get(id) or ("left behind" if id in outline.tips else None)
        reply.line(*_row(lanes, column, mark), *_describe(checkpoint, node, tag, id in heads, several))
        lanes[column] = parent
        if skipped:
            reply.line(*_row(lanes, column, Styled(DIM, "┆")), Styled(DIM, f"{skipped:,} more"))


def _row(lanes: list[int | None], column: int, mark: Styled) -> list[Part]:
    cells = ["  " if lane is None else "│ " for lane in lanes]
    return [Styled(DIM, "".join(cells[:column])), mark, Styled(DIM, " " + "".join(cells[column + 1 :]))]


def _joining(lanes: list[int | None], arriving: list[int]) -> str:
    first, last = arriving[0], arriving[-1]
    cells = []
    for index, lane in enumerate(lanes):
        if index in arriving:
            cells.append("├─" if index == first else "╯ " if index == last else "┴─")
        else:
            fill = "─" if first < index < last else " "
            cells.append((fill if lane is None else "│") + fill)
    return "".join(cells).rstrip()


def _describe(
    checkpoint: Checkpoint, node: dict[str, Any], tag: str | None, is_head: bool, several: bool
) -> list[Part]:
    parts: list[Part] = [Styled(CYAN, checkpoint.name), Styled(DIM, clock(checkpoint.time))]
    if tag:
        parts.append(Styled(GREEN if is_head else YELLOW, f"[{tag}]"))
    parts.append(describe_kind(checkpoint, node))
    if node["files"]:
        parts.append(plural(node["files"], "file"))
    if several and node["session"]:
        parts.append(Styled(DIM, short_session(node["session"])))
    if checkpoint.label:
        parts.append(Styled(BOLD, checkpoint.label))
    elif node["prompt"] and checkpoint.kind is not CheckpointKind.CALL:
        parts.append(f'"{first_line(node["prompt"], 48)}"')
    return [piece for part in parts for piece in ("  ", part)][1:]
