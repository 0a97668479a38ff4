"""What the orchestrator asks of a file server, as JSON lines on the server's control socket.

The server speaks first: its pid in ten bytes, with a descriptor of the real directory. Only `Hello`,
`Flush`, `CloseSegment`, `ListWritten` and `TakeOver` have replies. Any request may get a `Refusal`.

A server of protocol 1 exits on a request, field or setting that it does not know, and its mount goes with
it. Whatever is added here must be withheld from older servers.
"""

from typing import Any

import msgspec

GREETING_BYTES = 10
# The settings that a server of protocol 1 both knows and uses.
FIRST_PROTOCOL_SETTINGS = (
    "preservePaths",
    "nativePaths",
    "maxQuarantineBytes",
    "maxKeptCopyBytes",
    "minFreeBytes",
)


def greeting(pid: int) -> bytes:
    """Protocol 1 pads the pid with spaces. Zeros read the same, and say that `Hello` is safe to send."""
    return b"%0*d" % (GREETING_BYTES, pid)


def answers_hello(greeted: bytes) -> bool:
    return greeted.startswith(b"0")


class _Request(msgspec.Struct, tag_field="do", forbid_unknown_fields=True):
    pass


class Hello(_Request, tag="hello"):
    """Asks for the server's `Identity`."""


class Flush(_Request, tag="flush"):
    """The kernel is about to be made to write back all mappings, for a barrier. The reply is true."""


class CloseSegment(_Request, tag="barrier"):
    """The barrier: close the spool's segment, and reply with `SegmentClosed`."""

    # The pids of the agents that are in a turn.
    agents: list[int]


class ListWritten(_Request, tag="written"):
    """Asks which of these paths have been written since the last barrier."""

    paths: list[str]


class Captured(_Request, tag="captured"):
    """The tree with this hexadecimal id is durable, and holds every change up to the end of `epoch`."""

    epoch: int
    tree: str


class Distrust(_Request, tag="distrust"):
    """These files have changed in a way that the server could not see."""

    paths: list[str]


class TakeOver(_Request, tag="take-over"):
    """A fork is about to capture this path, so it must stop following the parent's files.

    The reply is false while a large copy is still under way. The request is then to be made again.
    """

    path: str


class Configure(_Request, tag="configure"):
    """The settings have changed."""

    settings: dict[str, Any]


class Pruned(_Request, tag="pruned"):
    """Checkpoints or kept files have been deleted."""


class Detach(_Request, tag="detach"):
    """Unmount, stop recording, and then close this connection."""


Request = (
    Hello | Flush | CloseSegment | ListWritten | Captured | Distrust | TakeOver | Configure | Pruned | Detach
)


class Identity(msgspec.Struct, frozen=True):
    """A file server's release, and the protocols that it speaks."""

    version: str
    protocol: int
    oldest_protocol: int


class SegmentClosed(msgspec.Struct, frozen=True):
    """What a file server knows at a barrier."""

    segment: int
    epoch: int
    # Some changes may have gone unrecorded, so the next capture must look at every file.
    gap: bool
    # Paths that may have changed with no write to show for it.
    suspects: list[str]
    # It has no inotify watches, so only a scan finds what went around the mount.
    blind: bool
    # The files that are open for writing. Only a server of protocol 1 is told of opens.
    writing: list[str] | None = None
    # Writes through the mount could not be put in the spool.
    lost: bool = False


class Refusal(msgspec.Struct, frozen=True):
    """A request was unknown or malformed, or failed. The server goes on."""

    error: dict[str, Any]
    # The request's `do`, which tells the refusal of an earlier request from the awaited reply.
    request: str | None
