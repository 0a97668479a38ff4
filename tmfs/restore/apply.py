"""Changing the files, in small operations that can each be reversed after a crash.

New content is staged beside the workspace's files first. What it displaces waits in the same place
until the restore has committed, so a rollback needs no space and returns the very same inodes.
"""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tmfs.capture.live_files import read_path
from tmfs.paths import join, split
from tmfs.store.entry import Entry, Kind
from tmfs.store.trees import Change
from tmfs.system import files, syscalls
from tmfs.workspace.workspace import Workspace

_NO_FLAGS = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)
_OWNER_ALL = 0o700


class Operation(NamedTuple):
    do: Callable[[], None]
    # Looks at what is there, and is safe whether or not `do` ran.
    undo: Callable[[], None]


class Interfered(Exception):
    """Someone changed the path that is the argument while the restore ran."""


class Applier:
    def __init__(self, workspace: Workspace, write_root: int, staging: bytes, steps: list[Change]) -> None:
        """`steps` come parents first. One that changes nothing names a directory that may need unlocking."""
        self._workspace = workspace
        self._engine = workspace.engine
        self._root = write_root
        self._read_root = workspace.root
        self._staging = staging
        self._steps = steps

    def _slot(self, index: int, suffix: bytes) -> bytes:
        return join(self._staging, b"%d.%s" % (index, suffix))

    def unlocking(self) -> list[Operation]:
        directories = [
            (step.path, step.before.mode)
            for step in self._steps
            if _is_directory(step.before) and step.before
        ]
        return [
            self._chmod(path, mode, mode | _OWNER_ALL) for path, mode in directories if ~mode & _OWNER_ALL
        ]

    def stage(self) -> None:
        """Write out all new content. A damaged store or a full disk shows here, before anything has changed."""
        os.mkdir(self._staging, _OWNER_ALL, dir_fd=self._root)
        written = [self._staging]
        for index, (_, _, after) in enumerate(self._steps):
            slot = self._slot(index, b"new")
            if after and after.kind is Kind.LINK:
                os.symlink(self._engine.read(after.id), slot, dir_fd=self._root)
            elif after and after.kind is Kind.FILE:
                with files.opened(slot, os.O_WRONLY | os.O_CREAT | os.O_EXCL, self._root) as descriptor:
                    files.write_chunks(descriptor, self._engine.chunks(after.id))
                    os.fchmod(descriptor, after.mode)
                written.append(slot)
        self._workspace.sync(written)

    def operations(self) -> list[Operation]:
        removing, adding, locking = [], [], []
        for index, (path, before, after) in enumerate(self._steps):
            if before and before.has_content and after and after.has_content:
                adding.append(self._replace(index, path, after))
                continue
            if before and before.has_content:
                removing.append(self._take(index, path))
            elif before and not _is_directory(after):
                removing.append(self._rmdir(path, before.mode | _OWNER_ALL))
            if after and after.has_content:
                adding.append(self._put(index, path, after))
            elif after:
                working = (before if before and before.is_directory else after).mode | _OWNER_ALL
                if not _is_directory(before):
                    adding.append(self._mkdir(path, working))
                if working != after.mode:
                    locking.append(self._chmod(path, working, after.mode))
        return removing[::-1] + adding + locking[::-1]

    def verify(self) -> None:
        """Other writers do not stop, so look at what was displaced. Then make the new names durable."""
        for index, (path, before, _) in enumerate(self._steps):
            if before and before.has_content and before not in map(self._read, self._slots(index)):
                raise Interfered(path)
        self.sync_names()

    def sync_names(self) -> None:
        parents = {split(step.path)[0] for step in self._steps} | {self._staging}
        present = [path or b"." for path in parents if _is_directory(self._read(path))]
        self._workspace.sync(present)

    def clean_up(self, keep: Callable[[bytes, bytes], None]) -> None:
        """Remove the staging directory. What is in it that no checkpoint holds goes to `keep(slot, path)` first."""
        if self._read(self._staging) is None:
            return
        for name in files.list_directory(self._read_root, self._staging):
            slot, step = join(self._staging, name), self._steps[int(name.partition(b".")[0])]
            if self._read(slot) not in (step.before, step.after):
                keep(slot, step.path)
            os.unlink(slot, dir_fd=self._root)
        with self._root_unlocked():
            os.rmdir(self._staging, dir_fd=self._root)

    @contextmanager
    def _root_unlocked(self) -> Iterator[None]:
        mode = os.fstat(self._root).st_mode
        if ~mode & _OWNER_ALL:
            os.fchmod(self._root, mode | _OWNER_ALL)
        yield
        if ~mode & _OWNER_ALL:
            os.fchmod(self._root, mode)

    def _slots(self, index: int) -> list[bytes]:
        return [self._slot(index, b"new"), self._slot(index, b"old")]

    def _read(self, path: bytes) -> Entry | None:
        reading = read_path(self._read_root, path, self._engine.hash)
        return reading.entry if reading else None

    @contextmanager
    def _parent(self, path: bytes) -> Iterator[tuple[int, bytes]]:
        parent, name = split(path)
        try:
            with files.directory_at(self._root, parent) as directory:
                yield directory, name
        except OSError as error:
            if error.errno in (*files.MISSING, errno.EEXIST, errno.ENOTEMPTY):
                raise Interfered(path) from None
            raise

    def _move(self, source: bytes, target: bytes) -> None:
        """Rename, but never over anything."""
        try:
            with self._parent(source) as old, self._parent(target) as new:
                try:
                    syscalls.rename(*old, *new, syscalls.RENAME_NOREPLACE)
                except OSError as error:
                    if error.errno not in _NO_FLAGS:
                        raise
                    os.link(old[1], new[1], src_dir_fd=old[0], dst_dir_fd=new[0], follow_symlinks=False)
                    os.unlink(old[1], dir_fd=old[0])
        except Interfered:
            raise Interfered(target if source.startswith(self._staging) else source) from None

    def _take(self, index: int, path: bytes) -> Operation:
        slot = self._slot(index, b"old")

        def undo() -> None:
            if self._read(slot):
                self._move(slot, path)

        return Operation(lambda: self._move(path, slot), undo)

    def _put(self, index: int, path: bytes, after: Entry) -> Operation:
        slot = self._slot(index, b"new")

        def undo() -> None:
            if not self._read(slot) and self._read(path) == after:
                self._move(path, slot)

        return Operation(lambda: self._move(slot, path), undo)

    def _replace(self, index: int, path: bytes, after: Entry) -> Operation:
        slot = self._slot(index, b"new")
        take, put = self._take(index, path), self._put(index, path, after)

        def exchange() -> None:
            with self._parent(path) as live:
                syscalls.rename(self._root, slot, *live, syscalls.RENAME_EXCHANGE)

        def do() -> None:
            try:
                exchange()
            except OSError as error:
                if error.errno not in _NO_FLAGS:
                    raise
                take.do()
                put.do()

        def undo() -> None:
            if self._read(slot) not in (None, after) and self._read(path) == after:
                exchange()
            else:
                put.undo()
                take.undo()

        return Operation(do, undo)

    def _mkdir(self, path: bytes, mode: int) -> Operation:
        def make() -> None:
            with self._parent(path) as (directory, name):
                os.mkdir(name, mode, dir_fd=directory)
                with files.opened(name, files.DIRECTORY, directory) as made:
                    if os.fstat(made).st_mode & 0o7777 != mode:
                        os.fchmod(made, mode)

        def remove() -> None:
            with self._parent(path) as (directory, name):
                os.rmdir(name, dir_fd=directory)

        return Operation(make, remove)

    def _rmdir(self, path: bytes, mode: int) -> Operation:
        make, remove = self._mkdir(path, mode)
        return Operation(remove, make)

    def _chmod(self, path: bytes, old: int, new: int) -> Operation:
        def change(expected: int, mode: int) -> None:
            with self._parent(join(path, b".")) as (directory, _):
                if os.fstat(directory).st_mode & 0o7777 == expected:
                    os.fchmod(directory, mode)

        return Operation(lambda: change(old, new), lambda: change(new, old))


def reverse(operations: list[Operation]) -> None:
    for operation in reversed(operations):
        with suppress(
            Interfered
        ):  # it never ran, or someone has changed the path since, and their change stays
            operation.undo()


def _is_directory(entry: Entry | None) -> bool:
    return entry is not None and entry.is_directory
