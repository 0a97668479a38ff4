"""What a restore does to repositories. The journal stores these shapes, so they are part of the store format."""

from typing import NamedTuple

import msgspec

from tmfs.ledger.git_history import GitChange


class Swap(NamedTuple):
    """A whole Git directory gives way to another, or to none."""

    directory: bytes
    # The kept files of the one that comes, by their paths from it.
    files: dict[bytes, bytes] | None
    # The objects of the one that goes. Any other in it is work that tmfs has not seen.
    objects: list[bytes]


class IndexState(NamedTuple):
    """An index by its meaning: a commit's files, what is staged over them, and the marked entries."""

    commit: bytes | None
    staged: dict[bytes, bytes]
    flags: bytes | None


class IndexStep(NamedTuple):
    """One worktree's index, before and after."""

    directory: bytes
    # None in a Git directory that the same restore swaps in, where no one else can have changed it.
    before: IndexState | None
    after: IndexState


class ObjectStep(NamedTuple):
    """Deleted objects to bring back: always, or only if some of those that are `needed` are missing."""

    directory: bytes
    needed: list[bytes]
    always: dict[bytes, bytes]
    if_missing: dict[bytes, bytes]


class Steps(msgspec.Struct):
    """All that one restore does to the workspace's repositories."""

    # Each part's value now and afterwards, with the changes that this takes back.
    changes: list[GitChange] = []
    swaps: list[Swap] = []
    indexes: list[IndexStep] = []
    objects: list[ObjectStep] = []
    # Where Git directories wait while they are swapped.
    staging: bytes = b""
    # Set once it holds Git's locks. Until then, no ref, index or setting has to be rolled back.
    has_begun: bool = False

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


decode_steps = msgspec.msgpack.Decoder(Steps).decode
