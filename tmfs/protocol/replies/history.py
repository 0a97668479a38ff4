"""The replies about checkpoints, turns and who wrote what."""

from typing import TypedDict

from tmfs.protocol.replies.common import AuthorFacts, ChangeFacts


class CheckpointFacts(TypedDict):
    """A checkpoint. `incomplete` gives the reason for each path that it could not hold whole."""

    id: str
    parent: str | None
    merged: str | None
    workspace: str
    branch: str
    kind: str
    time: float
    label: str | None
    changed: int
    incomplete: dict[str, str]
    commit: str | None
    session: str | None
    turn: int | None
    prompt: str | None
    outcome: str | None
    call: str | None
    tool: str | None


class ListedCheckpoint(CheckpointFacts):
    """A checkpoint in a list. `undo` is the N for which `undo N` goes back to it.

    The end of a turn has the first few `paths` that the turn changed.
    """

    undo: int | None
    # At the end of a turn, this counts all of the turn's own changes. Elsewhere it equals `changed`.
    files: int
    paths: list[str]


class ListReply(TypedDict):
    """Checkpoints, newest first. `more` says whether there are older ones."""

    checkpoints: list[ListedCheckpoint]
    more: bool
    session: str | None


class DiffReply(TypedDict):
    """The paths that differ between two checkpoints."""

    changes: list[ChangeFacts]


class WriteFacts(AuthorFacts):
    """One write. For a move, `other` is the path at its other end."""

    op: str
    path: str
    other: str | None
    time: float
    prompt: str | None


class BlameReply(TypedDict):
    """The writes to a path and below it, newest first."""

    path: str
    writes: list[WriteFacts]
    more: bool


class BlamedLine(TypedDict):
    """One line and who wrote it: a turn of a `session`, else another `command`, else a Git `commit`, if any is known."""

    line: int
    # Null where an ignored file's contents are withheld.
    text: str | None
    session: str | None
    turn: int | None
    call: str | None
    tool: str | None
    prompt: str | None
    # The turn's last checkpoint.
    checkpoint: str | None
    command: str | None
    commit: str | None
    author: str | None
    summary: str | None
    time: float | None


class LineBlameReply(TypedDict):
    """The lines of a file, each with its author."""

    path: str
    lines: list[BlamedLine]


AnyBlameReply = BlameReply | LineBlameReply


class AgentWrite(WriteFacts):
    """An agent's last write to a path. It has a `sha256` if a checkpoint holds the content as it was left."""

    sha256: str | None


class AgentWritesReply(TypedDict):
    """The last write of the agent to each path in a turn."""

    writes: list[AgentWrite]


class UnattributedReply(TypedDict):
    """The last write to each path that someone other than an agent changed."""

    changes: list[WriteFacts]


class CallWrites(TypedDict):
    """A tool call, and the paths that it wrote."""

    call: str
    tool: str
    summary: str
    status: str
    error: str | None
    paths: list[str]


class ToolMutationsReply(TypedDict):
    """The tool calls of a turn that could write."""

    mutations: list[CallWrites]


class BranchFacts(TypedDict):
    """A branch. It has a `path` while a workspace is on it."""

    name: str
    head: str
    path: str | None
    dropped: bool


class TreeNode(CheckpointFacts):
    """A checkpoint in the drawing. `above` is its nearest ancestor that is drawn too."""

    above: str | None
    files: int


class TreeReply(TypedDict):
    """The drawn part of the history, newest first. `more` counts the steps that were left out."""

    cursor: str | None
    branches: list[BranchFacts]
    nodes: list[TreeNode]
    more: int
