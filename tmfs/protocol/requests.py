"""What a client may ask of the orchestrator: the parameters of each method, with its result in the docstring.

Only the orchestrator imports this, to check what arrives. Clients send plain JSON, so that they need no msgspec.
"""

from typing import Annotated, Any, Literal

import msgspec

from tmfs.errors import TmfsError

# An id, a count or a pid, as an agent may send it.
Number = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
PathText = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*\Z")]
Ending = Literal["success", "failed", "aborted"]


class SessionInfo(msgspec.Struct, frozen=True):
    """What an agent says of its session with each request."""

    id: str
    agent: str
    # The session that the agent itself branched this one from.
    parent: str | None = None
    # How many turns its log holds, and where the last one ends, for an agent that can fork there.
    turns: Number | None = None
    anchor: Number | None = None
    # What the agent can be asked to do over its connection: hold the session idle, or fork it too.
    host: Literal["hold", "fork"] | None = None


class CallInfo(msgspec.Struct, frozen=True):
    """What an agent says of a tool call as it begins."""

    name: str
    tool: str
    summary: str = ""
    # Absolute paths that its arguments name.
    targets: tuple[PathText, ...] = ()
    worker: str | None = None
    parent: str | None = None


class Transcript(msgspec.Struct, frozen=True):
    """The agent's own log, in JSON lines, and the text that it adds when the user interrupts."""

    path: str
    interruption: str


class Event(msgspec.Struct, frozen=True):
    """One report from an agent's hook, in a form that is the same for every agent."""

    # "idle": the worker has no call under way. "stop" ends the turn, and "exit" the agent.
    kind: Literal["prompt", "call", "result", "idle", "stop", "exit"]
    agent: str
    session: str
    pid: Number
    # The subagent, if it is not the session's own event.
    worker: str | None = None
    transcript: Transcript | None = None
    prompt: str = ""
    # Whether the prompt is part of the turn that is running, if one is.
    joins: bool = False
    # Its name is empty if the agent gives calls no ids.
    call: CallInfo | None = None
    # A call of this tool is over when the worker's next call begins.
    solitary_tool: str = ""
    # The agent's own process does the call's work, in places that its arguments do not name.
    in_process: bool = False
    outcome: Ending = "success"
    error: str | None = None
    # The process that the call left running on purpose.
    job: Number | None = None
    # The agent's own id of the prompt or turn, by which it can fork the conversation there.
    mark: str | None = None


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    pass


class RunCommand(_Request):
    """Run a command of the table, with its arguments by name. The result is a `CommandResult`."""

    name: str
    cwd: PathText
    arguments: dict[str, Any] | None = None
    session: str | None = None
    color: bool = False


class RunSlash(_Request):
    """Run a command as it was typed inside an agent. The result is a `CommandResult`."""

    name: str
    line: str
    cwd: PathText
    session: SessionInfo
    # False if the output is only shown to the user, and stays out of the agent's log.
    logged: bool = True


class Announce(_Request):
    """Make a session known, so that restores can ask its agent to move it. The result is an `Announced`."""

    session: SessionInfo


class BeginTurn(_Request):
    """Take a turn's opening checkpoint. The result is a `TurnBegun`."""

    session: SessionInfo
    prompt: str = ""


class EndTurn(_Request):
    """Take a turn's closing checkpoint. This is harmless to repeat. The result is a `TurnEnded`."""

    turn: Number
    outcome: Ending
    # Where the turn ends in the agent's log.
    anchor: Number | None = None
    error: str | None = None
    # The agent's ids of the turn's first and last message.
    question: str | None = None
    answer: str | None = None


class BeginCall(_Request):
    """Begin a tool call. The result is the stamp that its processes must carry."""

    turn: Number
    call: CallInfo
    checkpoint: bool = True
    # What the client's own process writes meanwhile is the call's too.
    in_process: bool = False


class EndCall(_Request):
    """End a tool call. This is harmless to repeat."""

    stamp: str
    outcome: Ending
    error: str | None = None
    # Its processes go on as a job, and their writes stay the call's.
    background: bool = False


class Hook(_Request):
    """Report an event of an agent's hooks. The result is a list of messages.

    After a prompt they are for the model, and after any other event for the user.
    """

    event: Event


class Upgrade(_Request):
    """Replace the file servers of an earlier release, if nothing uses them. The result is an `Upgraded`."""

    # Leave behind the processes that only have their working directory in the old mount.
    insist: bool = False


Request = RunCommand | RunSlash | Announce | BeginTurn | EndTurn | BeginCall | EndCall | Hook | Upgrade

METHODS: dict[str, type[Request]] = {
    "command": RunCommand,
    "slash": RunSlash,
    "announce": Announce,
    "begin_turn": BeginTurn,
    "end_turn": EndTurn,
    "begin_call": BeginCall,
    "end_call": EndCall,
    "hook": Hook,
    "upgrade": Upgrade,
}


def decode(method: object, params: object) -> Request:
    """Turn a request's JSON into its type, or refuse it."""
    if not isinstance(method, str) or method not in METHODS:
        raise TmfsError(
            "BAD_REQUEST", f"There is no method {method!r}.", f"The methods are {', '.join(METHODS)}."
        )
    try:
        return msgspec.convert(params, METHODS[method])
    except (msgspec.ValidationError, UnicodeError) as error:
        raise TmfsError("BAD_REQUEST", f"{method}: {error}.") from None
