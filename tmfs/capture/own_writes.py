"""Rows for what tmfs itself creates in a workspace. The file server never records tmfs's own writes."""

import os
import stat
import time
from collections.abc import Iterator

from tmfs.capture.attribution import Attribution
from tmfs.fs.backing import RealDirectory
from tmfs.fs.writers import Writers
from tmfs.ledger.events import ABSENT, Before, Op, Was, Write
from tmfs.ledger.ledger import Ledger
from tmfs.system import files


def record_created(ledger: Ledger, root: int, top: bytes, replaced: os.stat_result | None, pid: int) -> None:
    """Record `top` and all below it as written by the process `pid`, which asked tmfs for them.

    `replaced` is the stat data of the empty directory that was at `top`, if there was one.
    """
    attribution, writer, now = (
        Attribution(ledger.turns, ledger.writes),
        Writers().of_process(pid),
        time.time(),
    )
    was = Before(Was.DIRECTORY, replaced.st_mode) if replaced else ABSENT
    ledger.writes.add(
        [
            (
                Write(now, op, path, was if path == top else ABSENT, writer.number),
                attribution.of(writer, path),
            )
            for path, op in _created(root, top)
        ]
    )


def _created(root: int, top: bytes) -> Iterator[tuple[bytes, Op]]:
    for path in (top, *RealDirectory(root).walk(top, lambda _: True)):
        if status := files.lstat_or_none(path, root):
            yield path, Op.MKDIR if stat.S_ISDIR(status.st_mode) else Op.CREATE
