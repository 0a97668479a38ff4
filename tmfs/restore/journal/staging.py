"""The directory in the workspace where a restore's new files wait, and then the files that they displace.

Each volume inside the workspace that the restore touches has one of its own, under the same name.
"""

import logging
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from tmfs.ledger.restores import Action, Step
from tmfs.paths import join, printable, split
from tmfs.restore.journal import marks
from tmfs.restore.journal.steps import Job
from tmfs.restore.journal.volumes import Volumes
from tmfs.restore.versions.versions import File
from tmfs.store.entry import Kind
from tmfs.system import files
from tmfs.system.fault_points import Point, reach
from tmfs.workspace.workspace import Workspace

log = logging.getLogger(__name__)

OWNER_ALL = 0o700
# A step has up to three slots: for what it puts, what it displaces, and a file while it is being patched.
NEW, OLD, BUSY = b"new", b"old", b"busy"
_ACLS = (b"system.posix_acl_access", b"system.posix_acl_default")


class Staging:
    """Writes go through `write_root`, the mount, and reads to the real directory."""

    def __init__(self, workspace: Workspace, write_root: int, name: bytes, steps: Sequence[Step]) -> None:
        self._workspace = workspace
        self._root = write_root
        volumes = Volumes(workspace.root)
        self._of_step = [join(volumes.top_of(split(step.path)[0]), name) for step in steps]
        self.directories = sorted({name, *self._of_step})

    def slot(self, index: int, kind: bytes) -> bytes:
        return join(self._of_step[index], b"%d.%s" % (index, kind))

    def holds(self, slot: bytes) -> bool:
        return files.lstat_or_none(slot, self._workspace.root) is not None

    def fill(self, jobs: Sequence[Job]) -> None:
        """Write out all new content. A damaged store or a full disk shows here, before anything has changed."""
        written = {directory: [directory] for directory in self.directories}
        for directory in self.directories:
            os.mkdir(directory, OWNER_ALL, dir_fd=self._root)
        for index, (step, new, _, _) in enumerate(jobs):
            slot = self.slot(index, NEW)
            if new is None or step.action is not Action.REPLACE:
                continue
            if new.kind is Kind.LINK:
                os.symlink(new.content.whole(), slot, dir_fd=self._root)
            elif new.kind is Kind.FILE:
                self._write(slot, new)
                written[self._of_step[index]].append(slot)
            elif new.attributes and not (step.before and step.before.is_directory):
                os.mkdir(slot, OWNER_ALL, dir_fd=self._root)
                self._set_attributes(slot, new)
            reach(Point.FILE_STAGED)
        for paths in written.values():
            self._workspace.sync(paths)

    def sync_directories(self, paths: Iterable[bytes]) -> None:
        """Many are synced with one call for their whole file system, so each volume's go separately."""
        volumes, groups = Volumes(self._workspace.root), defaultdict(list)
        for path in paths:
            groups[volumes.top_of(path)].append(path or b".")
        for group in groups.values():
            self._workspace.sync(group)

    def _write(self, slot: bytes, new: File) -> None:
        with files.opened(slot, os.O_WRONLY | os.O_CREAT | os.O_EXCL, self._root) as descriptor:
            size = written = 0
            for chunk in new.content.chunks():
                if len(chunk) < files.CHUNK or not files.is_zeros(chunk):  # a hole stays a hole
                    files.write_at(descriptor, chunk, size)
                    written = size + len(chunk)
                size += len(chunk)
            if written < size:
                os.ftruncate(descriptor, size)
            self._set_attributes(slot, new)
            os.fchmod(descriptor, new.mode)
            os.utime(descriptor, ns=(new.modified, new.modified))

    def _set_attributes(self, slot: bytes, new: File) -> None:
        """They are set beneath the mount, since an older file server has none."""
        root, wanted = self._workspace.root, dict(new.attributes or ())
        if (inherited := files.extended_attributes(root, slot)) is None or new.attributes is None:
            return
        with files.opened(slot, os.O_RDONLY | os.O_NOFOLLOW, root) as descriptor:
            for name in {name for name, _ in inherited if name in _ACLS} - wanted.keys():
                os.removexattr(descriptor, name)
            # An ACL comes last, since it may take away the right to set the others.
            for name, value in sorted(wanted.items() - set(inherited), key=lambda item: item[0] in _ACLS):
                try:
                    os.setxattr(descriptor, name, value)
                except PermissionError:
                    if not name.startswith((b"security.", b"trusted.")):
                        raise
                    log.info("only root may set the attribute %s", printable(name))

    def clear(
        self, steps: Sequence[Step], committed: bool, keep: Callable[[bytes, bytes], None] | None
    ) -> None:
        """Remove the directories. Whatever in them is not kept elsewhere goes to `keep(slot, path)` first."""
        for directory in filter(self.holds, self.directories):
            self._clear(directory, steps, committed, keep)

    def _clear(
        self,
        directory: bytes,
        steps: Sequence[Step],
        committed: bool,
        keep: Callable[[bytes, bytes], None] | None,
    ) -> None:
        root, engine = self._workspace.root, self._workspace.engine
        for name, is_directory in files.list_directory(root, directory).items():
            slot, step = join(directory, name), steps[int(name.partition(b".")[0])]
            if step.action is Action.DISCARD and is_directory:
                shutil.rmtree(slot, dir_fd=self._root)
                continue
            is_made = step.action is Action.DISCARD or (is_directory and step.action is Action.REPLACE)
            expected = step.before if committed else step.after
            if keep and not is_made and not marks.matches(root, slot, engine, expected):
                keep(slot, step.path)
            (os.rmdir if is_directory else os.unlink)(slot, dir_fd=self._root)
            reach(Point.SLOT_CLEARED)
        with self._unlocked(split(directory)[0]):
            os.rmdir(directory, dir_fd=self._root)

    @contextmanager
    def _unlocked(self, path: bytes) -> Iterator[None]:
        with files.opened(path, files.DIRECTORY, self._root) if path else nullcontext(self._root) as top:
            mode = os.fstat(top).st_mode
            if ~mode & OWNER_ALL:
                os.fchmod(top, mode | OWNER_ALL)
            yield
            if ~mode & OWNER_ALL:
                os.fchmod(top, mode)
