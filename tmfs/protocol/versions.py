"""Which processes can talk to each other, and which one replaces which.

A release replaces the processes of any earlier release. A protocol's number goes up when one side
gains a request or a field that it must not send to an older other side.
"""

import re

from tmfs import __version__
from tmfs.errors import TmfsError

# Between a client and the orchestrator. Agents that were started before an upgrade go on speaking the old one.
CLIENT_PROTOCOL = 2
OLDEST_CLIENT_PROTOCOL = 1
# Between the orchestrator and a file server. An older server is kept for as long as anything uses its mount.
CONTROL_PROTOCOL = 2

# The first release names no protocol in its messages.
FIRST_PROTOCOL = 1
FIRST_VERSION = "0.1.0"


def is_older(version: str, than: str = __version__) -> bool:
    return _release(version) < _release(than)


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


def too_new(process: str, version: str) -> TmfsError:
    """The error for a process of a later release that this one cannot talk to."""
    return TmfsError(
        "VERSION_MISMATCH",
        f"This project's {process} is tmfs {version}, which this tmfs ({__version__}) cannot talk to. "
        "Nothing was changed.",
        f"Use tmfs {version} or later, and restart any agent that was started with this one.",
    )


def check_client(protocol: object) -> None:
    """Refuse a request in a protocol that this orchestrator does not speak."""
    if protocol not in range(OLDEST_CLIENT_PROTOCOL, CLIENT_PROTOCOL + 1):
        raise TmfsError(
            "VERSION_MISMATCH",
            f"This project's orchestrator is tmfs {__version__}, which speaks protocols "
            f"{OLDEST_CLIENT_PROTOCOL} to {CLIENT_PROTOCOL} and not {protocol!r:.20}. Nothing was changed.",
            "Run `tmfs status` with the newest tmfs that you have, and restart this agent with that one.",
        )
