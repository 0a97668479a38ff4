"""What a fork shows until it changes it: a checkpoint's tree, and its parent's ignored paths."""

import errno
import functools
import os
import re
import stat
from collections.abc import Iterator

from tmfs.fs.launch import Layers
from tmfs.fs.nodes import failure
from tmfs.fs.stored_files import StoredFiles, make_status
from tmfs.paths import ancestors, join, split
from tmfs.store import trees
from tmfs.store.entry import Entry, Kind
from tmfs.system import files

# A fork has its own repository. Python checks bytecode only by size and time, so the parent's could be stale.
_NEVER_INHERITED = (b".git", b"__pycache__")
# Where installers write down absolute paths: scripts, and editable installs.
_HOLDS_PATHS = re.compile(
    rb"(?:^|/)(?:\.?bin/[^/]+|pyvenv\.cfg|site-packages/(?:[^/]+\.(?:pth|egg-link)|_[^/]*editable[^/]*\.py"
    rb"|[^/]+/direct_url\.json))\Z"
)
_SECOND = 10**9


class Lower:
    """A fork's read-only layer. Its paths are those that files had when the fork was made."""

    def __init__(self, layers: Layers, stored: StoredFiles, mount_point: str) -> None:
        self._layers = layers
        self._stored = stored
        self._engine = stored.engine
        self._parent = os.fsencode(layers.parent)
        if layers.hold_parent:
            self._parent = b"/proc/self/fd/%d" % os.open(layers.parent, os.O_PATH | os.O_DIRECTORY)
        known_as = b"|".join(re.escape(os.fsencode(path)) for path in layers.parent_known_as)
        self._parent_path = re.compile(rb"(?:(?<![\w./-])|(?<=file://))(?:%s)(?![^/\s'\":;])" % known_as)
        self.own_path = os.fsencode(mount_point)
        self.ancestors = [os.fsencode(path) for path in layers.ancestors]
        self._relocated = functools.lru_cache(256)(self._relocate_file)

    def lenders(self) -> list[list[bytes]]:
        """The directories of Git objects that the fork borrows.

        Those inside the parent are read like its other files, which saves a second trip through FUSE.
        """
        return [
            [self._parent_path.sub(lambda _: self._parent, os.fsencode(path), 1) for path in paths]
            for paths in self._layers.lenders
        ]

    def _find(self, path: bytes) -> Entry | None:
        entry = trees.lookup(self._engine, self._layers.tree, path)
        if entry is None or not entry.is_left_out:
            return entry
        if entry.kind not in (Kind.IGNORED, Kind.OMITTED):
            return None
        # What lies in a left-out directory has that directory's entry, so the topmost such name decides.
        hidden = [above for above in (path, *ancestors(path)) if split(above)[1] in _NEVER_INHERITED]
        return None if hidden and not self.is_inherited(split(hidden[-1])[0]) else entry

    def is_inherited(self, path: bytes) -> bool:
        entry = self._find(path)
        return entry is not None and entry.is_left_out

    def can_change(self, path: bytes) -> bool:
        """Whether `path` shows the parent's live files, or is a directory that holds some."""
        entry = self._find(path)
        if entry is None or not entry.is_directory:
            return entry is not None and entry.is_left_out
        inside = self._engine.listing(entry.id).items()
        return any(child.is_left_out and name not in _NEVER_INHERITED for name, child in inside)

    def lstat(self, path: bytes) -> os.stat_result | None:
        if (entry := self._find(path)) is None:
            return None
        if not entry.is_left_out:
            return self._stored.status(path, entry, self._layers.created)
        real = files.lstat_or_none(self._in_parent(path))
        if real is None or (kind := stat.S_IFMT(real.st_mode)) not in (
            stat.S_IFREG,
            stat.S_IFDIR,
            stat.S_IFLNK,
        ):
            return None
        # It is shown as older than the fork's sources, so that `make` builds it again.
        earlier = (int(self._layers.created) - 1) * _SECOND + real.st_mtime_ns % _SECOND
        size, modified = real.st_size, min(real.st_mtime_ns, earlier)
        if (content := self._content(path, real)) is not None:
            size, modified = len(content), earlier  # so that no bytecode of the original is taken for it
        return make_status(b"\0%d %s" % (kind, path), real.st_mode, size, modified)

    def status_if_stored(self, path: bytes, id: bytes) -> os.stat_result | None:
        """The stat data of `path`, if the checkpoint has that object there."""
        entry = self._find(path)
        return self._stored.status(path, entry, self._layers.created) if entry and entry.id == id else None

    def names(self, path: bytes) -> dict[bytes, bool]:
        entry = self._find(path)
        if entry is None or entry.has_content:
            return {}
        if entry.is_left_out:
            try:
                return files.list_directory(None, self._in_parent(path))
            except (FileNotFoundError, NotADirectoryError):
                return {}
        names = {}
        for name, child in self._engine.listing(entry.id).items():
            if not child.is_left_out:
                names[name] = child.is_directory
            elif status := self.lstat(join(path, name)):
                names[name] = stat.S_ISDIR(status.st_mode)
        return names

    def readlink(self, path: bytes) -> bytes:
        entry = self._existing(path)
        return os.readlink(self._in_parent(path)) if entry.is_left_out else self._engine.read(entry.id)

    def open(self, path: bytes) -> int:
        entry = self._existing(path)
        if not entry.is_left_out:
            return self._stored.open(entry)
        content = self._content(path, os.lstat(self._in_parent(path)))
        return os.open(self._in_parent(path), files.READ) if content is None else files.in_memory(content)

    def chunks(self, path: bytes) -> Iterator[bytes]:
        """The content of a file. This may be called from any thread."""
        entry = self._existing(path)
        if not entry.is_left_out:
            yield from self._engine.chunks(entry.id)
            return
        descriptor = self.open(path)
        try:
            yield from files.read_chunks(descriptor, os.fstat(descriptor).st_size)
        finally:
            os.close(descriptor)

    def _existing(self, path: bytes) -> Entry:
        if (entry := self._find(path)) is None:
            raise failure(errno.ENOENT)
        return entry

    def _in_parent(self, path: bytes) -> bytes:
        return self._parent + b"/" + path

    def _content(self, path: bytes, real: os.stat_result) -> bytes | None:
        """An inherited file as the fork sees it, if that differs from the parent's."""
        if stat.S_ISREG(real.st_mode) and real.st_size <= files.CHUNK and _HOLDS_PATHS.search(path):
            return self._relocated(path, real.st_ctime_ns)
        return None

    def _relocate_file(self, path: bytes, version: int) -> bytes | None:
        try:
            with files.opened(self._in_parent(path), files.READ) as descriptor:
                content = b"".join(files.read_chunks(descriptor, files.CHUNK))
        except PermissionError:
            return None
        relocated = content if b"\0" in content else self._relocate(content)
        return None if relocated == content else relocated

    def _relocate(self, text: bytes) -> bytes:
        return self._parent_path.sub(lambda _: self.own_path, text)
