"""`.tm/`: every checkpoint as a read-only directory."""

import errno
import os
import stat
import time

from tmfs.fs import borrowed_objects
from tmfs.fs.nodes import LONG, SHORT, failure
from tmfs.fs.overlay.links import OUTSIDE, Outside
from tmfs.fs.stored_files import StoredFiles, make_status
from tmfs.ledger.checkpoints import Checkpoint, Checkpoints, id_of, name_of
from tmfs.paths import within
from tmfs.store import trees
from tmfs.store.entry import Entry

NAME = b".tm"
CHECKPOINTS = b"checkpoints"
_INSIDE = CHECKPOINTS + b"/"
_MOST_CACHED = 256


class History:
    """The backing of the `.tm` view. It reads the ledger and store itself, and so needs no orchestrator."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        stored: StoredFiles,
        lenders: list[list[bytes]],
        outside: Outside | None = None,
    ) -> None:
        self._outside = outside
        self._borrowed = borrowed_objects.Borrowed(lenders)
        self._checkpoints = checkpoints
        self._stored = stored
        self._known: dict[bytes, Checkpoint] = {}
        self._started = time.time_ns()

    def root_number(self) -> int:
        return make_status(NAME + b"/", 0, 0, 0).st_ino

    def forget(self) -> None:
        self._known.clear()

    def lstat(self, path: bytes) -> os.stat_result | None:
        identity = NAME + b"/" + path
        if path.startswith(_INSIDE):
            found = self._find(path)
            return found and self._stored.status(identity, found[1], found[0].time)
        if within(path, borrowed_objects.NAME):
            return self._borrowed.lstat(path)
        if self._outside and within(path, OUTSIDE):
            return self._outside.lstat(path)
        links = self._links()
        if path in links:
            # The kernel caches a link's text, so one that leads elsewhere must be another inode.
            return make_status(identity + links[path], stat.S_IFLNK | 0o777, len(links[path]), self._started)
        if path in (b"", CHECKPOINTS, b"branches") or any(link.startswith(path + b"/") for link in links):
            # Other users may be allowed into the mount, and the mode is all that keeps them out of here.
            return make_status(identity, stat.S_IFDIR | (0o555 if path else 0o500), 4096, self._started)
        return None

    def names(self, path: bytes) -> list[bytes]:
        if path == CHECKPOINTS:
            return [name_of(id).encode() for id in self._checkpoints.ids()]
        if path.startswith(_INSIDE):
            listing = self._stored.engine.listing(self._entry(path).id)
            return [name for name, entry in listing.items() if not entry.is_left_out]
        if within(path, borrowed_objects.NAME):
            return self._borrowed.names(path)
        if self._outside and within(path, OUTSIDE):
            return self._outside.names(path)
        prefix = path + b"/" if path else b""
        below = [p[len(prefix) :] for p in (CHECKPOINTS, b"branches", *self._links()) if p.startswith(prefix)]
        return sorted({p.partition(b"/")[0] for p in below})

    def readlink(self, path: bytes) -> bytes:
        if path.startswith(_INSIDE):
            return self._stored.engine.read(self._entry(path).id)
        if self._outside and within(path, OUTSIDE):
            return self._outside.readlink(path)
        if target := self._links().get(path):
            return target
        raise failure(errno.ENOENT)

    def open(self, path: bytes, flags: int, mode: int = 0) -> int:
        if within(path, borrowed_objects.NAME):
            return self._borrowed.open(path)
        return self._stored.open(self._entry(path))

    def number(self, status: os.stat_result) -> int:
        return status.st_ino

    def lifetime(self, path: bytes) -> int:
        return LONG if path.startswith(_INSIDE) else SHORT if within(path, borrowed_objects.NAME) else 0

    def _links(self) -> dict[bytes, bytes]:
        heads = {b"branches/" + name.encode(): id for name, id in self._checkpoints.branch_heads().items()}
        if latest := self._checkpoints.latest():
            heads[b"latest"] = latest.id
        return {p: b"../" * p.count(b"/") + _INSIDE + name_of(id).encode() for p, id in heads.items()}

    def _find(self, path: bytes) -> tuple[Checkpoint, Entry] | None:
        name, _, inside = path[len(_INSIDE) :].partition(b"/")
        checkpoint = self._known.get(name) or self._checkpoints.find(id_of(os.fsdecode(name)))
        if checkpoint is None:
            return None
        if len(self._known) > _MOST_CACHED:
            self._known.clear()
        self._known[name] = checkpoint
        entry = trees.lookup(self._stored.engine, checkpoint.tree, inside)
        return (checkpoint, entry) if entry and not entry.is_left_out else None

    def _entry(self, path: bytes) -> Entry:
        if found := self._find(path):
            return found[1]
        raise failure(errno.ENOENT)
