"""Reading whole trees, on either engine."""

from collections.abc import Iterator
from typing import NamedTuple

from tmfs.paths import join
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, Kind, shallow


class Change(NamedTuple):
    path: bytes
    before: Entry | None
    after: Entry | None

    @property
    def status(self) -> str:
        if self.before is None:
            return "added"
        return "deleted" if self.after is None else "modified"

    @property
    def op(self) -> str:
        """As the ledger calls it."""
        return {"added": "create", "deleted": "delete", "modified": "write"}[self.status]

    @property
    def is_of_file(self) -> bool:
        return any(entry and entry.has_content for entry in (self.before, self.after))

    @property
    def is_left_out(self) -> bool:
        return any(entry and entry.is_left_out for entry in (self.before, self.after))


def lookup(engine: Engine, tree: bytes, path: bytes) -> Entry | None:
    """The entry at `path`, or the mark of the left-out directory that it lies in."""
    entry: Entry | None = Entry(Kind.DIRECTORY, 0o755, tree)
    for name in path.split(b"/") if path else ():
        if entry is None or entry.has_content:
            return None
        if entry.is_left_out:
            return entry
        entry = engine.listing(entry.id).get(name)
    return entry


def diff(engine: Engine, old: bytes | None, new: bytes | None, under: bytes = b"") -> Iterator[Change]:
    """Every path that differs, parents first, without reading the subtrees that are equal."""
    if old == new:
        return
    before = engine.listing(old) if old else {}
    after = engine.listing(new) if new else {}
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        was, now = before.get(name), after.get(name)
        change = Change(join(under, name), shallow(was), shallow(now))
        if change.before != change.after:
            yield change
        # What a left-out directory holds is unknown, which is not the same as nothing.
        if not change.is_left_out:
            yield from diff(engine, _subtree(was), _subtree(now), change.path)


def walk(engine: Engine, tree: bytes, under: bytes = b"") -> Iterator[tuple[bytes, Entry]]:
    """Every path of a tree, parents first."""
    for name, entry in sorted(engine.listing(tree).items()):
        yield join(under, name), entry
        if entry.is_directory:
            yield from walk(engine, entry.id, join(under, name))


def _subtree(entry: Entry | None) -> bytes | None:
    return entry.id if entry and entry.is_directory else None
