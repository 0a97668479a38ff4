"""File systems that are mounted inside a workspace. No rename can cross from one to another."""

import os
from contextlib import suppress

from tmfs.paths import split
from tmfs.system import files, processes


class Volumes:
    """Finds the volume of each directory, in the real directory. The workspace's own has the top b""."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._known = {b"": (b"", _identity(root))}

    def top_of(self, directory: bytes) -> bytes:
        """A directory that does not exist yet will be on the volume of the one above it."""
        missing = []
        while directory not in self._known:
            missing.append(directory)
            directory = split(directory)[0]
        top, identity = self._known[directory]
        for directory in reversed(missing):
            # What cannot be entered cannot be a usable volume, and the step that needs it reports why.
            with suppress(OSError), files.directory_at(self._root, directory) as descriptor:
                if (own := _identity(descriptor)) != identity:
                    top, identity = directory, own
            self._known[directory] = top, identity
        return top


def _identity(descriptor: int) -> tuple[int, list[bytes]]:
    """A bind mount has its parent's device and another mount id. A btrfs subvolume is the other way round."""
    facts = processes.read(os.getpid(), f"fdinfo/{descriptor}")
    return os.fstat(descriptor).st_dev, facts.partition(b"mnt_id:")[2].split()[:1]
