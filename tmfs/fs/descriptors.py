"""The real files that the server has open.

The kernel does not say when a program opens or closes a file. So a file is opened when it is first read
or written, and closed once it has been left alone for a moment and its last user no longer has it open.
"""

import itertools
import os
import resource
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from tmfs.system import processes
from tmfs.system.stamps import OWN_STAMP, RUN_VARIABLE

Key = TypeVar("Key")

_MOST_OPEN = 512
# What the server needs for everything else.
_RESERVED = 40


class Descriptor:
    """One open file."""

    __slots__ = ("appends", "checked", "in_use", "number", "used", "user", "writable", "written_back")

    def __init__(self, number: int, writable: bool) -> None:
        self.number = number
        self.writable = writable
        self.appends = False
        # The thread or process that last used it, when it did, and whether it was found to have it open.
        self.user = self.used = 0
        self.in_use = False
        # What `used` was when `check` last ran.
        self.checked = 0
        # When the file's mappings were last written back for an lseek.
        self.written_back = 0.0

    def check(self, name: bytes) -> None:
        """Find out whether its last user has a file of this name open. This may block."""
        self.checked, self.in_use = self.used, (self.user, name) in names_open_in([self.user])


class Descriptors(dict[Key, Descriptor], Generic[Key]):
    """The open files by their nodes."""

    def __init__(self) -> None:
        super().__init__()
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self.most = max(4, min(_MOST_OPEN, (limit - _RESERVED) // 2))
        self.clock = itertools.count(1).__next__
        # Called when there is one that may soon be ready to be closed.
        self.opened: Callable[[], None] = lambda: None

    def add(self, key: Key, number: int, *, writable: bool) -> Descriptor:
        self.close(key)
        self[key] = held = Descriptor(number, writable)
        self.opened()
        return held

    def use(self, held: Descriptor, user: int) -> Descriptor:
        held.user, held.used = user, self.clock()
        if held.in_use:
            held.in_use = False
            self.opened()
        return held

    def close(self, key: Key) -> None:
        if held := self.pop(key, None):
            os.close(held.number)

    def least_needed(self) -> list[Key]:
        return sorted(self, key=lambda key: (self[key].in_use, self[key].used))[: self.most // 4]

    def unused_since(self, moment: int) -> list[Key]:
        return [key for key, held in self.items() if held.used < moment]


def names_open_in(users: Iterable[int]) -> set[tuple[int, bytes]]:
    """The last part of the path of each file that these threads have open. This may block."""
    return {
        (user, os.path.basename(path).removesuffix(b" (deleted)"))
        for user in users
        # The orchestrator keeps nothing open on a mount, but holds other files whose names may be the same.
        if processes.environment(user).get(RUN_VARIABLE) != OWN_STAMP
        for path in processes.open_paths(user)
    }
