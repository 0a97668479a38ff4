"""Turning a plan's verdicts into the journal's steps, and into the writes that the ledger then records."""

import os
import stat
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tmfs.ledger.events import ABSENT, PRESERVED, Before, Op, Was, Write
from tmfs.ledger.restores import Action, Reversal, Step
from tmfs.paths import join, split
from tmfs.restore.journal import marks
from tmfs.restore.planner.verdicts import AlreadyOut, PutBack
from tmfs.restore.planning.directories import Renames
from tmfs.restore.planning.plan import Plan
from tmfs.restore.versions.content import Layers, Patched, same_content
from tmfs.restore.versions.sources import Interfered, Live
from tmfs.restore.versions.versions import Attributes, File, Version, is_directory, is_regular
from tmfs.settings import PreservedPaths
from tmfs.store.entry import FILE_TYPES, Entry, Kind
from tmfs.store.quarantine import SMALL, Quarantine
from tmfs.system import files

_EVEN_SECONDS = 2 * 10**9
_OWNER_ALL = 0o700


class Job(NamedTuple):
    """A step, with what only the running restore needs. A rollback needs none of it."""

    step: Step
    # What is to be put there, with the time and the extended attributes that it gets.
    new: File | None = None
    # The write that records it. If that says KEPT, the displaced file still has to go to the quarantine.
    before: Before | None = None
    patches: Layers | None = None


class Jobs:
    """Works out a plan's jobs. It stores the small files that they displace and that no checkpoint holds."""

    def __init__(self, plan: Plan, quarantine: Quarantine, preserved: PreservedPaths) -> None:
        self._plan = plan
        self._engine = plan.workspace.engine
        self._root = plan.workspace.root
        self._quarantine = quarantine
        self._preserved = preserved
        self._put_backs = plan.put_backs
        self._renames = Renames(self._put_backs)
        self._now = time.time_ns()
        self._ranks = {age: rank for rank, age in enumerate(sorted({*map(self._age, self._put_backs)}))}
        jobs = [job for verdict in self._put_backs for job in self._of_verdict(verdict)]
        jobs += [Job(Step(path, None, None, Action.DISCARD), before=PRESERVED) for path in plan.discarded]
        self.all = sorted([*jobs, *self._read_only_directories(jobs)], key=_order)
        self._moves = list(self._moved_paths())

    def _of_verdict(self, verdict: PutBack) -> Iterator[Job]:
        path, destination, live, version = verdict[:4]
        assert isinstance(live, File | None) and isinstance(version, File | None)
        if verdict.moves:
            assert live is not None and version is not None
            yield Job(Step(destination, None, None, Action.RENAME, path, inode=self._status(path).st_ino))
            if verdict.is_rename and live.mode == version.mode:
                return
        elif verdict.new_place:
            yield from (self._job(verdict, path, path, live, None),) if live else ()
            path, live = destination, None
        yield self._job(verdict, path, destination if version else path, live, version)

    def _job(
        self, verdict: PutBack, path: bytes, destination: bytes, live: File | None, new: File | None
    ) -> Job:
        before = self._record(path, live) if live else ABSENT
        if (
            is_regular(live)
            and is_regular(new)
            and live.mode != new.mode
            and same_content(live.content, new.content)
        ):
            step = Step(
                destination, Entry(Kind.FILE, live.mode), Entry(Kind.FILE, new.mode), Action.CHMOD, path
            )
            return Job(step, before=_as(before, Was.PREFIX) if before.was is Was.KEPT else before)
        if new:
            attributes = _combined(before.attributes, new.attributes)
            new = new._replace(modified=self._time_for(verdict, new), attributes=attributes)
        step = Step(
            destination, live and self._old_entry(live, before), new and self._new_entry(new), origin=path
        )
        if layers := _patches(live, new):
            assert new is not None
            with files.opened(path, files.READ, self._root) as descriptor:
                name = self._quarantine.keep_ranges(descriptor, _overwritten(layers, new.content.size))
            return Job(
                step._replace(action=Action.PATCH, ranges=name), new, _as(before, Was.PATCHED, name), layers
            )
        return Job(step, new, before)

    def _status(self, path: bytes) -> os.stat_result:
        if (status := files.lstat_or_none(path, self._root)) is None:
            raise Interfered(path)
        return status

    def _record(self, path: bytes, live: File) -> Before:
        """Say where the live version will be found afterwards."""
        mode, content = FILE_TYPES[live.kind] | live.mode, live.content
        if live.kind is Kind.LINK:
            return Before(Was.LINK, mode, content.whole())
        about = (self._status(path).st_mtime_ns, files.extended_attributes(self._root, path))
        if live.kind is Kind.DIRECTORY:
            return Before(Was.DIRECTORY, mode, b"", 0, *about)
        if not content.stored_id and (content.size > SMALL or self._preserved.dependency_root(path)):
            return Before(Was.KEPT, mode, b"", content.size, *about)
        return Before(Was.STORED, mode, content.stored_id or self._engine.put(content.whole()), 0, *about)

    def _old_entry(self, live: File, before: Before) -> Entry:
        if before.was is Was.STORED:
            return Entry(live.kind, live.mode, before.data)
        return self._new_entry(live)

    def _new_entry(self, file: File) -> Entry:
        content = file.content
        if file.kind is Kind.DIRECTORY:
            return Entry(file.kind, file.mode)
        if _is_bulky(file):
            return marks.by_stat(file.mode, content.size, file.modified)
        return Entry(
            file.kind, file.mode, content.stored_id or self._engine.hash(content.size, content.chunks())
        )

    def _age(self, verdict: PutBack) -> tuple[int, int]:
        """A file whose old time is unknown counts as the newest, unless it is ignored and so may be a product."""
        modified = verdict.version.modified if isinstance(verdict.version, File) else 0
        is_newest = not modified and not self._plan.past.is_ignored_in(self._plan.snapshot.tree, verdict.path)
        return is_newest, modified

    def _time_for(self, verdict: PutBack, new: File) -> int:
        """No build tool may take a stale product for a fresh one.

        So a product gets its old time, and any other file gets the present, in their old order.
        """
        is_old = verdict.is_product and new.modified
        moment = new.modified if is_old else self._now + 1000 * self._ranks[self._age(verdict)]
        # A file that is known by its time needs one that every file system can store.
        return moment - moment % _EVEN_SECONDS if _is_bulky(new) else moment

    def _read_only_directories(self, jobs: list[Job]) -> Iterator[Job]:
        """A step that changes nothing for each directory that has to be unlocked for the others."""
        steps = [job.step for job in jobs]
        needed = {split(step.source)[0] for step in steps} | {
            s.source for s in steps if s.action is Action.RENAME
        }
        needed |= {self._renames.origin_of(split(step.path)[0]) for step in steps} | {b"" for _ in steps[:1]}
        for path in needed - {step.source for step in steps if step.before}:
            if is_directory(live := self._plan.past.live(path)) and ~live.mode & _OWNER_ALL:
                entry = Entry(Kind.DIRECTORY, live.mode)
                yield Job(Step(self._renames.destination_of(path), entry, entry, origin=path))

    def _moved_paths(self) -> Iterator[tuple[bytes, bytes, int]]:
        """Each path that a rename moves, with its destination and its mode, directories first."""
        removed = {job.step.source for job in self.all if _removes(job.step)}
        pending = sorted(
            (job.step.source for job in self.all if job.step.action is Action.RENAME), reverse=True
        )
        seen = set(pending)
        while pending:
            path = pending.pop()
            yield path, self._renames.destination_of(path), (mode := self._status(path).st_mode)
            if (
                stat.S_ISDIR(mode)
                and not self._preserved.is_cache(path)
                and os.access(path, os.R_OK | os.X_OK, dir_fd=self._root)
            ):
                inside = (
                    {join(path, name) for name in files.list_directory(self._root, path)} - seen - removed
                )
                pending += inside

    def writes(self, kept: dict[int, bytes]) -> list[Write]:
        """In an order in which they could have happened. `kept` has the quarantine's name for each displaced file."""
        now, removals, additions = time.time(), [], []
        for index, (step, _, before, _) in enumerate(self.all):
            if before is None:
                continue
            before = _as(before, Was.KEPT, kept[index]) if index in kept else before
            if _removes(step):
                removals.append(Write(now, Op.DELETE, step.source, before, None))
                before = ABSENT
            if step.after:
                op = Op.CREATE if before is ABSENT else Op.CHMOD if step.action is Action.CHMOD else Op.WRITE
                additions.append(Write(now, op, step.path, before, None))
        moves = []
        for path, destination, mode in sorted(self._moves, key=lambda move: move[1]):
            old = Before(Was.DIRECTORY, mode) if stat.S_ISDIR(mode) else Before(Was.MOVED, data=destination)
            moves.append(Write(now, Op.RENAME, destination, ABSENT, None, path))
            moves.append(Write(now, Op.MOVE, path, old, None, destination))
        return sorted(removals, key=lambda write: write.path, reverse=True) + moves + additions


def reversals_of(plan: Plan, writes: list[Write], position: int) -> list[Reversal]:
    """The plan's reversals, each with its own writes. Those get the ids after `position`."""
    ids: dict[tuple[bytes, bytes | None], list[int]] = defaultdict(list)
    for id, write in enumerate(writes, position + 1):
        ids[write.path, write.other].append(id)
    reversals = []
    for verdict in plan.verdicts.values():
        if isinstance(verdict, AlreadyOut) and verdict.reversal:
            reversals.append(verdict.reversal)
        elif isinstance(verdict, PutBack) and verdict.reversal:
            ends = (verdict.path, verdict.destination)
            keys = {(path, None) for path in ends} | ({ends, ends[::-1]} if verdict.moves else set())
            reversals.append(verdict.reversal._replace(writes=tuple(id for key in keys for id in ids[key])))
    return reversals


def _order(job: Job) -> tuple[bytes, bool]:
    return job.step.path, job.step.action is not Action.RENAME


def _removes(step: Step) -> bool:
    """Whether what is there goes before anything is renamed, as it does when a directory takes a file's place."""
    if step.before is None or step.after is None:
        return step.before is not None or step.action is Action.DISCARD
    return step.before.is_directory != step.after.is_directory


def _is_bulky(file: File) -> bool:
    return file.kind is Kind.FILE and not file.content.stored_id and file.content.size > SMALL


def _as(before: Before, was: Was, data: bytes = b"") -> Before:
    return Before(was, before.mode, data, before.size, before.modified, before.attributes)


def _combined(live: Attributes | None, recorded: Attributes | None) -> Attributes | None:
    """The old attributes, and any that the user has set since. An ACL is only ever the old one."""
    if recorded is None:
        return live
    return tuple(
        ({name: value for name, value in live or () if name.startswith(b"user.")} | dict(recorded)).items()
    )


def _patches(live: Version, new: Version) -> Layers | None:
    """How a large file differs from its old version, if writing just that is enough."""
    if not (is_regular(live) and is_regular(new) and _is_bulky(live) and _is_bulky(new)):
        return None
    is_alone = isinstance(live.content, Live) and live.content.status.st_nlink == 1
    layers = new.content.layers if isinstance(new.content, Patched) else None
    return (
        layers if layers and is_alone and layers.base.key == live.content.key and live.mode & 0o200 else None
    )


def _overwritten(layers: Layers, new_size: int) -> list[tuple[int, int]]:
    """The ranges of the live file that patching it destroys."""
    shown = [
        (at, min(length, layers.shown - at))
        for at, length in layers.departures(new_size)
        if at < layers.shown
    ]
    return shown + [(layers.shown, layers.base.size - layers.shown)] * (layers.shown < layers.base.size)
