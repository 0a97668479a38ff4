"""The replies about attempts that run side by side."""

from enum import StrEnum
from typing import TypedDict


class Stage(StrEnum):
    """How far an attempt has got."""

    RUNNING = "running"
    CHECKING = "checking"
    DONE = "done"
    STOPPED = "stopped"


class FileCount(TypedDict):
    """A file that an attempt changed, and by how many lines."""

    path: str
    status: str
    added: int
    removed: int


class AttemptFacts(TypedDict):
    """One attempt. Its `stage` is running, checking, done or stopped."""

    number: int
    branch: str
    path: str
    stage: str
    # Exit statuses, which are negative for a signal. Each is null unless that command has run to its end.
    status: int | None
    check: int | None
    # It is done, and no command of it failed.
    passed: bool
    seconds: float | None
    added: int
    removed: int
    files: list[FileCount]
    adopted: bool
    # The file that holds its output and its check's.
    log: str


class AttemptsReply(TypedDict):
    """The attempts of one try, from the checkpoint `base`. `name` is null if there are none."""

    name: str | None
    base: str | None
    command: str | None
    attempts: list[AttemptFacts]
    # Every try that still has forks, newest first.
    tries: list[str]


class AttemptsDroppedReply(TypedDict):
    """The forks that were dropped."""

    dropped: list[str]


class AttemptPlace(TypedDict):
    """A new fork for an attempt."""

    branch: str
    path: str
    cwd: str
    log: str


class TryBegunReply(TypedDict):
    """The forks of a new try, and the paths of the workspace that they stand in for."""

    name: str
    places: list[AttemptPlace]
    knownAs: list[str]
    keyVariables: list[str]
    notes: list[str]


class RecordedReply(TypedDict):
    """The attempt whose progress was noted."""

    branch: str
