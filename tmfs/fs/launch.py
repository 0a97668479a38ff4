"""What a file server is started with."""

import msgspec

from tmfs.settings import Settings
from tmfs.store.keyring import Keys


class Layers(msgspec.Struct, frozen=True):
    """What lies under a fork's upper directory."""

    tree: bytes
    created: float
    # Where the parent's ignored paths are read, and whether that name lasts only until the start.
    parent: str
    hold_parent: bool
    # The paths by which the parent's own files may refer to it.
    parent_known_as: tuple[str, ...]
    # For each of its repositories, the directories of objects that it borrows.
    lenders: tuple[tuple[str, ...], ...]


class Launch(msgspec.Struct, frozen=True):
    state: str
    workspace: str
    root: str
    mount_point: str
    first_segment: int
    settings: Settings
    keys: Keys
    layers: Layers | None = None
