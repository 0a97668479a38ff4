"""The empty files that a sandbox makes in order to mount over them, and that its agent then removes."""

import functools
import os
from collections import defaultdict

from tmfs.ledger.events import REMOVALS, Op
from tmfs.ledger.writes import WriteRow, Writes


def without_placeholders(writes: Writes, rows: list[WriteRow]) -> list[WriteRow]:
    """Leave out each path that `bwrap` itself made, that nobody wrote to, and that has gone again."""

    @functools.cache
    def is_sandbox(writer: int | None) -> bool:
        return os.path.basename((writes.process(writer)[1] or "").partition(" ")[0]) == "bwrap"

    def is_making(row: WriteRow) -> bool:
        return row.op in (Op.CREATE, Op.MKDIR) and is_sandbox(row.writer)

    by_path = defaultdict(list)
    for row in rows:
        by_path[row.path].append(row)
    placeholders = {
        path
        for path, own in by_path.items()
        if is_making(own[0])
        and own[-1].op in REMOVALS
        and all(is_making(row) or (row.op in REMOVALS and row.other is None) for row in own)
    }
    return [row for row in rows if row.path not in placeholders]
