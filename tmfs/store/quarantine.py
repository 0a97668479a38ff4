"""Old content that no checkpoint holds, kept as plain files under random names."""

import fcntl
import os
from contextlib import suppress

from tmfs.settings import Settings
from tmfs.system import files

_FICLONE = 0x40049409


class NotKept(Exception):
    """A limit or a failure stood in the way; the argument says which, in words for the user."""


class Quarantine:
    def __init__(self, directory: str, settings: Settings) -> None:
        self.directory = directory
        self._settings = settings
        self._used: int | None = None
        os.makedirs(directory, exist_ok=True)

    def path(self, name: bytes) -> str:
        return f"{self.directory}/{name.decode()}"

    def measure(self) -> int:
        with os.scandir(self.directory) as entries:
            self._used = sum(entry.stat().st_size for entry in entries)
        return self._used

    def adopt(self, root: int, path: bytes, size: int) -> bytes | None:
        """Keep a file that is about to lose its only name, without copying. None if it cannot be linked."""
        name = self._reserve(size)
        try:
            os.link(path, self.path(name), src_dir_fd=root, follow_symlinks=False)
        except OSError:
            self._release(size)
            return None
        return name

    def copy(self, source: int, size: int) -> bytes:
        name = self._reserve(size)
        try:
            with files.opened(self.path(name), os.O_WRONLY | os.O_CREAT | os.O_EXCL) as target:
                try:
                    fcntl.ioctl(target, _FICLONE, source)
                except OSError:
                    self._check_copy(size)
                    files.write_chunks(target, files.read_chunks(source, size))
        except (OSError, NotKept) as error:
            self.discard(name, size)
            raise NotKept(error.strerror if isinstance(error, OSError) else str(error)) from None
        return name

    def discard(self, name: bytes, size: int) -> None:
        self._release(size)
        with suppress(FileNotFoundError):
            os.unlink(self.path(name))

    def sync(self, names: list[bytes]) -> None:
        if names:
            # A file that its owner cannot read was linked, not copied, so it is as durable as it ever was.
            paths = [path for name in names if os.access(path := self.path(name), os.R_OK)]
            files.sync([*paths, self.directory])

    def _reserve(self, size: int) -> bytes:
        used = self.measure() if self._used is None else self._used
        if 0 < self._settings.max_quarantine_bytes < used + size:
            raise NotKept("the quarantine is full")
        self._used = used + size
        return os.urandom(12).hex().encode()

    def _release(self, size: int) -> None:
        self._used = (self._used or size) - size

    def _check_copy(self, size: int) -> None:
        if 0 < self._settings.max_kept_copy_bytes < size:
            raise NotKept("too large to copy")
        space = os.statvfs(self.directory)
        if space.f_bavail * space.f_frsize - size < self._settings.min_free_bytes:
            raise NotKept("too little free disk space")
