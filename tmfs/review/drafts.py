"""Working out what a file holds in each commit: what Git has, with the agent's lines and nobody else's."""

import difflib
import hashlib
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tmfs.paths import join
from tmfs.restore.planner.history import State
from tmfs.restore.versions.content import InMemory, same_content
from tmfs.restore.versions.versions import File, Version, is_directory
from tmfs.review.lines import text_of
from tmfs.review.steps import Step, turn_of, woven
from tmfs.review.weave import Line
from tmfs.store.entry import Kind
from tmfs.system.redaction import redact

_EXECUTABLE, _PLAIN = 0o755, 0o644
# How alike two lines must be for one to count as an edit of the other.
_ALIKE = 0.5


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


# Something about a file other than its lines.
_Aspect = Callable[[Placed | None], object]


def _name(placed: Placed | None) -> bytes | None:
    return placed and placed.path


def _is_executable(placed: Placed | None) -> bool:
    return placed is not None and _mode(placed.file) == _EXECUTABLE


class Draft:
    """One file, starting from its version in HEAD or the index. `take` adds a step of the agent's to it."""

    def __init__(
        self,
        steps: list[Step],
        start: Placed | None,
        in_effect: set[int],
        in_effect_at: Callable[[int], set[int]],
    ) -> None:
        self.start = start
        # Whether the agent rewrote a line that the user had not committed.
        self.is_mixed = False
        self._steps, self._in_effect = steps, in_effect
        self._rank = {step: rank for rank, step in enumerate(steps)}
        self._final = _placed(steps[-1].after)
        states = [(steps[0].start, steps[0].before), *((step.end, step.after) for step in steps)]
        files = [each.file for each in (start, *(_placed(state) for _, state in states)) if each]
        self._is_text = all(text_of(file) is not None for file in files)
        self._wholes: dict[bytes, File] = {}
        weave = woven(steps[0].before.version, steps, self._read)
        self._committed = frozenset(weave.find(self._read(start and start.file)))
        self._lines, self._alive, self._order = set(self._committed), set(weave.alive), list(weave)
        self._born: dict[Step | None, list[Line[Step]]] = defaultdict(list)
        self._killed: dict[Step | None, list[Line[Step]]] = defaultdict(list)
        # The lines that took each line's place, by the step that wrote them.
        self._heirs: dict[tuple[Line[Step], Step | None], list[Line[Step]]] = {}
        for line in self._order:
            self._born[line.born].append(line)
            self._killed[self._killer(line)].append(line)
            if line.siblings and line is line.siblings[0]:
                self._heirs.update({(old, line.born): line.siblings for old in line.replaced})
        # All that was in effect when the file was last just as Git has it counts as committed.
        moment = next((at for at, state in reversed(states) if _equal(start, _placed(state))), None)
        self._settled = set() if moment is None else in_effect_at(moment)
        writers = (line.born for line in self._lines if line.born and not line.born.brings_back)
        self._newest = max((self._rank[step] for step in writers), default=-1)
        self._path = start.path if start else None
        self._mode = _mode(start.file) if start else _PLAIN
        makers = (s for s in reversed(steps) if not _placed(s.before) and self._changes(s, _name))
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

    def _killer(self, line: Line[Step]) -> Step | None:
        """A line that came back with a stash and went again with its pop was removed by whoever did so first."""
        first = line.remover
        return first if line.killed and first and first.rows[-1].id in self._in_effect else line.killed

    def _changes(self, step: Step, aspect: _Aspect) -> bool:
        """Whether the step is the author of a change. Git is not where it puts back what the file had before."""
        value = aspect(_placed(step.after))
        if value == aspect(_placed(step.before)):
            return False
        if not step.brings_back:
            return True
        earlier = (aspect(_placed(each.before)) for each in self._steps[: self._rank[step]])
        return turn_of(step) is not None and value == aspect(self._final) and value not in earlier

    def _is_outstanding(self, step: Step) -> bool:
        """Whether the file has some of the step's work and Git lacks it, even if a stash hid that for a while."""
        later = self._steps[self._rank[step] + 1 :]
        return (
            any(line in self._alive and line not in self._committed for line in self._born[step])
            or not self._committed.isdisjoint(self._killed[step])
            or any(
                aspect(_placed(step.after)) == aspect(self._final) != aspect(self.start)
                and self._changes(step, aspect)
                and not any(self._changes(each, aspect) for each in later)
                for aspect in (_name, _is_executable)
            )
        )

    def take(self, step: Step) -> None:
        if self._is_users_new:
            raise Tangled("an agent changed it, but you made it and have not committed it")
        is_outstanding = self._is_outstanding(step)
        is_new = is_outstanding or not self._settled.issuperset(row.id for row in step.rows)
        if step.is_blend and is_outstanding:
            raise Tangled("both you and an agent changed it in a fork")
        # A line that is gone again goes only into commits that come before the one that removes it.
        passing = is_new and self._rank[step] > self._newest
        added = {each for each in self._born[step] if each in self._alive or (passing and self._stood(each))}
        for line in self._killed[step]:
            heirs = self._heirs.get((line, step), [])
            if heirs and added.isdisjoint(heirs) and not any(turn_of(self._killer(each)) for each in heirs):
                continue  # The user took out all that the agent put in its place.
            if line in self._lines:
                self._lines.remove(line)
            elif (passing or is_outstanding) and not step.brings_back:
                self._supersede(line)
        self._lines |= added
        self._place(step, is_new, bool(added))

    def _place(self, step: Step, is_new: bool, has_lines: bool) -> None:
        before, after = _placed(step.before), _placed(step.after)
        moves = is_new and self._changes(step, _name)
        if after is None:
            if moves and (self._final is None or not self._lines):
                self._path, self._lines = None, set()
        elif self._path is None:
            if has_lines or (moves and before is None):
                self._path, self._mode = after.path, _mode(after.file)
        elif is_new and before:
            self._path = after.path if moves and self._path == before.path else self._path
            self._mode = _mode(after.file) if self._changes(step, _is_executable) else self._mode

    def _stood(self, line: Line[Step]) -> bool:
        """False for a line that the user deleted or took back. One that they only edited is still the agent's work."""
        if turn_of(self._killer(line)):
            return True
        edit: Line[Step] | None = line
        while edit and edit not in self._alive and not turn_of(self._killer(edit)):
            edit = self._edit_of(edit)
        if edit is None or any(edit.text == old.text for old in line.replaced):
            return False
        if redact(text := line.text.decode(errors="replace")) != text:
            raise Tangled("you changed a line in which an agent had put what looks like a secret")
        return True

    def _edit_of(self, line: Line[Step]) -> Line[Step] | None:
        heirs = self._heirs.get((line, self._killer(line)), [])
        return next((heir for heir in heirs if not self._is_text or _is_edit(line, heir)), None)

    def _supersede(self, line: Line[Step]) -> None:
        """The agent removed a line that is in no commit, so the committed lines that it stood for go too."""
        stood_for, seen, pending = set[Line[Step]](), {line}, [line]
        while pending:
            older = set(pending.pop().replaced) - seen - self._alive
            seen |= older
            stood_for |= older & self._lines
            pending += older - self._lines
        self.is_mixed |= turn_of(line.born) is None or bool(stood_for)
        if stood_for and not all(turn_of(self._killer(sibling)) for sibling in line.siblings):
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


def _is_edit(old: Line[Step], new: Line[Step]) -> bool:
    """A line that was deleted next to one that was edited is in the same block, so only their texts tell."""
    is_alone = len(new.replaced) == len(new.siblings) == 1
    return is_alone or difflib.SequenceMatcher(None, old.text[:200], new.text[:200]).ratio() >= _ALIKE


def _joined(texts: list[bytes]) -> bytes:
    """A line that was once the last may have no ending."""
    return b"".join([*(text if text.endswith(b"\n") else text + b"\n" for text in texts[:-1]), *texts[-1:]])
