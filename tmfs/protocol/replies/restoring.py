"""The replies of restores and of their previews."""

from typing import Any, TypedDict

from tmfs.protocol.replies.common import ChangeFacts
from tmfs.protocol.replies.effects import EffectsLeftBehind


class LeftPath(TypedDict):
    """A path that a restore does not put back, with the reason."""

    path: str
    reason: str


class ConflictFacts(TypedDict):
    """A path that makes a restore refuse, with the error code that it leads to."""

    path: str
    code: str
    reason: str


class PlanFacts(EffectsLeftBehind):
    """What a restore changes, and what it leaves."""

    target: str
    mode: str
    changes: list[ChangeFacts]
    notKept: list[LeftPath]
    left: list[LeftPath]
    notes: list[str]


class PreviewReply(PlanFacts):
    """What a restore would do. If it would be refused, `refusal` is the error that it would give."""

    plan: str | None
    expires: float | None
    conflicts: list[ConflictFacts]
    refusal: dict[str, Any] | None


class RestoredReply(PlanFacts):
    """A finished restore. `rescue` is the checkpoint just before it, and `id` the one just after."""

    path: str
    branch: str
    rescue: str
    id: str
    session: str | None
    forked: bool


RestoreReply = RestoredReply | PreviewReply
