"""The rows of a rename. Each path that moves gets a pair, so that every path has its own history."""

import stat
import time

from tmfs.fs.backing import RealDirectory
from tmfs.fs.recorder import Harm, Recorder
from tmfs.ledger.events import ABSENT, Before, Op, Was, Write, Writer
from tmfs.system.stamps import OWN_STAMP


def moved_contents(
    directory: RealDirectory, recorder: Recorder, source: bytes, target: bytes, writer: Writer, exchange: bool
) -> list[Write]:
    """The rows for what is inside a directory that is about to be renamed, or exchanged with another."""

    def contents(old: bytes, new: bytes, rows_between: int) -> dict[bytes, Before]:
        def is_recorded(path: bytes) -> bool:
            return recorder.records_inside(path) or recorder.records_inside(new + path[len(old) :])

        found = {}
        for path in directory.walk(old, is_recorded) if is_recorded(old) else ():
            inside = path[len(old) :]
            found[inside] = before_move(directory, recorder, path, new + inside, writer, rows_between)
        return found

    forth, back = contents(source, target, 0), contents(target, source, 1) if exchange else {}
    now, writes = time.time(), []
    for inside in forth | back:
        old, new = source + inside, target + inside
        at_new, at_old = back.get(inside, ABSENT), forth.get(inside, ABSENT)
        writes.append(Write(now, Op.RENAME if inside in forth else Op.MOVE, new, at_new, writer.number, old))
        writes.append(Write(now, Op.RENAME if inside in back else Op.MOVE, old, at_old, writer.number, new))
    return writes


def before_move(
    directory: RealDirectory,
    recorder: Recorder,
    old: bytes,
    new: bytes,
    writer: Writer,
    rows_between: int = 0,
) -> Before:
    """Where what is at `old` will be found. It is kept now if it goes where nothing would keep it."""
    moved = Before(Was.MOVED, data=new, size=rows_between)
    if OWN_STAMP in writer.stamps:
        return moved  # a restore records its own rows
    try:
        status = directory.lstat(old)
    except PermissionError:
        return moved
    if status is None:
        return moved
    if not recorder.keeps_inside(new) and recorder.keeps_inside(old):
        return recorder.before(None, old, status, writer, Harm.DEPART)
    return moved if stat.S_ISLNK(status.st_mode) else recorder.described(moved, old, status)
