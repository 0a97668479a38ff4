"""Every line that a file has ever had, in one order, each with the steps that wrote and removed it.

Line blame reads its answers off the weave. `commit` picks lines from it, which never conflicts as a merge can.
"""

import hashlib
from collections.abc import Iterator
from typing import Generic, TypeVar

from tmfs.review.lines import blocks, equal_lines, reformatted_lines, split_lines

Step = TypeVar("Step")


class Line(Generic[Step]):
    """One line. `born` is None if it was there before the first step."""

    __slots__ = ("born", "killed", "next", "origin", "place", "remover", "replaced", "siblings", "text")

    def __init__(self, text: bytes, born: Step | None, place: int) -> None:
        self.text = text
        self.born = born
        # Its index in the version that it first appeared in.
        self.place = place
        self.killed: Step | None = None
        # The last step that wrote it away. Unlike `killed`, this outlasts a stash and its pop.
        self.remover: Step | None = None
        # The line that first said the same, whitespace aside.
        self.origin = self
        # It and its siblings took the place of these lines.
        self.replaced: list[Line[Step]] = []
        self.siblings: list[Line[Step]] = []
        self.next: Line[Step] | None = None


class Weave(Generic[Step]):
    """It starts from a file's first text, and is given each later one."""

    def __init__(self, text: bytes) -> None:
        self._head = Line[Step](b"", None, 0)
        self._text = text
        self.alive = [Line[Step](line, None, place) for place, line in enumerate(split_lines(text))]
        _link(self._head, self.alive)
        self._versions = {_key(text): self.alive}

    def __iter__(self) -> Iterator[Line[Step]]:
        line = self._head
        while line.next:
            yield (line := line.next)

    def write(self, text: bytes, step: Step) -> None:
        """The step made this text, so each line that differs is its own."""
        self._take(text, self._lines_for(text, step, revives=False))

    def bring_back(self, text: bytes, step: Step) -> None:
        """The step only put this text in place, as a restore does. Lines that were here before are those lines."""
        lines = self.find(text, step)
        for line in lines:
            line.killed = None
        for line in set(self.alive).difference(lines):
            line.killed = step
        self._take(text, lines)

    def find(self, text: bytes, step: Step | None = None) -> list[Line[Step]]:
        """The lines of a text. Those that the file never had are added, as written by `step`."""
        known = self._versions.get(_key(text))
        return self._lines_for(text, step, revives=True) if known is None else known

    def _take(self, text: bytes, lines: list[Line[Step]]) -> None:
        self._text, self.alive = text, lines
        self._versions[_key(text)] = lines

    def _lines_for(self, text: bytes, step: Step | None, *, revives: bool) -> list[Line[Step]]:
        alive, texts, lines, reached = self.alive, split_lines(text), list[Line[Step]](), 0
        for old, new in blocks(self._text, text):
            lines += alive[reached : old.start]
            reached, gone = old.stop, alive[old.start : old.stop]
            added = [Line(texts[place], step, place) for place in new]
            previous = lines[-1] if lines else self._head
            if revives:
                added = _revive(previous, alive[old.stop] if old.stop < len(alive) else None, added)
            else:
                _link(gone[-1] if gone else previous, added)
                for line in gone:
                    line.killed = line.remover = step
                _relate(gone, added)
            lines += added
        return lines + alive[reached:]


def _key(text: bytes) -> bytes:
    return hashlib.sha256(text).digest()


def _link(previous: Line[Step], lines: list[Line[Step]]) -> None:
    for line in lines:
        line.next, previous.next, previous = previous.next, line, line


def _relate(gone: list[Line[Step]], added: list[Line[Step]]) -> None:
    for new, old in reformatted_lines([line.text for line in gone], [line.text for line in added]).items():
        added[new].origin = gone[old].origin
    for index, line in enumerate(added):
        line.replaced, line.siblings = ([gone[index]], [line]) if len(gone) == len(added) else (gone, added)


def _revive(previous: Line[Step], following: Line[Step] | None, wanted: list[Line[Step]]) -> list[Line[Step]]:
    """Use the removed lines between two neighbours where they say the same, and link the others in."""
    gap, each = list[Line[Step]](), previous.next
    while each is not None and each is not following:
        gap.append(each)
        each = each.next
    known, lines = equal_lines([line.text for line in gap], [line.text for line in wanted]), []
    for index, line in enumerate(wanted):
        if index not in known:
            _link(previous, [line])
        lines.append(previous := gap[known[index]] if index in known else line)
    # A line that is older than the first step may be the user's edit of one that only Git has.
    if strangers := [line for index, line in enumerate(wanted) if index not in known]:
        used = set(lines)
        _relate(strangers, [line for line in gap if line.born is None and line not in used])
    return lines
