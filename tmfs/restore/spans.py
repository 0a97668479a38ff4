"""One path's history as spans, each a change from one version to the next by one kind of author."""

import enum
from collections.abc import Callable
from typing import NamedTuple

from tmfs.ledger.events import Was
from tmfs.ledger.writes import WriteRow
from tmfs.restore.merge import Merger
from tmfs.restore.past import Past, Unknown, Version


class Role(enum.Enum):
    """What a restore makes of a write."""

    TAKEN = enum.auto()  # it is to be taken out
    OWN = enum.auto()  # it stays if it can, but is the same agent's or tmfs's, so it is no drift
    DRIFT = enum.auto()


class Span(NamedTuple):
    role: Role
    before: Version
    after: Version
    rows: list[WriteRow]


def surviving_spans(
    past: Past, rows: list[WriteRow], role_of: Callable[[WriteRow], Role], start: Version
) -> list[Span]:
    """The changes that led from `start` to the live file, less those that have since been taken back."""
    groups: list[list[WriteRow]] = []
    for row in rows:
        last = groups[-1][-1] if groups else None
        # Where a version is free to know, split there too: a later restore may have returned to it.
        free = row.before.was in (Was.STORED, Was.ABSENT)
        if last is None or free or (role_of(row), row.restore) != (role_of(last), last.restore):
            groups.append([])
        groups[-1].append(row)
    versions = [start, *(past.before(group[0]) for group in groups[1:]), past.live(rows[0].path)]

    spans = [Span(role_of(g[0]), b, a, g) for g, b, a in zip(groups, versions, versions[1:], strict=False)]

    # A restore that returns to an earlier version makes no change of its own: that version is still
    # the work of whoever made it. So each version is known by the index of the span that did.
    made_by: dict[Version, int | None] = {start: None}
    previous: list[int | None] = []
    last_index = None
    for index, span in enumerate(spans):
        previous.append(last_index)
        if span.rows[0].restore is not None and span.after in made_by and not isinstance(span.after, Unknown):
            last_index = made_by[span.after]
        else:
            if index and span.rows[0].restore is not None and past.is_of_target(span.rows[0], span.after):
                previous[-1], spans[index] = (
                    None,
                    span._replace(before=start),
                )  # it went back past all of these
            last_index = made_by[span.after] = index
    chain = []
    while last_index is not None:
        chain.append(spans[last_index])
        last_index = previous[last_index]
    return _coalesced(chain[::-1])


def _coalesced(spans: list[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in spans:
        if joined and joined[-1].role is span.role:
            earlier = joined.pop()
            span = Span(span.role, earlier.before, span.after, earlier.rows + span.rows)
        if not _same(span.before, span.after):
            joined.append(span)
    return joined


def _same(one: Version, other: Version) -> bool:
    return one == other and not isinstance(one, Unknown)


def without_taken(merger: Merger, spans: list[Span], live: Version) -> Version:
    """The live version with each taken span reversed, the newest first."""
    for span in reversed(spans):
        if span.role is Role.TAKEN:
            live = merger.merge(span.after, live, span.before)
    return live
