"""Who wrote each line of a file."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tmfs.git.program import Git
from tmfs.ledger.events import Op
from tmfs.ledger.writes import WriteRow
from tmfs.paths import ancestors
from tmfs.restore.planner.history import History
from tmfs.restore.versions.versions import Version
from tmfs.review.adopted import fork_of
from tmfs.review.lines import reformatted_lines, split_lines, text_of
from tmfs.review.reading import Reading, Review
from tmfs.review.steps import Step, known_steps, steps_of, woven

_PORCELAIN_LINE = re.compile(rb"([0-9a-f]{40,64}) \d+ (\d+)")


class Commit(NamedTuple):
    """The Git commit that a line comes from."""

    id: str
    author: str
    time: float
    summary: str


class Credit(NamedTuple):
    """A line's write, if it is known. One that only brought the line into the file is not `final`."""

    row: WriteRow | None = None
    final: bool = False


class Blamed(NamedTuple):
    """One line, numbered from 1. It has a write or a commit, or neither if it is older than both histories."""

    number: int
    text: bytes
    row: WriteRow | None
    commit: Commit | None


def blame_lines(reading: Reading, history: History, text: bytes, wanted: range) -> list[Blamed]:
    """`text` is what the history's file holds at the end of the reading, and `wanted` has the indexes of the lines to answer for."""
    lines, credits = split_lines(text), _credits(reading, history)
    older = [index for index in wanted if not credits[index].final]
    commits = _commits(reading.review, names_of(history), lines, older) if older else {}
    return [
        Blamed(index + 1, lines[index], None if index in commits else credits[index].row, commits.get(index))
        for index in wanted
    ]


def names_of(history: History) -> list[bytes]:
    """Each path that the file has had, the newest first."""
    return list(dict.fromkeys([history.track.path, *(p.row.path for p in reversed(history.track.passages))]))


def _text(version: Version) -> bytes:
    return text_of(version) or b""


def _credits(reading: Reading, history: History) -> list[Credit]:
    """One for each line that the file has at the end of the reading."""
    every = steps_of(reading.ledger, history)
    steps = known_steps(every)
    first = steps[0].before.version if steps else history.state(history.now).version
    origins = [line.origin for line in woven(first, steps, _text).alive]
    inherited: dict[Step | None, dict[int, Credit]] = {}
    for step in {origin.born for origin in origins}:
        if step:
            inherited[step] = _taken_over(_source_of(reading, step), step.after.version)
        else:
            source = _parent_of(reading, names_of(history)[-1]) if steps == every else None
            inherited[step] = _taken_over(source, first)
    own = {step: Credit(step.rows[-1], not step.brings_back) for step in inherited if step and step.rows}
    return [
        inherited[line.born].get(line.place) or (line.born and own.get(line.born)) or Credit()
        for line in origins
    ]


def _source_of(reading: Reading, step: Step) -> tuple[Reading, bytes] | None:
    """The file that a step took its lines from: a fork's in an adopt, or one that was renamed to this name."""
    last = step.rows[-1] if step.rows and not step.brings_back else None
    if last and last.restore:
        return (fork, last.path) if (fork := fork_of(reading, step)) else None
    if last and last.op is Op.RENAME and last.other:
        return reading.until(step.rows[0].id - 1), last.other
    return None


def _parent_of(reading: Reading, path: bytes) -> tuple[Reading, bytes] | None:
    """A fork's history goes on in the workspace that it was made from."""
    row = reading.ledger.workspaces.find(reading.ledger.workspace)
    base = row and reading.ledger.checkpoints.find(row.base)
    return (reading.review.at(base), path) if base else None


def _taken_over(source: tuple[Reading, bytes] | None, version: Version) -> dict[int, Credit]:
    """The credits of those lines of `version` that the source has too."""
    if source is None or not (text := _text(source[0].live(source[1]))):
        return {}
    reading, path = source
    history = reading.history_of(path)
    credits = _credits(reading, history) if history.track.path == path else []
    pairs = reformatted_lines(split_lines(text), split_lines(_text(version))) if credits else {}
    return {new: credits[old] for new, old in pairs.items() if credits[old].row}


def _commits(review: Review, names: list[bytes], lines: list[bytes], wanted: list[int]) -> dict[int, Commit]:
    """Ask Git about those of the wanted lines that HEAD has."""
    states = review.snapshot.repositories
    for name in names:
        top = next((above for above in ancestors(name) if above in states), None)
        repository = None if top is None else review.workspace.capturer.repository(top)
        if top is None or not repository or not (head := states[top].head):
            continue
        inner = name[len(top) :].lstrip(b"/")
        if repository.tracks(inner):
            git, path = repository.git, repository.prefix + inner
            committed = split_lines(git.read("cat-file", "blob", head.encode() + b":" + path))
            pairs = reformatted_lines(committed, lines)
            asked = {index: pairs[index] for index in wanted if index in pairs}
            found = (
                dict(_git_blame(git, head, path, min(asked.values()), max(asked.values()))) if asked else {}
            )
            return {index: found[old] for index, old in asked.items()}
    return {}


def _git_blame(git: Git, head: str, path: bytes, first: int, last: int) -> Iterator[tuple[int, Commit]]:
    flags = ("--porcelain", "-w", "--no-textconv", "--no-ignore-revs-file", f"-L{first + 1},{last + 1}")
    fields: dict[str, dict[str, str]] = defaultdict(dict)
    id, index = "", 0
    for line in git.read("blame", *flags, head, "--", path).split(b"\n"):
        if line.startswith(b"\t"):
            known = fields[id]
            yield index, Commit(id, known["author"], float(known["author-time"]), known["summary"])
        elif match := _PORCELAIN_LINE.match(line):
            id, index = match[1].decode(), int(match[2]) - 1
        else:
            key, _, value = os.fsdecode(line).partition(" ")
            fields[id][key] = value
