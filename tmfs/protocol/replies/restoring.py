"""The replies of restores and of their previews."""

from typing import Any, NotRequired, TypedDict

from tmfs.protocol.replies.common import ChangeFacts
from tmfs.protocol.replies.effects import EffectsLeftBehind


class LeftPath(TypedDict):
    """A path that a restore does not put back, with the reason, and the command that finishes the job."""

    path: str
    reason: str
    command: str | None


class ConflictFacts(TypedDict):
    """A path that makes a restore refuse, with the error code that it leads to. `diff` is what `--force` would do."""

    path: str
    code: str
    reason: str
    # Whether `--merge` would get past it.
    mergeable: bool
    diff: NotRequired[str]


class GitFacts(TypedDict):
    """One thing that a restore takes back in a repository. `path` names it, as in `.git/refs/heads/main`."""

    path: str
    summary: str


class PlanFacts(EffectsLeftBehind):
    """What a restore changes, and what it leaves."""

    target: str
    mode: str
    changes: list[ChangeFacts]
    git: list[GitFacts]
    notKept: list[LeftPath]
    left: list[LeftPath]
    notes: list[str]


class PreviewReply(PlanFacts):
    """What a restore would do. If it would be refused, `refusal` is the error that it would give."""

    plan: str | None
    expires: float | None
    conflicts: list[ConflictFacts]
    refusal: dict[str, Any] | None
    preserveHandEdits: bool


class ForkPoint(TypedDict):
    """Where an agent that tmfs knows by its hooks can fork its conversation: after the turn that it calls `mark`."""

    agent: str
    session: str
    mark: str
    turn: int


class RestoredReply(PlanFacts):
    """A finished restore, whose own id is `restore`. `rescue` is the checkpoint just before it, and `id` the one just after."""

    path: str
    branch: str
    restore: str
    rescue: str
    id: str
    session: str | None
    forked: bool
    forkPoint: ForkPoint | None
    # In a terminal, the command that resumes the conversation from there, or why there is none.
    resume: str | None
    notForked: str | None
    # For each other project that the turns wrote in, the command that takes that back.
    elsewhere: dict[str, str]


class VersionFacts(TypedDict):
    """An earlier version of a path, which lasted until `time`. If it was not `kept`, `reason` says why."""

    id: str
    time: float
    checkpoint: str | None
    size: int
    files: int
    kept: bool
    reason: str | None
    endedBy: str


class VersionsReply(TypedDict):
    """The earlier versions of a path, newest first."""

    path: str
    versions: list[VersionFacts]
    more: bool


RestoreReply = RestoredReply | PreviewReply
RecoverReply = RestoreReply | VersionsReply
