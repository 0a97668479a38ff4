"""Changing the files, in small operations that can each be reversed after a crash.

What an operation displaces waits in the staging directory until the restore has committed, so a rollback
needs no space and returns the very same inodes.
"""

import errno
import functools
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tmfs.ledger.restores import Action, Step
from tmfs.paths import is_staging, join, split
from tmfs.restore.journal import marks
from tmfs.restore.journal.staging import BUSY, NEW, OLD, OWNER_ALL, Staging
from tmfs.restore.versions.content import Layers
from tmfs.restore.versions.sources import Interfered
from tmfs.store.entry import Entry
from tmfs.store.quarantine import Quarantine
from tmfs.system import files, syscalls
from tmfs.system.fault_points import Point, reach
from tmfs.workspace.workspace import Workspace

_NO_FLAGS = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


class Operation(NamedTuple):
    """`undo` looks at what is there, and is safe whether or not `do` ran."""

    do: Callable[[], None]
    undo: Callable[[], None]


class Applier:
    """The operations of one restore. `steps` come in the order of their paths."""

    def __init__(
        self,
        workspace: Workspace,
        write_root: int,
        staging: bytes,
        steps: Sequence[Step],
        quarantine: Quarantine,
    ) -> None:
        self._workspace = workspace
        self._root = write_root
        self._steps = steps
        self._quarantine = quarantine
        self.staging = Staging(workspace, write_root, staging, steps)
        # For each step that patches a file, what to write. A rollback does not need it.
        self.patches: dict[int, Layers] = {}

    def unlocking(self) -> list[Operation]:
        locked = [(s.source, s.before.mode) for s in self._steps if s.before and s.before.is_directory]
        return [
            self._chmod(path, mode, mode | OWNER_ALL) for path, mode in sorted(locked) if ~mode & OWNER_ALL
        ]

    def operations(self) -> list[Operation]:
        """First all that goes or moves is taken, deepest first. Then all that comes is put, from the top."""
        taking: list[tuple[bytes, Operation]] = []
        putting: list[Operation] = []
        locking: list[Operation] = []
        for index, step in enumerate(self._steps):
            path, before, after, action = step[:4]
            if action in (Action.RENAME, Action.DISCARD):
                taking.append((step.source, self._take(index, step.source)))
                putting += [self._put_renamed(index, step)] if action is Action.RENAME else []
            elif before and after and before.has_content and after.has_content:
                putting.append(self._alter(index, step, before, after))
            else:
                if before and before.has_content:
                    taking.append((step.source, self._take(index, step.source)))
                elif before and not (after and after.is_directory):
                    taking.append((step.source, self._rmdir(step.source, before.mode | OWNER_ALL)))
                if after and after.has_content:
                    putting.append(self._put(index, path, after))
                elif after:
                    stays = before if before and before.is_directory else None
                    working = (stays or after).mode | OWNER_ALL
                    putting += [] if stays else [self._mkdir(path, working, self.staging.slot(index, NEW))]
                    locking += [self._chmod(path, working, after.mode)] if working != after.mode else []
        taking.sort(key=lambda item: item[0], reverse=True)
        return [operation for _, operation in taking] + putting + locking[::-1]

    def displaced(self) -> dict[int, bytes]:
        """The slot of each file that was replaced or removed. Writers do not stop, so each is checked."""
        found = {}
        for index, step in enumerate(self._steps):
            if step.action is Action.REPLACE and step.before and step.before.has_content:
                slots = (self.staging.slot(index, kind) for kind in (NEW, OLD))
                if (slot := next((slot for slot in slots if self._is(slot, step.before)), None)) is None:
                    raise Interfered(step.source)
                found[index] = slot
        return found

    def sync_names(self) -> None:
        paths = {split(path)[0] for step in self._steps for path in (step.path, step.source)}
        statuses = (
            (path, files.lstat_or_none(path, self._workspace.root))
            for path in {*paths, *self.staging.directories}
        )
        self.staging.sync_directories(
            path for path, status in statuses if status and _is_readable_directory(status)
        )

    def _is(self, path: bytes, expected: Entry) -> bool:
        return marks.matches(self._workspace.root, path, self._workspace.engine, expected)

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
        reach(Point.BEFORE_RENAME)
        try:
            with self._parent(source) as old, self._parent(target) as new:
                try:
                    syscalls.rename(*old, *new, syscalls.RENAME_NOREPLACE)
                except OSError as error:
                    if error.errno not in _NO_FLAGS:
                        raise
                    _rename_without_flags(*old, *new)
        except Interfered:
            raise Interfered(target if is_staging(source) else source) from None

    def _take(self, index: int, path: bytes) -> Operation:
        slot = self.staging.slot(index, OLD)

        def undo() -> None:
            if self.staging.holds(slot):
                self._move(slot, path)

        return Operation(lambda: self._move(path, slot), undo)

    def _put(self, index: int, path: bytes, after: Entry) -> Operation:
        slot = self.staging.slot(index, NEW)

        def undo() -> None:
            if not self.staging.holds(slot) and self._is(path, after):
                self._move(path, slot)

        return Operation(lambda: self._move(slot, path), undo)

    def _put_renamed(self, index: int, step: Step) -> Operation:
        slot = self.staging.slot(index, OLD)

        def undo() -> None:
            if (
                status := files.lstat_or_none(step.path, self._workspace.root)
            ) and status.st_ino == step.inode:
                self._move(step.path, slot)

        return Operation(lambda: self._move(slot, step.path), undo)

    def _alter(self, index: int, step: Step, before: Entry, after: Entry) -> Operation:
        if step.action is Action.CHMOD:
            return self._chmod(step.path, before.mode, after.mode)
        if step.action is Action.PATCH:
            return self._patch(index, step, before, after)
        path, slot = step.path, self.staging.slot(index, NEW)
        take, put = self._take(index, path), self._put(index, path, after)

        def exchange() -> None:
            reach(Point.BEFORE_RENAME)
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
            if self.staging.holds(slot) and not self._is(slot, after) and self._is(path, after):
                exchange()
            else:
                put.undo()
                take.undo()

        return Operation(do, undo)

    def _patch(self, index: int, step: Step, before: Entry, after: Entry) -> Operation:
        """The file is patched in the staging directory, so that no program ever sees it half done."""
        old, busy = (self.staging.slot(index, kind) for kind in (OLD, BUSY))
        take = self._take(index, step.path)

        def do() -> None:
            take.do()
            if not self._is(old, before):
                raise Interfered(step.source)
            self._move(old, busy)
            layers = self.patches[index]
            self._write_ranges(busy, layers.shown, ((p.offset, p.data()) for p in layers.patches), after)
            self._move(busy, step.path)

        def undo() -> None:
            if not (self.staging.holds(old) or self.staging.holds(busy)) and self._is(step.path, after):
                self._move(step.path, busy)
            if self.staging.holds(busy):
                read = functools.partial(self._quarantine.read_range, step.ranges)
                ranges = (
                    (kept.offset, read(kept)) for kept in reversed(self._quarantine.ranges(step.ranges))
                )
                self._write_ranges(busy, None, ranges, before)
                self._move(busy, old)
            take.undo()

        return Operation(do, undo)

    def _write_ranges(
        self, slot: bytes, cut: int | None, ranges: Iterable[tuple[int, bytes]], goal: Entry
    ) -> None:
        size, modified = marks.size_and_time(goal) or (0, 0)
        os.chmod(slot, goal.mode | 0o600, dir_fd=self._root)
        with files.opened(slot, os.O_WRONLY | os.O_NOFOLLOW, self._root) as descriptor:
            for length in (size,) if cut is None else (cut, size):
                os.ftruncate(descriptor, length)
            for offset, data in ranges:
                files.write_at(descriptor, data, offset)
                reach(Point.MID_PATCH)
            os.fchmod(descriptor, goal.mode)
            os.utime(descriptor, ns=(modified, modified))
            os.fsync(descriptor)

    def _mkdir(self, path: bytes, mode: int, slot: bytes | None = None) -> Operation:
        def make() -> None:
            if slot and self.staging.holds(slot):  # it was staged, since it has extended attributes
                self._move(slot, path)
            else:
                with self._parent(path) as (directory, name):
                    os.mkdir(name, mode, dir_fd=directory)
            with self._parent(join(path, b".")) as (made, _):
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
            with self._parent(path or b".") as (directory, name):
                if (
                    found := os.lstat(name, dir_fd=directory).st_mode
                ) & 0o7777 == expected and not stat.S_ISLNK(found):
                    os.chmod(name, mode, dir_fd=directory)
                elif found & 0o7777 != mode:
                    raise Interfered(path)

        return Operation(lambda: change(old, new), lambda: change(new, old))


def run(operations: list[Operation]) -> None:
    for operation in operations:
        operation.do()
        reach(Point.AFTER_OPERATION)


def reverse(operations: list[Operation]) -> None:
    for operation in reversed(operations):
        # Either it never ran, or someone has changed the path since, and their change stays.
        with suppress(Interfered):
            operation.undo()


def _rename_without_flags(old_directory: int, old: bytes, new_directory: int, new: bytes) -> None:
    """For file systems such as NFS. A directory cannot be linked, and can replace only an empty one."""
    if stat.S_ISDIR(os.lstat(old, dir_fd=old_directory).st_mode):
        os.rename(old, new, src_dir_fd=old_directory, dst_dir_fd=new_directory)
    else:
        os.link(old, new, src_dir_fd=old_directory, dst_dir_fd=new_directory, follow_symlinks=False)
        os.unlink(old, dir_fd=old_directory)


def _is_readable_directory(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode) and bool(status.st_mode & stat.S_IRUSR)
