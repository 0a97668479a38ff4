"""The replies to the questions that the dashboard asks."""

from typing import NotRequired, TypedDict

from tmfs.protocol.replies.common import AuthorFacts, ChangeFacts
from tmfs.protocol.replies.conversations import ConversationFacts


class RestoreFacts(TypedDict):
    """A restore, and the checkpoint that is its `result`.

    An undo or a revert was of the `turns` of a `session`, or if `partial` of some of their calls or paths. A redo
    `reverses` another restore. The others took their files from a `checkpoint` on a `branch`.
    """

    id: str
    result: str
    turns: list[int]
    partial: bool
    session: str | None
    checkpoint: str
    branch: str | None
    reverses: str | None


class RevertedTurn(TypedDict):
    """A turn whose work a revert has taken out of the files, `wholly` or in part."""

    turnId: int
    wholly: bool


class GraphNode(TypedDict):
    """A turn, a checkpoint or a restore. Comparing `base` with `id` shows what it did, if that is still known."""

    id: str
    parent: str | None
    merged: str | None
    base: str | None
    kind: str
    workspace: str
    branch: str
    time: float
    changed: int | None
    label: str | None
    incomplete: int
    # A restore has these. It has a `target` if the history branched off at an earlier checkpoint.
    restore: NotRequired[RestoreFacts]
    target: NotRequired[str]
    targetTurn: NotRequired[int | None]
    # A turn has these.
    turn: NotRequired[int]
    turnId: NotRequired[int]
    session: NotRequired[str]
    timeline: NotRequired[str]
    prompt: NotRequired[str]
    outcome: NotRequired[str]
    error: NotRequired[str | None]
    gap: NotRequired[str | None]
    calls: NotRequired[int]
    began: NotRequired[float | None]


class GraphTurn(TypedDict):
    """What the graph says of a turn. It has no `base` once the checkpoint before it has been pruned."""

    turn: int
    turnId: int
    session: str
    timeline: str
    prompt: str
    outcome: str
    error: str | None
    # Why some of its writes may not have been recorded.
    gap: str | None
    changed: int | None
    calls: int
    base: str | None
    began: float | None


class RunningTurn(GraphTurn):
    """A turn that has not ended."""

    workspace: str
    runningCalls: list[str]


class GraphWorkspace(TypedDict):
    """The project or a fork. `node` is where it stands in the graph, and `redoRestore` is what a redo would take back."""

    name: str
    path: str
    mounted: bool
    branch: str
    parent: str | None
    base: str | None
    latest: str | None
    node: str | None
    redo: str | None
    redoRestore: RestoreFacts | None
    reverted: list[RevertedTurn]


class GraphConversation(ConversationFacts):
    """A conversation. `lineage` has the `turnId` of each turn that it still holds, newest first.

    Those that are also in `pruned` can no longer be undone.
    """

    lineage: list[int]
    pruned: list[int]


class GraphReply(TypedDict):
    """The history as a graph.

    If `count` is not the caller's last count plus `added`, checkpoints were pruned, and it must ask for all.
    """

    nodes: list[GraphNode]
    newest: int
    added: int
    count: int
    branches: dict[str, str]
    workspaces: list[GraphWorkspace]
    running: list[RunningTurn]
    sessions: list[GraphConversation]


class CallFacts(TypedDict):
    """A tool call, with the checkpoints `before` and `after` it. They are null where there is none.

    Its changes are its own writes between `old` and `new`. With no `old` they are not known, and with no `new`
    the call is the last of a running turn.
    """

    call: str
    tool: str
    summary: str
    outcome: str
    error: str | None
    time: float | None
    before: str | None
    after: str | None
    old: str | None
    new: str | None
    changed: int | None


class CallsReply(TypedDict):
    """The tool calls of a turn, oldest first."""

    calls: list[CallFacts]


class ChangeAuthor(AuthorFacts):
    """An author of some changes. A `foreign` one is neither an agent nor a restore."""

    time: float
    foreign: bool
    workspace: str


class AuthoredChange(ChangeFacts):
    """One path that differs. Its `authors` are indexes into the reply's list of authors."""

    authors: list[int]


class SideFacts(TypedDict):
    """One side of a comparison. It has no `checkpoint` if it is the workspace's live files."""

    workspace: str
    checkpoint: str | None


class ChangesReply(TypedDict):
    """The paths that differ between two sides, and who wrote them."""

    old: SideFacts | None
    new: SideFacts
    authors: list[ChangeAuthor]
    changes: list[AuthoredChange]


class FileDiffReply(TypedDict):
    """How one path differs. It has no `diff` if the checkpoints do not hold its content."""

    path: str
    status: str
    type: str
    diff: str | None


class EntryFacts(TypedDict):
    """One name in a directory. Its `mode` is in octal."""

    name: str
    type: str
    mode: str


class BrowseReply(TypedDict):
    """A directory with its `entries`, or a file with its `text`. A large or binary file has no text."""

    path: str
    type: str
    mode: str
    entries: NotRequired[list[EntryFacts]]
    size: NotRequired[int]
    binary: NotRequired[bool]
    text: NotRequired[str | None]
