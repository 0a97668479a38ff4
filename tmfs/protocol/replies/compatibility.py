"""The replies of the commands that exist for clients of dsh-plugin-time-machine."""

from typing import Any, TypedDict

from tmfs.protocol.replies.conversations import TurnFacts


class CapabilitiesReply(TypedDict):
    """The features that are on, under that plugin's names, and the settings as `policies`."""

    capabilities: dict[str, Any]


class RouteFacts(TypedDict):
    """A workspace and its directory."""

    workspaceId: str
    cwd: str
    isolation: str


class RouteReply(TypedDict):
    """Where a session works."""

    route: RouteFacts
    adapter: bool


class TurnOfMessage(TurnFacts):
    """A turn, under the id of the checkpoint before it."""

    id: str | None


class MessageReply(TypedDict):
    """The turn that holds a message."""

    checkpoint: TurnOfMessage


class MigratedReply(TypedDict):
    """How much is encrypted."""

    migrated: bool
    entries: int
    bytes: int
