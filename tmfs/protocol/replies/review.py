"""The replies about an agent's own diff, and about committing it."""

from typing import TypedDict

from tmfs.protocol.replies.common import ChangeFacts
from tmfs.protocol.replies.restoring import GitFacts


class HunkFacts(TypedDict):
    """A part of a diff. `patch` is a unified diff of its own, and `revert --hunk` takes the `id`."""

    id: str
    path: str
    patch: str


class PassedOver(TypedDict):
    """A file whose change could not be shown or committed, and why."""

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
    notKept: list[PassedOver]
    git: list[GitFacts]


class CommitFacts(TypedDict):
    """A commit of these `turns`. In a preview it has no `id`."""

    id: str | None
    message: str
    turns: list[int]
    paths: list[str]


class CommitReply(TypedDict):
    """The new commits, oldest first. In the `mixed` files, an agent rewrote lines that the user had not committed."""

    commits: list[CommitFacts]
    left: list[PassedOver]
    mixed: list[str]
    # The files that a hook staged with other work in them. That staging is in no commit.
    keptOut: list[str]
