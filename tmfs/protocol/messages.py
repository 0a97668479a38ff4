"""What the orchestrator sends to a client, as JSON lines. This module imports nothing heavy.

The orchestrator greets first. Then each request, `{"id", "protocol", "method", "workspace", "params"}`,
gets `{"id", "result"}` or `{"id", "error"}`, with any number of `{"progress"}` lines before it.
The parameters of each method are in `requests`, and the data of each command in `replies`.
"""

from typing import Any, NotRequired, TypedDict


class Greeting(TypedDict):
    """Who is answering. The first release sends only its pid and version."""

    pid: int
    version: str
    protocol: NotRequired[int]
    oldest_protocol: NotRequired[int]
    # Some mount is still served by an earlier release, which the method `upgrade` can replace.
    outdated: NotRequired[bool]


class CommandResult(TypedDict):
    """The result of `command` and `slash`: the same reply as JSON and as text."""

    data: dict[str, Any]
    text: str


class Announced(TypedDict):
    """The result of `announce`."""

    # The session in which the conversation goes on. It is another one if a restore has replaced this one.
    live: str


class TurnBegun(TypedDict):
    """The result of `begin_turn`."""

    # Its id in the ledger, and its number in the conversation.
    turn: int
    number: int
    # What the model should be told.
    notices: list[str]


class TurnEnded(TypedDict):
    """The result of `end_turn`. The first release sends null."""

    # If some of the turn's writes may not have been recorded: the reason, and a message for the user.
    gap: str | None
    warning: str | None


class Upgraded(TypedDict):
    """The result of `upgrade`."""

    replaced: bool
    # What happened, or what stands in the way, in words for the user. It is empty if there was nothing to do.
    note: str
