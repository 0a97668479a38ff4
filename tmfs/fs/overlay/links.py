"""Symlinks in a fork, which must never lead into the workspaces that it was made from.

A link is stored with the text that it would have in the project, so checkpoints and `adopt` carry it
over unchanged. Only the text that the mount shows is redirected.
"""

import os
import stat
from collections.abc import Callable
from posixpath import dirname

from tmfs.fs.stored_files import make_status
from tmfs.paths import split, within

# Below `.tm`, this stands in for the directories that contain the project.
OUTSIDE = b"outside"
_MOST_HOPS = 40  # as in the kernel


class Links:
    """Translates between the stored text of a fork's symlinks and the text that its users see."""

    def __init__(
        self, own: bytes, ancestors: list[bytes], read_inside: Callable[[bytes], bytes | None]
    ) -> None:
        """`own` is the fork's mount point. `ancestors` are the paths of the workspaces above, the project's first.

        `read_inside` gives the stored text of one of the fork's own links, or None for any other path.
        """
        self._own = own
        self._ancestors = ancestors
        self._read_inside = read_inside
        self._outside = own + b"/.tm/" + OUTSIDE

    def stored(self, target: bytes) -> bytes:
        """The text to store for a link that is made in the fork."""
        if not target.startswith(self._own) or b"/../" in target + b"/":
            return target
        if within(target, self._outside):
            return target[len(self._outside) :] or b"/"
        if within(target, self._own) and not within(target, self._own + b"/.tm"):
            return self._ancestors[0] + target[len(self._own) :]
        return target

    def shown(self, path: bytes, target: bytes) -> bytes:
        """The text to show for the link at `path`, whose stored text is `target`."""
        directory, absolute = split(path)[0], target.startswith(b"/")
        if not absolute and _stays_inside(directory, target):
            return target
        # A relative link means what it does in the project, unless it only makes sense from the fork.
        for root in (self._ancestors[0], self._own):
            if (end := self._follow(b"/" if absolute else _below(root, directory), target)) is None:
                return target
            if redirected := self._redirect(end):
                return redirected
            if absolute:
                return end if b".." in target.split(b"/") else target
            if root != self._own and self.exists(end):
                return end
        return target

    def holds_ancestor(self, path: bytes) -> bool:
        """Whether `path` is a directory above the project, or above a fork that this one descends from."""
        return self._inside(path) is None and any(within(ancestor, path) for ancestor in self._ancestors)

    def exists(self, path: bytes) -> bool:
        return self._inside(path) is not None or self._is_off_limits(path) or os.path.lexists(path)

    def _redirect(self, path: bytes) -> bytes | None:
        for root in (self._own, *self._ancestors):
            if within(path, root):
                return self._own + path[len(root) :]
        return self._outside + path.rstrip(b"/") if self.holds_ancestor(path) else None

    def _inside(self, path: bytes) -> bytes | None:
        root = next((root for root in (self._own, *self._ancestors) if within(path, root)), None)
        return None if root is None else path[len(root) + 1 :]

    def _is_off_limits(self, path: bytes) -> bool:
        """Another fork's server may be waiting for this one, and /proc would describe the wrong process."""
        return within(path, b"/proc") or within(dirname(path), dirname(self._own))

    def _follow(self, here: bytes, target: bytes) -> bytes | None:
        """Walk `target` from `here` as the kernel would, reading every workspace as if it were the fork.

        Returns None if it loops, or if it never leaves the fork.
        """
        pending, hops, has_left = target.split(b"/")[::-1], 0, target.startswith(b"/")
        while pending:
            name = pending.pop()
            here = dirname(here) if name == b".." else here if name in (b"", b".") else _below(here, name)
            inside = self._inside(here)
            has_left = has_left or inside is None
            # Inside the fork, the kernel can take it from here: it asks about each further link.
            if (b".." not in pending) if inside is not None else self._is_off_limits(here):
                break
            if name in (b"", b".", b".."):
                continue
            if (text := _read_link(here) if inside is None else self._read_inside(inside)) is not None:
                if (hops := hops + 1) > _MOST_HOPS:
                    return None
                here, has_left = (b"/", True) if text.startswith(b"/") else (dirname(here), has_left)
                pending += text.split(b"/")[::-1]
        return b"/".join([here, *reversed(pending)]) if has_left else None


class Outside:
    """`.tm/outside/`: the directories that hold the project, with a symlink for each real entry in them.

    A link to such a directory leads here. Its entries are shown like any other link, so the project's own
    name leads to the fork and every other name to the real thing.
    """

    def __init__(self, links: Links) -> None:
        self._links = links

    def lstat(self, path: bytes) -> os.stat_result | None:
        real = self.readlink(path)
        if self._links.holds_ancestor(real):
            return make_status(b"\0" + path, stat.S_IFDIR | 0o555, 4096, 0)
        return (
            make_status(b"\0" + path, stat.S_IFLNK | 0o777, len(real), 0)
            if self._links.exists(real)
            else None
        )

    def names(self, path: bytes) -> list[bytes]:
        return os.listdir(self.readlink(path))

    def readlink(self, path: bytes) -> bytes:
        return path[len(OUTSIDE) :] or b"/"


def _stays_inside(directory: bytes, target: bytes) -> bool:
    """True of most relative links: they climb no higher than the root, and only before they descend."""
    names = target.split(b"/")
    climbs = names.count(b"..")
    return names[:climbs].count(b"..") == climbs <= (directory.count(b"/") + 1 if directory else 0)


def _below(directory: bytes, name: bytes) -> bytes:
    return directory.rstrip(b"/") + b"/" + name if name else directory


def _read_link(path: bytes) -> bytes | None:
    try:
        return os.readlink(path)
    except OSError:
        return None  # it is no link, or it is out of reach for the fork's users too
