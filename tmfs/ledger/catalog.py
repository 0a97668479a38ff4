"""A second list of the checkpoints, outside the database, so that their files outlive a damaged ledger.

A line is an id, a time, a tree and a branch. It is written after the checkpoint's row, and never synced.
"""

import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from tmfs.ledger.checkpoints import Checkpoint
from tmfs.system import files

log = logging.getLogger(__name__)

_LINE = re.compile(rb"(\d{1,15}) (\d{1,15}) ((?:[0-9a-f]{2})+) ([\w./-]+);")


class Listed(NamedTuple):
    """What the catalog knows of one checkpoint."""

    id: int
    time: int
    tree: bytes
    branch: str


def _line(checkpoint: Checkpoint) -> bytes:
    return f"\n{checkpoint.id} {int(checkpoint.time)} {checkpoint.tree.hex()} {checkpoint.branch};".encode()


def append(path: str, checkpoint: Checkpoint) -> None:
    try:
        with open(path, "ab") as file:
            file.write(_line(checkpoint))
    except OSError as error:
        log.warning("could not list %s in the catalog: %s", checkpoint.name, error)


def rewrite(path: str, checkpoints: Iterable[Checkpoint]) -> None:
    files.save(path, b"".join(map(_line, checkpoints)))


def read(path: str) -> list[Listed]:
    """The listed checkpoints, oldest first. Lines that a crash tore are skipped."""
    found = {}
    with suppress(FileNotFoundError), open(path, "rb") as file:
        for line in filter(None, map(_LINE.match, file)):
            found[int(line[1])] = (int(line[2]), bytes.fromhex(line[3].decode()), line[4].decode())
    return [Listed(id, *found[id]) for id in sorted(found)]
