"""The hunks of a change, and the file without some of them."""

import hashlib
from collections.abc import Collection
from typing import NamedTuple

import pygit2

from tmfs.restore.versions.content import InMemory
from tmfs.restore.versions.versions import File, same
from tmfs.review.lines import LARGEST_TEXT, Block, blocks, split_lines, text_of
from tmfs.review.own_changes import OwnChange

# As in every diff that tmfs shows.
_CONTEXT = 3
_ID_DIGITS = 8


class Hunk(NamedTuple):
    """One part of a change that can be reverted by itself. With no `block`, it is all of the change."""

    id: str
    block: Block | None


def hunks_of(change: OwnChange) -> list[Hunk]:
    """In the order of the change's diff. An id depends only on the change, so it lasts as long as the history."""
    if same(change.old, change.new):
        return []
    old, new = text_of(change.old), text_of(change.new)
    found = blocks(old, new, _CONTEXT) if old is not None and new is not None else []
    subject = (change.path, _identity(change.old, old), _identity(change.new, new))
    parts: list[Block | None] = [*found] or [None]
    return [Hunk(hashlib.sha256(repr((subject, b)).encode()).hexdigest()[:_ID_DIGITS], b) for b in parts]


def _identity(file: File | None, text: bytes | None) -> object:
    if text is not None:
        return hashlib.sha256(text).digest()
    return file and (file.mode, file.content.size)


def without(change: OwnChange, hunks: Collection[Hunk]) -> File | None:
    """The file as the change would have left it without these hunks."""
    undone = [hunk.block for hunk in hunks if hunk.block]
    if len(undone) < len(hunks) or change.old is None or change.new is None:
        return change.old
    old, new = split_lines(change.old.content.whole()), split_lines(change.new.content.whole())
    for block in sorted(undone, key=lambda block: -block.new.start):
        new[block.new.start : block.new.stop] = old[block.old.start : block.old.stop]
    return change.new._replace(content=InMemory(b"".join(new)), modified=0)


def line_counts(old: File | None, new: File | None) -> tuple[int, int]:
    """How many lines were added and removed. A binary or very large file has none."""
    if any(file and file.content.size > LARGEST_TEXT for file in (old, new)):
        return 0, 0
    texts = [file.content.whole() if file else b"" for file in (old, new)]
    _, added, removed = pygit2.Patch.create_from(texts[0], texts[1], context_lines=0).line_stats
    return added, removed
