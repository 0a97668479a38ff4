"""Drawing the history as a graph of text."""

from typing import NamedTuple

from tmfs.agents.authors import short_session
from tmfs.commands.render.checkpoints import describe_kind, first_line
from tmfs.commands.render.text import BOLD, CYAN, DIM, GREEN, RED, YELLOW, Part, Reply, Styled, clock, plural
from tmfs.ledger.checkpoints import CheckpointKind
from tmfs.ledger.turns import Outcome
from tmfs.protocol.replies.history import TreeNode


class Step(NamedTuple):
    """One checkpoint in the drawing."""

    id: int
    # Its nearest ancestor that is drawn, and how many steps lie in between.
    parent: int | None
    skipped: int
    node: TreeNode
    # Whether a line of work ends here, and if a branch does, its name.
    is_end: bool
    branch: str | None


def draw(reply: Reply[object], steps: list[Step], cursor: int | None, *, name_sessions: bool) -> None:
    """`steps` come newest first."""
    # Each lane is an edge on its way down, named by the checkpoint that it leads to.
    lanes: list[int | None] = []
    for step in steps:
        id, parent, skipped, node = step[:4]
        arriving = [index for index, lane in enumerate(lanes) if lane == id]
        if len(arriving) > 1:
            reply.line(Styled(DIM, _joining(lanes, arriving)))
        lanes = [None if lane == id else lane for lane in lanes]
        column = arriving[0] if arriving else (*lanes, None).index(None)
        lanes[column : column + 1] = [id]
        while lanes[-1] is None:
            lanes.pop()
        failed = node["kind"] == CheckpointKind.TURN_END and node["outcome"] != Outcome.SUCCESS
        mark = Styled(GREEN, "@") if id == cursor else Styled(RED, "✗") if failed else Styled("", "○")
        reply.line(*_row(lanes, column, mark), *_describe(step, name_sessions))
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


def _describe(step: Step, several: bool) -> list[Part]:
    node = step.node
    parts: list[Part] = [Styled(CYAN, node["id"]), Styled(DIM, clock(node["time"]))]
    if step.is_end:
        parts.append(Styled(GREEN, f"[{step.branch}]") if step.branch else Styled(YELLOW, "[left behind]"))
    parts.append(describe_kind(node))
    if node["files"]:
        parts.append(plural(node["files"], "file"))
    if several and node["session"]:
        parts.append(Styled(DIM, short_session(node["session"])))
    if node["label"]:
        parts.append(Styled(BOLD, node["label"]))
    elif node["prompt"] and node["kind"] != CheckpointKind.CALL:
        parts.append(f'"{first_line(node["prompt"], 48)}"')
    return [piece for part in parts for piece in ("  ", part)][1:]
