"""What a file server is started with."""

import msgspec

from tmfs.settings import Settings


class Launch(msgspec.Struct, frozen=True):
    state: str
    workspace: str
    root: str
    mount_point: str
    first_segment: int
    settings: Settings
