"""The replies about commands that run in forks."""

from typing import TypedDict

from tmfs.protocol.replies.common import ChangeFacts


class ExecReply(TypedDict):
    """The command's exit status, which is negative for a signal. `checkpoint` is null for live files."""

    checkpoint: str | None
    status: int


class Culprit(TypedDict):
    """A change that made the command fail. Its `kind` is call, turn, hand-edit, restore or unrecorded."""

    kind: str
    # The first checkpoint that holds it, if one does yet, and the last that does not.
    checkpoint: str | None
    good: str
    session: str | None
    turn: int | None
    prompt: str | None
    call: str | None
    tool: str | None
    # The call's own summary, the restore in words, or the program that made a hand edit.
    summary: str | None
    restore: str | None
    # An ignored file has no diff, since it may hold secrets.
    changes: list[ChangeFacts]
    # The command that takes it out, if there is one.
    revert: str | None


class BisectReply(TypedDict):
    """The `culprit` is null if moments were skipped, so that it could be any of the `suspects`."""

    ok: bool
    culprit: Culprit | None
    suspects: list[Culprit]
    # How often the command was run.
    steps: int


class Place(TypedDict):
    """A throwaway fork that is ready for a command. `cwd` is null if the moment lacks the caller's directory."""

    path: str
    cwd: str | None
    # The paths of the workspace that it stands in for.
    knownAs: list[str]
    checkpoint: str | None
    moment: str
    notes: list[str]


class TrialReply(TypedDict):
    """Where to run the command next, or else the result of a bisect."""

    token: str
    place: Place | None
    result: BisectReply | None
    keyVariables: list[str]


class TrialEndedReply(TypedDict):
    """Whether there was still a throwaway fork to remove."""

    removed: bool
