"""`recover`: listing the old versions of a file or directory, and bringing one back, whoever destroyed it."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from tmfs.errors import TmfsError
from tmfs.git.authorship import subcommand
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.events import REMOVALS, Op, Was
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.writes import WriteRow
from tmfs.paths import in_git_directory
from tmfs.restore.planner import databases
from tmfs.restore.planner.verdicts import Conflict, Obstacle, PutBack, replacing
from tmfs.restore.planning.plan import Plan
from tmfs.restore.selection import Recovery, recovery_of
from tmfs.restore.versions.past import Past
from tmfs.restore.versions.versions import File, Unknown, Version, is_directory, same
from tmfs.store import trees

# Deletions by different processes of a person's count as one act if they follow this closely.
_ONE_ACT_SECONDS = 2.0


class OldVersion(NamedTuple):
    """A path as it was just before one act of one author. For a directory, it is the files that the act hit."""

    # The first write of the act. Its id, after a "v", is the version's.
    ended_by: WriteRow
    files: dict[bytes, Version]

    @property
    def name(self) -> str:
        return f"v{self.ended_by.id}"

    @property
    def lost(self) -> Unknown | None:
        """Why it cannot be had, if none of it was kept."""
        unknown = [version for version in self.files.values() if isinstance(version, Unknown)]
        has_content = any(isinstance(v, File) and not is_directory(v) for v in self.files.values())
        return unknown[0] if unknown and not has_content else None


class Versions:
    """The versions of one path."""

    def __init__(self, ledger: Ledger, past: Past, path: bytes) -> None:
        self._ledger = ledger
        self._past = past
        self._path = path

    def newest_first(self, before: int | None = None) -> Iterator[OldVersion]:
        """Those that ended with a write earlier than `before`. Equal neighbours count once."""
        writes, path = self._ledger.writes, self._path
        rows = [
            row for row in writes.newest_under(path) if in_git_directory(row.path) == in_git_directory(path)
        ]
        is_directory = any(row.path != path for row in rows) and not self._was_last_a_file(rows)
        if not is_directory:
            family = (writes.on_path(path + ending) for ending in (databases.WAL, databases.JOURNAL))
            sides = [row for each in family for row in each] if self._is_database(rows) else []
            rows = sorted([row for row in rows if row.path == path] + sides, reverse=True)
        rows = [row for row in rows if row.op is not Op.TOUCH and (before is None or row.id < before)]
        later = None
        for act in _directory_acts(path, rows) if is_directory else self._file_acts(rows):
            firsts = {row.path: row for row in act}
            files = {each: self._past.before(row) for each, row in firsts.items()} if is_directory else {}
            version = OldVersion(
                act[-1], self._whole(files or {path: self._at(path, act[-1].id - 1)}, act[-1].id - 1)
            )
            if any(version.files.values()) and not (later and self._are_equal(version.files, later.files)):
                yield (later := version)

    def _was_last_a_file(self, rows: list[WriteRow]) -> bool:
        own = next((row for row in rows if row.path == self._path and row.before.was is not Was.ABSENT), None)
        return own is not None and own.before.was not in (Was.DIRECTORY, Was.MOVED)

    def _is_database(self, rows: list[WriteRow]) -> bool:
        last = self._past.live(self._path) or (self._past.before(rows[0]) if rows else None)
        return databases.is_database(last)

    def _file_acts(self, newest_first: list[WriteRow]) -> Iterator[list[WriteRow]]:
        """An act ends where the author changes, and at each checkpoint."""
        act: list[WriteRow] = []
        since = 0
        for row in newest_first:
            if act and (row.author != act[-1].author or row.id <= since):
                yield act
                act = []
            if not act:
                checkpoint = self._ledger.checkpoints.last_before(row.id)
                since = checkpoint.captured if checkpoint else 0
            act.append(row)
        if act:
            yield act

    def _at(self, path: bytes, position: int) -> Version:
        row = self._ledger.writes.next_on_path(path, position)
        return self._past.before(row) if row else self._past.live(path)

    def _whole(self, files: dict[bytes, Version], position: int) -> dict[bytes, Version]:
        """The files that were there, and each database with all of its files as they were at `position`."""
        whole: dict[bytes, Version] = {
            path: version for path, version in files.items() if version is not None
        }
        for main in {databases.main_file(path) or path for path in files}:
            sides = [main + ending for ending in databases.SIDE_FILES]
            if any(side in files or self._past.live(side) or self._at(side, position) for side in sides):
                family = {path: self._at(path, position) for path in (main, *sides[:-1])}
                if databases.is_database(family[main]):
                    unknown = next((v for v in family.values() if isinstance(v, Unknown)), None)
                    whole |= dict.fromkeys(family, unknown) if unknown else family | {sides[-1]: None}
        return whole

    def at_checkpoint(self, checkpoint: Checkpoint, stored: dict[bytes, Version]) -> dict[bytes, Version]:
        """`stored` is what the checkpoint holds there. The ledger gives the ignored files."""
        if checkpoint.workspace != self._ledger.workspace:
            return stored
        written = {
            row.path for row in self._ledger.writes.newest_under(self._path) if row.id > checkpoint.captured
        }
        is_pruned = checkpoint.captured < self._ledger.record.read().horizon
        ignored = {
            path: Unknown("its record has been pruned") if is_pruned else self._at(path, checkpoint.captured)
            for path in {self._path, *written}
            if self._past.is_ignored_in(checkpoint.tree, path) and not in_git_directory(path)
        }
        return stored | ignored if is_pruned else self._whole(stored | ignored, checkpoint.captured)

    def at_write(self, id: int) -> dict[bytes, Version] | None:
        return next((version.files for version in self.newest_first() if version.ended_by.id == id), None)

    def as_deleted(self, seen_gone_at: int) -> OldVersion | None:
        """A Git directory as one program deleted it, if Git had worked in it since the last checkpoint."""
        rows = [row for row in self._ledger.writes.newest_under(self._path) if row.id <= seen_gone_at]
        last = next((row for row in rows if (row.path, row.op) == (self._path, Op.RMDIR)), None)
        checkpoint = self._ledger.checkpoints.last_before(seen_gone_at)
        if last is None or checkpoint is None:
            return None
        others = [row for row in rows if checkpoint.captured < row.id < last.id and row.writer != last.writer]
        removers = {row.writer for row in others if row.op in REMOVALS}
        if not others or any(subcommand(self._ledger.writes.process(w)[1] or "") is None for w in removers):
            return None
        version = next((v for v in self.newest_first(last.id + 1) if v.ended_by.writer == last.writer), None)
        return (
            version if version and not any(isinstance(v, Unknown) for v in version.files.values()) else None
        )

    def is_live(self, files: dict[bytes, Version]) -> bool:
        return self._are_equal(files, {path: self._past.live(path) for path in files})

    def _are_equal(self, one: dict[bytes, Version], other: dict[bytes, Version]) -> bool:
        endings = (b"", databases.WAL, databases.JOURNAL)
        if self._path + databases.WAL in one or self._path + databases.WAL in other:
            return databases.same_rows(
                *({e: side.get(self._path + e) for e in endings} for side in (one, other))
            )
        return one.keys() == other.keys() and all(same(one[path], other[path]) for path in one)

    def next_to_recover(self) -> tuple[OldVersion | None, Unknown | None]:
        """The newest version that differs from the live one, or after a recovery the one before that.

        It also returns why a newer version than that one cannot be had.
        """
        lost = None
        for version in self.newest_first(self._last_recovered()):
            if version.lost:
                lost = lost or version.lost
            elif not self.is_live(version.files):
                return version, lost
        return None, lost

    def _last_recovered(self) -> int | None:
        for restore in reversed(self._ledger.restores.of_command(RestoreCommand.RECOVER)):
            if (recovery := recovery_of(restore)) and recovery.path == self._path:
                files = self.at_write(recovery.before_write) if recovery.before_write else None
                kept: dict[bytes, Version] = {
                    path: v for path, v in (files or {}).items() if not isinstance(v, Unknown)
                }
                return recovery.before_write if kept and self.is_live(kept) else None
        return None


def _directory_acts(directory: bytes, newest_first: list[WriteRow]) -> Iterator[list[WriteRow]]:
    """The acts below a directory: its deletions, newest first, and then its other changes."""
    rows = [row for row in newest_first if row.before.was is not Was.ABSENT]
    while rows:
        removals = [row for row in rows if row.op in REMOVALS and not _is_git_at_work(row)]
        last = (removals or rows)[0]
        if in_git_directory(last.path):
            last = next((row for row in removals if (row.path, row.op) == (directory, Op.RMDIR)), last)
            act = [row for row in removals if (row.writer, row.restore) == (last.writer, last.restore)]
        else:
            act = list(_act_ending_with(last, rows))
        if not act:
            return
        yield act
        taken = {row.id for row in act}
        rows = [row for row in rows if row.id not in taken]


def _act_ending_with(last: WriteRow, newest_first: list[WriteRow]) -> Iterator[WriteRow]:
    previous = last
    for row in newest_first:
        if row.id > last.id:
            continue
        if last.is_foreign:
            is_other_kind = (row.op in REMOVALS) != (last.op in REMOVALS)
            if not row.is_foreign or previous.time - row.time > _ONE_ACT_SECONDS or is_other_kind:
                return
            previous = row
        elif (row.turn, row.call, row.restore) != (last.turn, last.call, last.restore):
            continue
        yield row


def _is_git_at_work(row: WriteRow) -> bool:
    return in_git_directory(row.path) and (row.before.was is Was.LOST or row.path.endswith(b".lock"))


def bring_back(plan: Plan, recovery: Recovery) -> None:
    """Add the wanted version to a plan. Files that were made since stay."""
    versions, shown = (
        Versions(plan.workspace.ledger, plan.past, recovery.path),
        os.fsdecode(recovery.path) or ".",
    )
    files, lost = None, None
    if recovery.checkpoint is not None:
        checkpoint = plan.workspace.ledger.checkpoints.get(recovery.checkpoint)
        files = versions.at_checkpoint(checkpoint, _stored(plan, checkpoint, recovery.path))
    elif recovery.before_write is not None:
        files = versions.at_write(recovery.before_write)
    else:
        version, lost = versions.next_to_recover()
        if version:
            files, found = version.files, Recovery(recovery.path, version.ended_by.id)
            plan.selection = plan.selection._replace(recovery=found, what=f"{shown} as {version.name}")
            plan.notes += [f"A newer version was not kept: {lost.reason}."] if lost else []
    for path, wanted in (files or {}).items():
        main = databases.main_file(path) or path
        _want(plan, path, wanted, main if files and main + databases.WAL in files else None)
    if not plan.put_backs and not plan.conflicts:
        why = next((left.reason for left in plan.left), lost and lost.reason)
        cause = f"tmfs has no other content for {shown!r}" + (f": {why}." if why else ".")
        if files and not why:
            cause = f"{shown!r} already holds that version."
        raise TmfsError(
            "NOTHING_TO_RECOVER", cause, "Add --list to see its versions, and --at ID to choose one."
        )


def _want(plan: Plan, path: bytes, version: Version, database: bytes | None) -> None:
    if same(live := plan.past.live(path), version):
        return
    if in_git_directory(path) and live is not None:
        # A repository is put back as it was at its deletion, and never written over.
        if not is_directory(live):
            reason = "part of a newer repository; rename its .git to .git.new"
            plan.verdicts[path] = Conflict(path, Obstacle.IN_THE_WAY, reason)
        return
    verdict = replacing(path, live, version)
    if isinstance(verdict, PutBack):
        writes = plan.workspace.ledger.writes
        is_ignored = plan.past.is_ignored_in(plan.snapshot.tree, path)
        is_product = is_ignored and any(
            writes.is_building(row.writer) for row in writes.newest_under(path, 1)
        )
        verdict = verdict._replace(unit=database, is_database=database is not None, is_product=is_product)
    plan.verdicts[path] = verdict


def _stored(plan: Plan, checkpoint: Checkpoint, path: bytes) -> dict[bytes, Version]:
    engine = plan.workspace.engine
    entry = trees.lookup(engine, checkpoint.tree, path)
    entries = {path: entry} | dict(trees.walk(engine, entry.id, path) if entry and entry.is_directory else ())
    return {p: plan.past.of_entry(e) for p, e in entries.items() if p and e and not e.is_left_out}
