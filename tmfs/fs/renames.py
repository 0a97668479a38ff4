"""The rows of a rename. Each path that moves gets a pair, so that every path has its own history."""

import stat
import threading
import time
from collections.abc import Iterable, Iterator
from functools import partial

from tmfs.fs.backing import RealDirectory
from tmfs.fs.deferred import Deferred
from tmfs.fs.recorder import Batch, Harm, Recorder
from tmfs.ledger.events import ABSENT, Before, Op, Was, Write, Writer
from tmfs.paths import within
from tmfs.system.stamps import OWN_STAMP

# A large directory is gone through in slices of this length, with a pause for other requests after each.
_SLICE_SECONDS, _PAUSE_SECONDS = 0.002, 0.0002
_ROWS_AT_ONCE = 256


class Move:
    """The rows for what is inside a directory that is about to be renamed, or exchanged with another."""

    def __init__(
        self,
        directory: RealDirectory,
        recorder: Recorder,
        source: bytes,
        target: bytes,
        writer: Writer,
        exchange: bool,
    ) -> None:
        self.source, self.target, self.time = source, target, time.time()
        self.rows = Batch()
        # What has been put in the quarantine for it.
        self.kept: list[Before] = []
        self.ended = threading.Event()
        self._directory, self._recorder, self._writer = directory, recorder, writer
        self._steps = self._prepare(exchange)

    def prepare(self) -> None:
        """Raises Deferred until the rows are ready."""
        pause_at = time.monotonic() + _SLICE_SECONDS
        for _ in self._steps:
            if time.monotonic() > pause_at:
                raise Deferred(partial(time.sleep, _PAUSE_SECONDS))

    def hold_back(self, paths: Iterable[bytes]) -> None:
        """Defer a change to these paths until the rename is over, if it would make the rows untrue."""
        tops = (self.source, self.target)
        if any(path and (within(path, top) or within(top, path)) for path in paths for top in tops):
            raise Deferred(self.ended.wait)

    def _prepare(self, exchange: bool) -> Iterator[None]:
        back: dict[bytes, Before] = {}
        for inside, before in self._contents(self.target, self.source, 1) if exchange else ():
            back[inside] = before
            yield
        writes: list[Write] = []
        for inside, at_old, at_new in self._pairs(back):
            old, new, number = self.source + inside, self.target + inside, self._writer.number
            writes.append(
                Write(self.time, Op.RENAME if at_old else Op.MOVE, new, at_new or ABSENT, number, old)
            )
            writes.append(
                Write(self.time, Op.RENAME if at_new else Op.MOVE, old, at_old or ABSENT, number, new)
            )
            if len(writes) >= _ROWS_AT_ONCE:
                self._recorder.add_to(self.rows, writes)
                writes = []
            yield
        self._recorder.add_to(self.rows, writes)

    def _pairs(self, back: dict[bytes, Before]) -> Iterator[tuple[bytes, Before | None, Before | None]]:
        for inside, before in self._contents(self.source, self.target, 0):
            yield inside, before, back.pop(inside, None)
        for inside, before in back.items():
            yield inside, None, before

    def _contents(self, old: bytes, new: bytes, rows_between: int) -> Iterator[tuple[bytes, Before]]:
        recorder = self._recorder

        def is_recorded(path: bytes) -> bool:
            return recorder.records_inside(path) or recorder.records_inside(new + path[len(old) :])

        for path in self._directory.walk(old, is_recorded) if is_recorded(old) else ():
            inside = path[len(old) :]
            before = before_move(self._directory, recorder, path, new + inside, self._writer, rows_between)
            if before.is_quarantined:
                self.kept.append(before)
            yield inside, before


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
