"""Working out what a file holds in each commit: what Git has, with the agent's lines and nobody else's."""

import hashlib
import stat
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tmfs.paths import join
from tmfs.restore.planner.history import History, State
from tmfs.restore.versions.content import InMemory, same_content
from tmfs.restore.versions.versions import File, Version, is_directory
from tmfs.review.lines import text_of
from tmfs.review.steps import Step, woven
from tmfs.review.weave import Line
from tmfs.store.entry import Kind

_EXECUTABLE, _PLAIN = 0o755, 0o644


class Tangled(Exception):
    """The agent's work on a file cannot be told from the user's. The argument says why."""


class Placed(NamedTuple):
    """A file with its path, as Git has it or is to have it."""

    path: bytes
    file: File

    def equals(self, other: "Placed | None") -> bool:
        return (
            other is not None
            and (self.path, self.file.kind, _mode(self.file))
            == (other.path, other.file.kind, _mode(other.file))
            and same_content(self.file.content, other.file.content)
        )


def _mode(file: File) -> int:
    """Git keeps one permission bit."""
    return _EXECUTABLE if file.kind is Kind.FILE and file.mode & stat.S_IXUSR else _PLAIN


def _placed(state: State) -> Placed | None:
    place, version = state
    if place is None or not isinstance(version, File) or version.kind is Kind.DIRECTORY:
        return None
    return Placed(join(place.directory.path, place.name), version)


def _equal(one: Placed | None, other: Placed | None) -> bool:
    return other is None if one is None else one.equals(other)


def turn_of(step: Step | None) -> int | None:
    return step.rows[-1].turn if step and step.rows else None


class Draft:
    """One file, starting from its version in HEAD or the index. `take` adds a step of the agent's to it."""

    def __init__(self, history: History, steps: list[Step], start: Placed | None) -> None:
        self.start = start
        # Whether the agent rewrote a line that the user had not committed.
        self.is_mixed = False
        self._is_gone = _placed(steps[-1].after) is None
        states = [(steps[0].start, steps[0].before), *((step.end, step.after) for step in steps)]
        files = [each.file for each in (start, *(_placed(state) for _, state in states)) if each]
        self._is_text = all(text_of(file) is not None for file in files)
        self._wholes: dict[bytes, File] = {}
        weave = woven(steps[0].before.version, steps, self._read)
        self._lines = set(weave.find(self._read(start and start.file)))
        self._order = list(weave)
        self._born: dict[Step | None, list[Line[Step]]] = defaultdict(list)
        self._killed: dict[Step | None, list[Line[Step]]] = defaultdict(list)
        for line in self._order:
            self._born[line.born].append(line)
            self._killed[line.killed].append(line)
        # All that was in effect when the file was last just as Git has it counts as committed.
        moment = next((at for at, state in reversed(states) if _equal(start, _placed(state))), None)
        self._settled = set() if moment is None else history.in_effect_at(moment)
        self._newest = max((line.born.start for line in self._lines if line.born), default=-1)
        self._path = start.path if start else None
        self._mode = _mode(start.file) if start else _PLAIN
        makers = (s for s in reversed(steps) if not _placed(s.before) and (turn_of(s) or not s.brings_back))
        self._is_users_new = start is None and turn_of(next(makers, None)) is None

    def _read(self, version: Version) -> bytes:
        """Where any version is not text, each one is a single line that stands for all of it."""
        if not isinstance(version, File) or is_directory(version):
            return b""
        if self._is_text:
            return version.content.whole()
        digest = hashlib.sha256(bytes([version.kind]))
        for chunk in version.content.chunks():
            digest.update(chunk)
        self._wholes[line := digest.hexdigest().encode() + b"\n"] = version
        return line

    def take(self, step: Step) -> None:
        if self._is_users_new:
            raise Tangled("an agent changed it, but you made it and have not committed it")
        before, after = _placed(step.before), _placed(step.after)
        is_new = not self._settled.issuperset(row.id for row in step.rows)
        for line in self._killed[step]:
            if line in self._lines:
                self._lines.remove(line)
            elif is_new and turn_of(line.born) is None and step.start > self._newest:
                self._supersede(line)
        # A line that is gone again goes only into commits that come before the one that removes it.
        passing = is_new and step.start > self._newest
        added = [each for each in self._born[step] if each.killed is None or (passing and _stood(each))]
        self._lines.update(added)
        if after is None:
            if is_new and before and (self._is_gone or not self._lines):
                self._path, self._lines = None, set()
        elif self._path is None:
            if added or (is_new and before is None):
                self._path, self._mode = after.path, _mode(after.file)
        elif is_new and before:
            self._path = after.path if self._path == before.path else self._path
            self._mode = self._mode if _mode(before.file) == _mode(after.file) else _mode(after.file)

    def _supersede(self, line: Line[Step]) -> None:
        """The agent removed a line of the user's, so the committed lines that it stood for go too."""
        self.is_mixed = True
        stood_for, seen, pending = set[Line[Step]](), {line}, [line]
        while pending:
            older = set(pending.pop().replaced) - seen
            seen |= older
            stood_for |= older & self._lines
            pending += older - self._lines
        if stood_for and not all(turn_of(sibling.killed) for sibling in line.siblings):
            raise Tangled("an agent changed a part of your uncommitted edit")
        self._lines -= stood_for

    def now(self) -> Placed | None:
        if self._path is None:
            return None
        texts = [line.text for line in self._order if line in self._lines]
        if self._is_text:
            return Placed(self._path, File(Kind.FILE, self._mode, InMemory(_joined(texts))))
        if len(texts) != 1:
            raise Tangled("both you and an agent changed it, and it is not text")
        return Placed(self._path, self._wholes[texts[0]]._replace(mode=self._mode))

    def series(self, steps: Iterable[Step]) -> dict[int, Placed | None]:
        """The file after each turn that changes it, by the turn's id. It is empty if they add up to nothing."""
        by_turn: dict[int, list[Step]] = defaultdict(list)
        for step in steps:
            by_turn[turn_of(step) or 0].append(step)
        series, last = {}, self.start
        for turn in sorted(by_turn):
            for step in by_turn[turn]:
                self.take(step)
            if not _equal(now := self.now(), last):
                series[turn] = last = now
        return {} if _equal(last, self.start) else series


def _stood(line: Line[Step]) -> bool:
    """False for a line that the user took back, with a restore or with Git."""
    return line.killed is not None and (not line.killed.brings_back or turn_of(line.killed) is not None)


def _joined(texts: list[bytes]) -> bytes:
    """A line that was once the last may have no ending."""
    return b"".join([*(text if text.endswith(b"\n") else text + b"\n" for text in texts[:-1]), *texts[-1:]])
