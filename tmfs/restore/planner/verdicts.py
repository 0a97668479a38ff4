"""The four things that a restore can decide about a path. It decides one of them for every path."""

import enum
from typing import NamedTuple

from tmfs.ledger.restores import Reversal
from tmfs.restore.planner.tracks import Place
from tmfs.restore.versions.versions import OMITTED, Unknown, Version


class PutBack(NamedTuple):
    """The path gets another version, or another name, or goes away."""

    # Where it is now, and where it ends up. They also differ when a directory above it is renamed.
    path: bytes
    destination: bytes
    live: Version
    version: Version
    reversal: Reversal | None = None
    # Set if it gets another name, or goes to another directory.
    new_place: Place | None = None
    # Whether the file or directory that is there now moves to its destination, and whether that is all.
    moves: bool = False
    is_rename: bool = False
    # Whether other people's changes are overwritten by it, or merged into it.
    forced: bool = False
    merged: bool = False
    # A build's product gets its old time back, so that a build tool sees that it is out of date.
    is_product: bool = False
    # The database, dependency directory or store that goes back together with it.
    unit: bytes | None = None
    is_database: bool = False


class AlreadyOut(NamedTuple):
    """The path is as it would be without the work."""

    path: bytes
    reversal: Reversal | None = None
    # Whether it was Git that took the work out, as a stash or a switch does. It may then come back.
    is_shelved: bool = False


class Finish(NamedTuple):
    """The way on is `tmfs finish` for this restore and path, with these flags."""

    flags: tuple[str, ...] = ()


class TmfsCommand(NamedTuple):
    """The way on is another command of tmfs. The words that are bytes are paths in the workspace."""

    words: tuple[str | bytes, ...]


class ShellCommand(NamedTuple):
    """The way on is a shell command, run in a directory of the workspace."""

    directory: bytes
    line: str


Remedy = Finish | TmfsCommand | ShellCommand
FORCE = Finish(("--force",))
DELETE_NEW = Finish(("--delete-new-ignored",))


class Left(NamedTuple):
    """The work stays in the path. The paths of a directory or a database that stays whole share one of these."""

    path: bytes
    reason: str
    remedy: Remedy | None
    # Whether it stays because tmfs does not have the old version.
    not_kept: bool = False


class Obstacle(enum.StrEnum):
    """Why a conflict stops a restore. Each is the code of the refusal."""

    DRIFT = "WORKSPACE_DRIFT"
    MERGE = "RESTORE_MERGE_CONFLICT"
    IN_THE_WAY = "RESTORE_CONFLICT"


class Conflict(NamedTuple):
    """The path stops the whole restore."""

    path: bytes
    obstacle: Obstacle
    reason: str
    # Whether `--merge` would get past it.
    mergeable: bool = False
    # What the path holds, and what `--force` would put there.
    live: Version = None
    forced: Version = None
    # Whether the obstacle is only that a program has it open.
    is_open: bool = False


Verdict = PutBack | AlreadyOut | Left | Conflict


def replacing(path: bytes, live: Version, version: Version) -> PutBack | Left | Conflict:
    """Put a version at a path, unless tmfs lacks it or could not keep what is there."""
    if isinstance(version, Unknown):
        return Left(path, version.reason, None, not_kept=True)
    if isinstance(live, Unknown) and (version is None or live == OMITTED):
        return Left(path, live.reason, None)
    if isinstance(live, Unknown):
        return Conflict(path, Obstacle.IN_THE_WAY, f"{live.reason}, so tmfs cannot keep a copy of it")
    return PutBack(path, path, live, version)
