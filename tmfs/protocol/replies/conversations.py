"""The replies about sessions and their turns."""

from typing import Literal, NotRequired, TypedDict


class TurnFacts(TypedDict):
    """A turn, with the checkpoints `before` and `after` it. `undo` is the N of the `undo N` that takes it back."""

    turn: int
    session: str
    before: str | None
    after: str | None
    time: float | None
    outcome: str
    changed: int
    # Why some of its writes may not have been recorded.
    gap: str | None
    prompt: str
    undo: NotRequired[int | None]
    # Whether its work is out of the files, by a revert or by an undo in a conversation that shares it.
    reverted: NotRequired[Literal["wholly", "partly"] | None]
    paths: NotRequired[list[str]]
    # Its own lines. They are null once its writes have been pruned.
    added: NotRequired[int | None]
    removed: NotRequired[int | None]


class TurnsReply(TypedDict):
    """The turns of a conversation, newest first."""

    turns: list[TurnFacts]


class ConversationFacts(TypedDict):
    """A conversation. `id` is the session that it goes on in, and `timeline` is its lasting name."""

    id: str
    timeline: str
    workspace: str
    agent: str
    active: float
    turns: int


class ListedConversation(ConversationFacts):
    """A conversation, with the number of its checkpoints and the newest of them."""

    checkpoints: int
    latest: str | None
    branch: str | None


class SessionsReply(TypedDict):
    """The conversations of a workspace, the last active first."""

    sessions: list[ListedConversation]


class EndTurnReply(TypedDict):
    """Whether the session had an open turn to end."""

    session: str | None
    ended: bool
