"""The replies about forks, and about history that leaves the project."""

from typing import NotRequired, TypedDict

from tmfs.protocol.replies.effects import EffectsLeftBehind
from tmfs.protocol.replies.restoring import RestoreReply


class ForkedReply(EffectsLeftBehind):
    """A new fork. If the conversation came along, `session` is the one to continue in."""

    path: str
    branch: str
    base: str
    session: str | None
    forked: bool
    notes: list[str]


# A fork in place is a restore.
ForkReply = ForkedReply | RestoreReply


class FailedCall(TypedDict):
    """A tool call that failed."""

    call: str
    tool: str
    summary: str
    error: str | None


class FailedAttempt(TypedDict):
    """A turn that failed, or in which a tool call did."""

    session: str
    workspace: str
    turn: int
    prompt: str
    outcome: str
    error: str | None
    tools: list[FailedCall]
    files: list[str]


class ReflectionReply(TypedDict):
    """What went wrong in the attempts from a checkpoint. `suggestedPromptPrefix` is what the model is told."""

    checkpoint: str
    hasPastFailures: bool
    failedNodeCount: int
    hasExternalEffects: bool
    externalEffectCount: int
    summaryNote: str
    suggestedPromptPrefix: str
    failures: list[FailedAttempt]


class ExportReply(TypedDict):
    """What was written: the number of `files` in a directory or an archive, or of `checkpoints` in a bundle."""

    path: str
    id: str
    # The paths that were left out because they were ignored until a turn made them visible.
    withheld: list[str]
    files: NotRequired[int]
    checkpoints: NotRequired[int]


class ImportReply(TypedDict):
    """How many checkpoints were added, and the head of each new branch."""

    checkpoints: int
    branches: dict[str, str]
