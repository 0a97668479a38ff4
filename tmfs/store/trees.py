"""Reading whole trees, on either engine."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from tmfs.paths import join
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, Kind, shallow

_FLUSH_EVERY = 5000


class Change(NamedTuple):
    """A path's entries in two trees. None means that the tree has nothing there."""

    path: bytes
    before: Entry | None
    after: Entry | None

    @property
    def status(self) -> str:
        if self.before is None:
            return "added"
        return "deleted" if self.after is None else "modified"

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


def with_entries(engine: Engine, tree: bytes, entries: dict[bytes, Entry]) -> bytes:
    """A tree with more entries. Those whose name is taken, or whose directory is missing, are left out."""
    listing = dict(engine.listing(tree))
    below: dict[bytes, dict[bytes, Entry]] = {}
    for path, entry in entries.items():
        name, slash, rest = path.partition(b"/")
        if not slash:
            listing.setdefault(name, entry)
        elif name in listing and listing[name].is_directory:
            below.setdefault(name, {})[rest] = entry
    for name, inner in below.items():
        listing[name] = listing[name]._replace(id=with_entries(engine, listing[name].id, inner))
    return engine.put_listing(listing) if entries else tree


class Copier:
    """Copies trees from one engine to another, each object once. The source is not trusted."""

    def __init__(self, source: Engine, target: Engine) -> None:
        self._source = source
        self._target = target
        self._trees: dict[bytes, bytes] = {}
        self._files: dict[bytes, bytes] = {}

    def tree(self, id: bytes) -> bytes:
        if id not in self._trees:
            listing = {name: self._entry(name, entry) for name, entry in self._source.listing(id).items()}
            self._trees[id] = self._target.put_listing(listing)
        return self._trees[id]

    def tree_without(self, id: bytes, paths: Collection[bytes]) -> bytes:
        """Copy a tree in which `paths` are only marked as ignored, so that their content is not copied."""
        if not paths:
            return self.tree(id)
        listing = {}
        for name, entry in self._source.listing(id).items():
            inner = [path.removeprefix(name + b"/") for path in paths if path.startswith(name + b"/")]
            if name in paths:
                listing[name] = Entry(Kind.IGNORED)
            elif inner and entry.is_directory:
                listing[name] = entry._replace(id=self.tree_without(entry.id, inner))
            else:
                listing[name] = self._entry(name, entry)
        return self._target.put_listing(listing)

    def file(self, id: bytes) -> bytes:
        if id not in self._files:
            self._files[id] = self._target.put_stream(self._source.size(id), self._source.chunks(id))
            if not len(self._files) % _FLUSH_EVERY:  # so that a copy that is cut short need not start over
                self._target.flush()
        return self._files[id]

    def _entry(self, name: bytes, entry: Entry) -> Entry:
        if (
            name in (b"", b".", b"..")
            or b"/" in name
            or b"\0" in name
            or (name == b".git" and not entry.is_left_out)
        ):
            raise ValueError(f"no checkpoint holds a file named {name!r}")
        if entry.is_left_out:
            return entry
        return Entry(
            entry.kind, entry.mode & 0o7777, (self.tree if entry.is_directory else self.file)(entry.id)
        )
