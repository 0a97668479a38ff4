"""The replies about an agent's own diff, and about committing it."""

from typing import TypedDict

from tmfs.protocol.replies.common import ChangeFacts
from tmfs.protocol.replies.restoring import GitFacts


class HunkFacts(TypedDict):
    """A part of a diff. `patch` is a unified diff of its own, and `revert --hunk` takes the `id`."""

    id: str
    path: str
    patch: str


class UnknownChange(TypedDict):
    """A file that was changed in a way that cannot be shown, and why."""

    path: str
    reason: str


class ShowReply(TypedDict):
    """What a turn or one of its calls did, without anyone else's edits. Of `ignored` files it has only the names."""

    session: str
    turn: int
    call: str | None
    prompt: str
    changes: list[ChangeFacts]
    hunks: list[HunkFacts]
    added: int
    removed: int
    ignored: list[str]
    notKept: list[UnknownChange]
    git: list[GitFacts]
