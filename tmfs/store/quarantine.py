"""Old content that no checkpoint holds, kept as single files under random names."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import suppress

from tmfs.settings import Settings
from tmfs.store.sealing import Seal, Tampered
from tmfs.system import files

_FICLONE = 0x40049409
_SEALED = ".sealed"
_SEALED_AT_ONCE = 256
_ESTIMATE_SECONDS = 60


class NotKept(Exception):
    """A limit or a failure stood in the way; the argument says which, in words for the user."""


class Quarantine:
    def __init__(self, directory: str, settings: Settings, seal: Seal | None) -> None:
        self.directory = directory
        self.settings = settings
        self._seal = seal
        self._used: int | None = None
        self._measured = 0.0
        os.makedirs(directory, exist_ok=True)

    def path(self, name: bytes) -> str:
        """Where the file is. Until a migration has got to it, a plain one is as good."""
        plain = f"{self.directory}/{name.decode()}"
        return plain if self._seal is None or os.path.exists(plain) else plain + _SEALED

    def contents(self) -> dict[bytes, os.stat_result]:
        found = {name: files.lstat_or_none(f"{self.directory}/{name}") for name in os.listdir(self.directory)}
        return {name.removesuffix(_SEALED).encode(): status for name, status in found.items() if status}

    def measure(self) -> int:
        self._measured = time.monotonic()
        self._used = sum(status.st_size for status in self.contents().values())
        return self._used

    def estimate(self) -> int:
        """The size as of a measurement in the last minute."""
        if self._used is None or time.monotonic() - self._measured > _ESTIMATE_SECONDS:
            return self.measure()
        return self._used

    def adopt(self, root: int, path: bytes, size: int) -> bytes | None:
        """Keep a file that is about to lose its only name, without copying. None if it cannot be linked."""
        if self._seal:
            return None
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
                if self._seal or not _clone(source, target):
                    self._check_copy(size)
                    chunks = files.read_chunks(source, size)
                    files.write_chunks(target, self._seal.stream(chunks, name) if self._seal else chunks)
        except (OSError, NotKept) as error:
            self.discard(name, size)
            raise NotKept(error.strerror if isinstance(error, OSError) else str(error)) from None
        return name

    def chunks(self, name: bytes, size: int) -> Iterator[bytes]:
        """The `size` bytes that were kept. Raises NotKept if they are not all there."""
        try:
            with open(path := self.path(name), "rb") as file:
                sealed = self._seal and path.endswith(_SEALED)
                for chunk in (
                    self._seal.open_stream(file, name)
                    if self._seal and sealed
                    else files.read_chunks(file.fileno(), size)
                ):
                    size -= len(chunk)
                    yield chunk
        except (FileNotFoundError, PermissionError):
            raise NotKept("no longer in the quarantine") from None
        except Tampered:
            raise NotKept("its copy in the quarantine fails authentication") from None
        if size:
            raise NotKept("its copy in the quarantine is cut short")

    def seal_all(self) -> None:
        """Encrypt the plain files. Each goes only once its sealed copy is durable."""
        assert self._seal is not None
        plain = [path for name in self.contents() if not (path := self.path(name)).endswith(_SEALED)]
        for start in range(0, len(plain), _SEALED_AT_ONCE):
            batch = plain[start : start + _SEALED_AT_ONCE]
            for path in batch:
                if not os.access(path, os.R_OK):
                    os.chmod(path, 0o600)
                writing = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
                with (
                    files.opened(path, files.READ) as source,
                    files.opened(path + _SEALED, writing) as target,
                ):
                    chunks = files.read_chunks(source, os.fstat(source).st_size)
                    files.write_chunks(target, self._seal.stream(chunks, os.path.basename(path).encode()))
            files.sync([*(path + _SEALED for path in batch), self.directory])
            for path in batch:
                os.unlink(path)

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
        if 0 < self.settings.max_quarantine_bytes < used + size:
            raise NotKept("the quarantine is full")
        self._used = used + size
        return os.urandom(12).hex().encode()

    def _release(self, size: int) -> None:
        self._used = (self._used or size) - size

    def _check_copy(self, size: int) -> None:
        if 0 < self.settings.max_kept_copy_bytes < size:
            raise NotKept("too large to copy")
        if files.free_space(self.directory) - size < self.settings.min_free_bytes:
            raise NotKept("too little free disk space")


def _clone(source: int, target: int) -> bool:
    try:
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        return False
    return True
