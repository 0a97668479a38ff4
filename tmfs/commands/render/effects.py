"""Showing effects outside the files."""

from tmfs.commands.render.text import CYAN, DIM, GREEN, YELLOW, Reply, Styled
from tmfs.effects.detection import LeftBehind
from tmfs.ledger.effects import OUTSTANDING, Effect
from tmfs.protocol.replies.effects import EffectsLeftBehind

_MOST_LISTED = 20


def list_effects(reply: Reply[object], effects: list[Effect]) -> None:
    rows = (
        (
            Styled(YELLOW if effect.status in OUTSTANDING else GREEN, effect.status),
            Styled(CYAN, f"c{effect.checkpoint} {effect.id}"),
            effect.adapter,
            effect.operation,
            Styled(DIM, (effect.note or effect.compensation or "") if effect.reversible else "irreversible"),
        )
        for effect in effects
    )
    reply.table(rows, "  ")


def left_behind_json(left: LeftBehind) -> EffectsLeftBehind:
    return {
        "effects": [effect.to_json() for effect in left.declared],
        "suspectedEffects": [
            {"command": name, "call": call.name, "summary": call.summary} for call, name in left.suspected
        ],
    }


def show_left_behind(reply: Reply[object], left: LeftBehind) -> None:
    """List the effects that a restore or a fork does not reverse."""
    if left.declared:
        reply.line(Styled(YELLOW, "Effects outside the files, which stay:"))
        list_effects(reply, left.declared[:_MOST_LISTED])
    if left.suspected:
        reply.line(Styled(YELLOW, "Suspected effects outside the files, which stay:"))
        reply.table([(name, Styled(DIM, call.name)) for call, name in left.suspected[-_MOST_LISTED:]], "  ")
