"""Turning the last tree and a set of changed paths into the next tree."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from tmfs.capture.live_files import inode_of, read_entry, signature
from tmfs.git.ignore_rules import Rules
from tmfs.git.repository import Repository
from tmfs.ledger.workspaces import DIRECTORY_SIGNATURE, StatCache
from tmfs.paths import is_staging, join
from tmfs.settings import PreservedPaths
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, Kind, Listing
from tmfs.system import files

_IGNORED = Entry(Kind.IGNORED)
_LARGEST_IGNORE_FILE = 1 << 20


class Layered(Protocol):
    """What a scan needs to know of a workspace that may lie over a checkpoint, as a fork does."""

    def unchanged(self, path: bytes, status: os.stat_result) -> Entry | None: ...
    def take_over(self, path: bytes, *, directory: bool) -> None: ...


class Wanted:
    """The changed paths below one directory."""

    __slots__ = ("below", "itself")

    def __init__(self) -> None:
        self.below: dict[bytes, Wanted] = {}
        self.itself = False

    @classmethod
    def of(cls, paths: Iterable[bytes]) -> "Wanted":
        root = cls()
        for path in paths:
            node = root
            for name in path.split(b"/"):
                node = node.below.get(name) or node.below.setdefault(name, cls())
            node.itself = True
        return root

    def changes_rules(self) -> bool:
        git = self.below.get(b".git")
        return b".gitignore" in self.below or bool(git and (git.itself or b"info" in git.below))


_NOTHING = Wanted()


class _Place(NamedTuple):
    """A directory that is being read, and what decides which of its names are captured."""

    descriptor: int
    path: bytes
    rules: Rules
    repository: Repository | None
    repository_path: bytes
    # Inside an ignored directory, only what Git tracks is captured.
    in_ignored: bool = False
    # Whether an ignore file here or above has just changed.
    has_new_rules: bool = False


class Scanner:
    """One capture. It reads the changed paths, and rewrites only the listings above them."""

    def __init__(
        self,
        engine: Engine,
        cache: StatCache,
        preserved: PreservedPaths,
        repository_at: Callable[[bytes], tuple[Repository, Rules]],
        source: Layered,
        progress: Callable[[int], None],
        too_large: float,
    ) -> None:
        self._engine = engine
        self._cache = cache
        self._preserved = preserved
        self._repository_at = repository_at
        self._source = source
        self._progress = progress
        self._too_large = too_large
        self._seen = 0
        # For the stat cache: the path, inode, size and signature of what was read, and the paths that went.
        self.signatures: list[tuple[bytes, int, int, bytes]] = []
        self.gone: list[bytes] = []
        self.problems: dict[bytes, str] = {}
        self.hard_linked: set[bytes] = set()
        # The directories that hold a repository of their own.
        self.nested: set[bytes] = set()

    def scan(
        self,
        root: int,
        outer: tuple[Repository | None, Rules],
        tree: bytes | None,
        wanted: Wanted,
        whole: bool,
    ) -> bytes:
        """Return the new tree. With `whole`, files that are not `wanted` are checked by their stat data too."""
        return self._directory(_Place(root, b"", outer[1], outer[0], b""), tree, wanted, whole)

    def _directory(self, place: _Place, tree: bytes | None, wanted: Wanted, whole: bool) -> bytes:
        old = self._engine.listing(tree) if tree else {}
        if wanted.changes_rules():
            place = place._replace(has_new_rules=True)
        whole = whole or tree is None or place.has_new_rules
        names = files.list_directory(place.descriptor) if whole else wanted.below
        present = names if whole else old
        if place.path and b".git" in present:
            self.nested.add(place.path)
            repository, rules = self._repository_at(place.path)
            place = place._replace(
                rules=rules, repository=repository, repository_path=place.path, in_ignored=False
            )
        if b".gitignore" in present:
            place = place._replace(rules=place.rules.adding(_ignore_file(place.descriptor)))
        new: Listing = {} if whole else dict(old)
        for name in names:
            entry = self._entry(place, name, old.get(name), wanted.below.get(name, _NOTHING), whole)
            if entry is None:
                new.pop(name, None)
            else:
                new[name] = entry
        for name in old if whole else names:
            if name in old and (name not in new or new[name].kind is not old[name].kind):
                self.gone.append(join(place.path, name))
        return tree if tree and new == old else self._engine.put_listing(new)

    def _entry(
        self, place: _Place, name: bytes, old: Entry | None, wanted: Wanted, whole: bool
    ) -> Entry | None:
        path = join(place.path, name)
        if not name or is_staging(path):
            return None
        try:
            status = files.lstat_or_none(name, place.descriptor)
        except OSError as error:
            return self._unreadable(path, error)
        if status is None:
            return None
        if name == b".git":
            return _IGNORED
        is_directory = stat.S_ISDIR(status.st_mode)
        ignored = place.in_ignored or path in self._preserved or place.rules.ignore(name, is_directory)
        if ignored and ((old == _IGNORED and not whole) or not self._tracked(place, path, old)):
            return _IGNORED
        known = self._source.unchanged(path, status)
        # A directory's known listing was made under the rules of its time, which may not be today's.
        if known and (not is_directory or (known == old and not place.has_new_rules)):
            return known
        if is_directory:
            if not ignored:
                self._source.take_over(path, directory=True)
            self._note_directory(path, status, is_new=old is None or wanted.itself, whole=whole)
            return self._subdirectory(place._replace(in_ignored=ignored), name, old, wanted, whole)

        self._seen += 1
        self._progress(self._seen)
        if status.st_nlink > 1:
            self.hard_linked.add(path)
        if status.st_size >= self._too_large and stat.S_ISREG(status.st_mode):
            self.problems[path] = f"over the size limit ({status.st_size:,} bytes)"
            self.signatures.append((path, inode_of(status), status.st_size, signature(status)))
            return Entry(Kind.OMITTED)
        if (
            old
            and old.has_content
            and wanted is _NOTHING
            and self._cache.signature(path) == signature(status)
        ):
            return old
        self._source.take_over(path, directory=False)
        began = time.time_ns()
        reading = read_entry(place.descriptor, name, self._engine.put_stream)
        if reading is None:
            return None
        if reading.entry.is_directory:  # it has just become one
            return self._subdirectory(place, name, None, wanted, whole)
        if reading.problem:
            self.problems[path] = reading.problem
        if reading.entry.has_content:
            self.signatures.append(
                (
                    path,
                    inode_of(reading.status),
                    reading.status.st_size,
                    reading.trusted_signature(began),
                )
            )
        return reading.entry

    def _note_directory(self, path: bytes, status: os.stat_result, *, is_new: bool, whole: bool) -> None:
        """A directory's inode is cached so that its rename can be recognised."""
        if is_new or (whole and self._cache.inode(path) != inode_of(status)):
            self.signatures.append((path, inode_of(status), 0, DIRECTORY_SIGNATURE))

    def _subdirectory(
        self, place: _Place, name: bytes, old: Entry | None, wanted: Wanted, whole: bool
    ) -> Entry | None:
        path = join(place.path, name)
        try:
            descriptor = os.open(name, files.DIRECTORY, dir_fd=place.descriptor)
        except OSError as error:
            return None if error.errno in files.MISSING else self._unreadable(path, error)
        try:
            mode = stat.S_IMODE(os.fstat(descriptor).st_mode)
            inside = place._replace(descriptor=descriptor, path=path, rules=place.rules.inside(name))
            tree = old.id if old and old.is_directory else None
            # A directory that was itself written may be another one under the same name.
            return Entry(Kind.DIRECTORY, mode, self._directory(inside, tree, wanted, whole or wanted.itself))
        except PermissionError as error:
            if os.access(".", os.R_OK | os.X_OK, dir_fd=descriptor):
                raise  # the directory is readable, so it was the store that failed
            return self._unreadable(path, error)
        finally:
            os.close(descriptor)

    def _unreadable(self, path: bytes, error: OSError) -> Entry:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EIO):
            raise error
        self.problems[path] = str(error.strerror)
        return Entry(Kind.UNREADABLE)

    def _tracked(self, place: _Place, path: bytes, old: Entry | None) -> bool:
        if place.repository is None:
            return False
        tracked = place.repository.tracks(path[len(place.repository_path) :].lstrip(b"/"))
        return bool(old and not old.is_left_out) if tracked is None else tracked


def _ignore_file(directory: int) -> bytes:
    try:
        with files.opened(b".gitignore", files.READ, directory) as descriptor:
            size = min(os.fstat(descriptor).st_size, _LARGEST_IGNORE_FILE)
            return b"".join(files.read_chunks(descriptor, size))
    except OSError:
        return b""  # as in Git: a link, a directory or an unreadable file gives no rules
