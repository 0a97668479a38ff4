"""The Git engine: a bare shadow repository that plain `git` can read.

Git trees hold exactly the files. What they cannot say (permission bits, names that were left out)
lives in a parallel *attributes* tree, present only above the directories that need it. A listing's
id is its Git tree's id, followed by its attributes tree's if it has one.

Objects are streamed here rather than by libgit2, which would load them whole and hold the GIL.
"""

import functools
import hashlib
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import pygit2
from isal import isal_zlib as zlib

from tmfs.errors import TmfsError
from tmfs.store.engine import TREE, Engine, Hash, Roots, damaged
from tmfs.store.entry import LINK_MODE, Entry, Kind, Listing
from tmfs.system import files

log = logging.getLogger(__name__)


_COMMIT = b"commit"
ID_BYTES = 20
_TREE_ROW = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
_FILE, _EXECUTABLE, _LINK, _DIRECTORY = b"100644", b"100755", b"120000", b"40000"
_IMPLIED = {
    _FILE: (Kind.FILE, 0o644),
    _EXECUTABLE: (Kind.FILE, 0o755),
    _LINK: (Kind.LINK, LINK_MODE),
    _DIRECTORY: (Kind.DIRECTORY, 0o755),
}
# In an attributes tree: one blob of exceptions, and a subtree "_<name>" for each directory with its own.
_EXCEPTIONS = b"exceptions"
_exceptions_decoder = msgspec.msgpack.Decoder(list[tuple[bytes, Kind, int]])

# libgit2 would otherwise map and cache packs by the gigabyte.
pygit2.option(pygit2.enums.Option.SET_MWINDOW_SIZE, 4 << 20)
pygit2.option(pygit2.enums.Option.SET_MWINDOW_MAPPED_LIMIT, 32 << 20)
pygit2.option(pygit2.enums.Option.SET_CACHE_MAX_SIZE, 16 << 20)

_Row = tuple[bytes, bytes, bytes]  # Git mode, name, id


class GitEngine(Engine):
    """Stores a project's checkpoints as Git objects, and can share the packs of its repository."""

    name = "git"

    def prepare(self) -> None:
        if not os.path.exists(f"{self.directory}/HEAD"):
            pygit2.init_repository(self.directory, bare=True)
        super().prepare()

    @functools.cached_property
    def _repository(self) -> pygit2.Repository:
        return pygit2.Repository(self.directory)

    @functools.cached_property
    def _packs(self) -> pygit2.Odb:
        return pygit2.Odb(self._objects)

    def _write_listing(self, listing: Listing) -> bytes:
        rows: list[_Row] = []
        attributes: list[_Row] = []
        exceptions: list[tuple[bytes, Kind, int]] = []
        for name, (kind, mode, id) in listing.items():
            if kind is Kind.FILE:
                git_mode = _EXECUTABLE if mode & 0o100 else _FILE
            elif kind is Kind.LINK:
                git_mode = _LINK
            elif kind is Kind.DIRECTORY:
                git_mode = _DIRECTORY
                if len(id) > ID_BYTES:
                    attributes.append((_DIRECTORY, b"_" + name, id[ID_BYTES:]))
            else:
                exceptions.append((name, kind, mode))
                continue
            rows.append((git_mode, name, id[:ID_BYTES]))
            if mode != _IMPLIED[git_mode][1]:
                exceptions.append((name, kind, mode))
        if exceptions:
            attributes.append((_FILE, _EXCEPTIONS, self.put(msgspec.msgpack.encode(sorted(exceptions)))))
        return self._put_tree(rows) + (self._put_tree(attributes) if attributes else b"")

    def _read_listing(self, id: bytes) -> Listing:
        rows = self._read_tree(id[:ID_BYTES])
        listing = {name: Entry(*_IMPLIED[git_mode], child) for git_mode, name, child in rows}
        for _, name, child in self._read_tree(id[ID_BYTES:]) if len(id) > ID_BYTES else ():
            if name != _EXCEPTIONS:
                directory = listing[name[1:]]
                listing[name[1:]] = directory._replace(id=directory.id + child)
                continue
            for exception, kind, mode in _exceptions_decoder.decode(self.read(child)):
                listing[exception] = Entry(kind, mode, listing[exception].id if exception in listing else b"")
        return listing

    def _put_tree(self, rows: list[_Row]) -> bytes:
        # Written raw, because libgit2's builder refuses names that a working directory may hold.
        rows.sort(key=lambda row: row[1] + b"/" if row[0] is _DIRECTORY else row[1])
        return self.put(b"".join([b"%s %s\0%s" % row for row in rows]), TREE)

    def _read_tree(self, id: bytes) -> list[_Row]:
        return _TREE_ROW.findall(self.read(id, TREE))

    def commit(self, tree: bytes, parent: bytes | None, message: str, time: float) -> bytes:
        try:
            if parent and self.read(parent, _COMMIT).startswith(b"tree " + tree[:ID_BYTES].hex().encode()):
                return parent
        except TmfsError:
            parent = None  # damage to an old checkpoint must not stop new ones
        author = f"tmfs <tmfs@localhost> {int(time)} +0000"
        lines = [f"tree {tree[:ID_BYTES].hex()}", *([f"parent {parent.hex()}"] if parent else [])]
        lines += [f"author {author}", f"committer {author}", "", message, ""]
        return self.put("\n".join(lines).encode(), _COMMIT)

    def publish(self, name: str, tree: bytes, commit: bytes | None) -> None:
        self._point(name, commit or tree[:ID_BYTES])
        if attributes := tree[ID_BYTES:]:
            self._point(f"attributes/{attributes.hex()}", attributes)

    def unpublish(self, name: str) -> None:
        with suppress(KeyError):
            self._repository.references.delete(f"{self.ref_prefix}/{name}")

    def _point(self, name: str, id: bytes) -> None:
        path = f"{self.directory}/{self.ref_prefix}/{name}"
        try:
            # A loose ref is one line. libgit2 takes a fifth of a whole checkpoint's time to write it.
            self._place(path, self._write([b"%s\n" % id.hex().encode()]))
        except OSError as error:
            # The ledger names every checkpoint, so only plain `git` misses the ref.
            log.warning("could not write the ref %s: %s", name, error)

    def collect(self, roots: Roots, *, repack: bool = False) -> None:
        """Refs go before objects, so that plain `git` never finds one that leads nowhere."""
        held = self.put_listing({id.hex().encode(): Entry(Kind.FILE, 0o644, id) for id in roots.files})
        self.settle()
        live = self._mark(roots._replace(trees={*roots.trees, held})) | set(roots.commits.values())
        self.publish("displaced/all", held, None)
        for reference in self._repository.references.objects:
            name = reference.name.removeprefix(f"{self.ref_prefix}/")
            stale = name.startswith("checkpoints/") and name not in roots.commits
            if stale or (isinstance(reference.target, pygit2.Oid) and reference.target.raw not in live):
                reference.delete()
        orphans = [id.hex() for id in set(roots.commits.values()) if self._lacks_parent(id, live)]
        files.save(f"{self.directory}/shallow", "".join(f"{id}\n" for id in sorted(orphans)).encode())
        if repack:
            self._unpack(live)
        self._sweep(live)

    def _lacks_parent(self, commit: bytes, live: set[bytes]) -> bool:
        with suppress(TmfsError):
            parent = re.search(rb"^parent (\w+)", self.read(commit, _COMMIT), re.MULTILINE)
            return parent is not None and bytes.fromhex(parent[1].decode()) not in live
        return False

    def _unpack(self, live: set[bytes]) -> None:
        """A pack cannot be thinned, so take out what is needed and delete it."""
        for id in live:
            if len(id) == ID_BYTES and self._is_packed(id):
                kind, content = self._packs.read(id.hex())
                name = pygit2.enums.ObjectType(kind).name or ""
                self._unsynced[id] = self._write(self._encode(name.lower().encode(), len(content), [content]))
        self.flush()
        for path in sorted(Path(self._objects, "pack").iterdir()):  # each index before its pack
            path.unlink()
        self._reopen()

    def _parts(self, listing: bytes) -> Iterable[bytes]:
        yield listing[:ID_BYTES]
        if attributes := listing[ID_BYTES:]:
            yield attributes
            yield from (id for _, name, id in self._read_tree(attributes) if name == _EXCEPTIONS)

    def loose_file(self, id: bytes) -> str | None:
        return path if os.path.exists(path := self._path(id)) else None

    def size(self, id: bytes) -> int:
        if self._is_packed(id):
            return int(self._packs.read_header(id.hex())[1])
        with self._open(id) as file:
            header = next(_inflate(id, file, 512), b"").partition(b"\0")[0]
        if not (size := header.partition(b" ")[2]).isdigit():
            raise damaged(id, "has no header")
        return int(size)

    def _stored_chunks(self, id: bytes) -> Iterator[bytes]:
        if not self._is_packed(id):
            return super()._stored_chunks(id)
        try:
            return iter([self._packs.read(id.hex())[1]])
        except (pygit2.GitError, OSError, ValueError) as error:
            raise damaged(id, f"cannot be read from its pack ({error})") from None

    def _has_packed(self, id: bytes) -> bool:
        return self._any_packs and self._packs.exists(id.hex())

    @functools.cached_property
    def _any_packs(self) -> bool:
        return any(Path(self._objects, "pack").glob("*.idx"))

    def borrow_packs(self, packs: int, most_bytes: int) -> None:
        """Hard-link a repository's packs, given their directory, so that what they hold need not be compressed."""
        names = [name for name in os.listdir(packs) if name.startswith("pack-") and name.endswith(".pack")]
        sizes = {name: os.stat(name, dir_fd=packs).st_size for name in names}
        for name in names if sum(sizes.values()) <= most_bytes else ():
            with files.opened(name, files.READ, packs) as pack:
                digest = hashlib.sha1()
                for chunk in files.read_chunks(pack, sizes[name] - ID_BYTES):
                    digest.update(chunk)
                if digest.digest() != os.pread(pack, ID_BYTES, max(0, sizes[name] - ID_BYTES)):
                    continue
            for part in (name, name.removesuffix("pack") + "idx"):
                os.link(part, linked := f"{self._objects}/pack/{part}", src_dir_fd=packs)
                files.sync([linked, os.path.dirname(linked)])
        self._reopen()

    def _reopen(self) -> None:
        for name in ("_packs", "_any_packs", "_repository"):
            self.__dict__.pop(name, None)

    def _is_packed(self, id: bytes) -> bool:
        if id in self._unsynced or os.path.exists(self._path(id)):
            return False
        try:
            return self._packs.exists(id.hex())
        except (pygit2.GitError, OSError) as error:
            raise damaged(id, f"cannot be looked up ({error})") from None

    def _new_hash(self, type: bytes, size: int) -> Hash:
        return hashlib.sha1(b"%s %d\0" % (type, size))

    def _encode(self, type: bytes, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
        compressor = zlib.compressobj(1)
        pending = compressor.compress(b"%s %d\0" % (type, size))
        for chunk in chunks:
            pending += compressor.compress(chunk)
            if len(pending) > files.CHUNK:
                yield pending
                pending = b""
        yield pending + compressor.flush()

    def _decode(self, id: bytes, file: BinaryIO) -> Iterator[bytes]:
        chunks = _inflate(id, file, files.CHUNK)
        yield next(chunks, b"").partition(b"\0")[2]
        yield from chunks


def _inflate(id: bytes, file: BinaryIO, step: int) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    while not stream.eof:
        compressed = stream.unconsumed_tail or file.read(min(step, 1 << 17))
        try:
            chunk = stream.decompress(compressed, step)
        except zlib.error:  # type: ignore[misc]
            raise damaged(id, "is corrupt") from None
        if chunk:
            yield chunk
        elif not compressed:
            raise damaged(id, "is cut short")
