"""Finding ignored files that changed while nothing was watching.

No capture reads an ignored file. But its last row may say that the old content is to be worked out
from the next version, so a change in between must have a row of its own.
"""

import itertools
import os
import stat
import time
from collections.abc import Iterable, Iterator

from tmfs.ledger.events import REMOVALS, ROW_SLACK_SECONDS, UNOBSERVED, Op, Write
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.writes import Author, Evidence, WriteRow, Writes
from tmfs.paths import split
from tmfs.system import files

Row = tuple[Write, Author]


def changed_unseen(ledger: Ledger, root: int, last_rows: Iterable[WriteRow]) -> Iterator[Row]:
    """A row for each path whose stat data says that it has changed since its last row."""
    for last in last_rows:
        if not _was_seen(last):
            continue
        try:
            # The first look is quick, but follows symlinks on the way.
            if _difference(ledger, last, files.lstat_or_none(last.path, root)) and (
                op := _difference(ledger, last, _status(root, last.path))
            ):
                yield _unobserved(time.time(), op, last.path)
        except PermissionError:
            continue  # a restore cannot read it either, so nothing is worked out from it


def _difference(ledger: Ledger, last: WriteRow, status: os.stat_result | None) -> Op | None:
    if last.op in REMOVALS:
        return Op.CREATE if status else None
    if status is None:
        return Op.DELETE
    changed = _changed_at(status) - ROW_SLACK_SECONDS
    return Op.WRITE if changed > last.time and changed > _seen_until(ledger, last) else None


def with_unseen(writes: Writes, rows: list[Row]) -> Iterator[Row]:
    """`rows`, from a time when changes could be missed, with a row before each that found one."""
    seen: dict[bytes, tuple[float, Author] | None] = {}
    # The rows of one operation share their time. They stay together, since those of a rename come in pairs.
    for _, group in itertools.groupby(rows, key=lambda row: row[0].time):
        operation = list(group)
        for write, author in operation:
            path, modified = write.path, write.before.modified / 1e9
            if stat.S_ISREG(write.before.mode) and modified <= write.time:
                if path not in seen:
                    seen[path] = next(((row.time, row.author) for row in writes.last_of([path])), None)
                if (last := seen[path]) and _was_seen(last[1]) and modified > last[0] + ROW_SLACK_SECONDS:
                    yield _unobserved(modified, Op.WRITE, path)
            seen[path] = (write.time, author)
        yield from operation


def _status(root: int, path: bytes) -> os.stat_result | None:
    """What lies behind a symlink is not at this path."""
    directory, name = split(path)
    try:
        with files.directory_at(root, directory) as descriptor:
            return files.lstat_or_none(name, descriptor)
    except OSError as error:
        if error.errno in files.MISSING:
            return None
        raise


def _was_seen(author: Author | WriteRow) -> bool:
    """Only the rows of a writer or a restore can depend on the next version."""
    return author.writer is not None or author.restore is not None


def _changed_at(status: os.stat_result) -> float:
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
        return 0
    # Adding or removing another name also sets the ctime.
    return status.st_ctime if status.st_nlink == 1 else min(status.st_ctime, status.st_mtime)


def _seen_until(ledger: Ledger, last: WriteRow) -> float:
    """A restore is still tidying up after its rows, until it takes its checkpoint."""
    checkpoint = ledger.checkpoints.first_including(last.id) if last.restore is not None else None
    return max(last.time, checkpoint.time if checkpoint else 0)


def _unobserved(moment: float, op: Op, path: bytes) -> Row:
    return Write(moment, op, path, UNOBSERVED, None), Author(Evidence.UNOBSERVED)
