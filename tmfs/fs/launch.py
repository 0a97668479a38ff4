"""What a file server is started with."""

import msgspec

from tmfs.settings import Settings
from tmfs.store.keyring import Keys


class Layers(msgspec.Struct, frozen=True):
    """What lies under a fork's upper directory."""

    tree: bytes
    created: float
    # Where the parent's ignored files are read, and whether to hold that open since the path will not last.
    parent: str
    hold_parent: bool
    # The paths by which the parent's own files may refer to it.
    parent_known_as: tuple[str, ...]
    # For each of its repositories, the directories of objects that it borrows.
    lenders: tuple[tuple[str, ...], ...]
    # The paths of every workspace above it, starting with the one where users work in the project.
    ancestors: tuple[str, ...]


class Launch(msgspec.Struct, frozen=True):
    """The arguments of a file server, which the orchestrator writes to its standard input."""

    state: str
    workspace: str
    root: str
    mount_point: str
    first_segment: int
    settings: Settings
    keys: Keys
    layers: Layers | None = None
