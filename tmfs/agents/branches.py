"""Conversations that an agent has branched from one another. They share their first turns, and one set of files."""

from collections.abc import Collection

from tmfs.agents.hosts import Host
from tmfs.ledger.ledger import Ledger


def sharing(ledger: Ledger, timeline: str | None, turns: Collection[int]) -> list[str]:
    """Return the conversations other than `timeline` that show any of `turns`."""
    others = [each for each in ledger.turns.timelines() if each != timeline] if turns else []
    return [
        other for other in others if not ledger.turns.undo_numbers(other, min(turns)).keys().isdisjoint(turns)
    ]


def tell(ledger: Ledger, timeline: str, notice: str, host: Host | None) -> None:
    """Tell a conversation's model and its user of a restore in another."""
    text = f"This happened in a conversation that shares turns and files with this one. {notice}"
    with ledger.transaction():
        ledger.turns.add_notice(timeline, text)
    if host:
        host.show(text)
