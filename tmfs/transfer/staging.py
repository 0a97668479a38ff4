"""Giving an export its name only when it is whole, and recording it if it lands in a workspace."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from tmfs.paths import RESTORE_STAGING_PREFIX
from tmfs.workspace.registry import Workspaces


@contextmanager
def staged(workspaces: Workspaces, destination: str, pid: int) -> Iterator[str]:
    """Yield a path to write, and then move it to `destination` on behalf of the process `pid`."""
    top = destination
    while not os.path.exists(parent := os.path.dirname(top)):
        top = parent
    # No capture reads a directory with such a name, so none can see the export half written.
    directory = os.path.join(parent, os.fsdecode(RESTORE_STAGING_PREFIX) + os.urandom(8).hex())
    os.mkdir(directory, 0o700)
    try:
        yield f"{directory}/export"
        places = ((workspace, workspace.relative(top, "/")) for workspace in workspaces)
        workspace, inside = next((place for place in places if place[1]), (None, None))
        with workspace.creating(inside, pid) if workspace and inside else nullcontext():
            os.makedirs(os.path.dirname(destination), exist_ok=True)
            os.rename(f"{directory}/export", destination)
    finally:
        shutil.rmtree(directory)
