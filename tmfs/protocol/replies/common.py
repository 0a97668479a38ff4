"""The parts that several replies share."""

from typing import NotRequired, TypedDict


class ChangeFacts(TypedDict):
    """One path that differs. Its `status` is added, deleted, modified or (in a restore) renamed, and `diff` is a unified diff."""

    path: str
    status: str
    type: str
    diff: NotRequired[str]
    renamedFrom: NotRequired[str]
    # Lines, in `diff --stat` and `show`.
    added: NotRequired[int]
    removed: NotRequired[int]


class AuthorFacts(TypedDict):
    """Who made a write. The `session` is null unless it was shown to be an agent's."""

    pid: int | None
    command: str | None
    session: str | None
    turn: int | None
    call: str | None
    tool: str | None
    evidence: str


class ErrorFacts(TypedDict):
    """A refusal or a failure. The `message` is the `cause` and the `hint` together."""

    code: str
    message: str
    cause: str
    hint: str
    paths: list[str]
