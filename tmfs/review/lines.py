"""Files as lines, and which lines differ between two versions. libgit2 does the comparing."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pygit2
from pygit2.enums import DiffOption

from tmfs.restore.versions.versions import Version, is_regular

LARGEST_TEXT = 4 << 20


class Block(NamedTuple):
    """The indexes of some old lines, and of the new lines that stand in their place."""

    old: range
    new: range


def text_of(version: Version) -> bytes | None:
    """None unless it is a text file of a size that is worth comparing."""
    if not is_regular(version) or version.content.size > LARGEST_TEXT:
        return None
    text = version.content.whole()
    return None if b"\0" in text else text


def split_lines(text: bytes) -> list[bytes]:
    """With their endings. As in Git, only a line feed ends a line."""
    if b"\r" not in text:
        return text.splitlines(keepends=True)
    *whole, rest = text.split(b"\n")
    return [line + b"\n" for line in whole] + ([rest] if rest else [])


def blocks(old: bytes, new: bytes, context: int = 0) -> list[Block]:
    """Where two texts differ, in order, each with that many equal lines around it."""
    patch = pygit2.Patch.create_from(old, new, flag=DiffOption.FORCE_TEXT, context_lines=context)
    return [
        Block(_indexes(hunk.old_start, hunk.old_lines), _indexes(hunk.new_start, hunk.new_lines))
        for hunk in patch.hunks
    ]


def distance(old: bytes, new: bytes) -> int:
    """How many lines must be removed and added to make one text of the other."""
    return sum(len(block.old) + len(block.new) for block in blocks(old, new))


def _indexes(start: int, count: int) -> range:
    """A diff counts from 1, and names an empty range by the line before it."""
    return range(start - 1, start - 1 + count) if count else range(start, start)


def _joined(lines: Sequence[bytes]) -> bytes:
    return b"".join(line if line.endswith(b"\n") else line + b"\0\n" for line in lines)


def equal_lines(old: Sequence[bytes], new: Sequence[bytes]) -> dict[int, int]:
    """For each new line that is also an old one, the old one's index."""
    return _outside(blocks(_joined(old), _joined(new)), len(old), len(new)) if old and new else {}


def _outside(differing: list[Block], old_count: int, new_count: int) -> dict[int, int]:
    pairs, old_at, new_at = dict[int, int](), 0, 0
    for old, new in (*differing, Block(range(old_count, old_count), range(new_count, new_count))):
        pairs.update(zip(range(new_at, new.start), range(old_at, old.start), strict=True))
        old_at, new_at = old.stop, new.stop
    return pairs


def reformatted_lines(old: Sequence[bytes], new: Sequence[bytes]) -> dict[int, int]:
    """Like `equal_lines`, but whitespace makes no difference, even where it splits or joins lines."""
    if not (old and new):
        return {}
    old, new = ([b"".join(line.split()) for line in side] for side in (old, new))
    differing = blocks(_joined(old), _joined(new))
    pairs = _outside(differing, len(old), len(new))
    for block in differing:
        pairs.update(_rewrapped(old, new, block))
    return pairs


def _rewrapped(old: Sequence[bytes], new: Sequence[bytes], block: Block) -> Iterator[tuple[int, int]]:
    """Each new line goes with the old one that held its first character."""
    before, after = old[block.old.start : block.old.stop], new[block.new.start : block.new.stop]
    if b"".join(before) == b"".join(after):
        ends = list(itertools.accumulate(map(len, before)))
        starts = itertools.accumulate(map(len, after), initial=0)
        for index, line, start in zip(block.new, after, starts, strict=False):
            if line:
                yield index, block.old[bisect.bisect_right(ends, start)]
