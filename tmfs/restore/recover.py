"""`recover`: bringing back the last content that was destroyed at a path."""

import os
from collections.abc import Iterator

from tmfs.capture.capturer import Snapshot
from tmfs.errors import TmfsError
from tmfs.ledger.events import REMOVALS, Op, Was
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.writes import WriteRow
from tmfs.paths import in_git_directory
from tmfs.restore import guards
from tmfs.restore.aims import Aim
from tmfs.restore.past import Unknown, Version
from tmfs.restore.plan import IN_THE_WAY, Conflict, Options, Plan
from tmfs.restore.spans import Role
from tmfs.store.entry import Entry
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

# Deletions by different processes of a person's count as one act if they follow this closely.
_ONE_ACT_SECONDS = 2.0


def make_plan(project: Project, workspace: Workspace, snapshot: Snapshot, path: bytes) -> Plan:
    latest = workspace.ledger.checkpoints.latest()
    assert latest is not None
    aim = Aim(RestoreCommand.RECOVER, os.fsdecode(path) or ".", None, latest, lambda row: Role.TAKEN)
    plan = Plan(project, workspace, snapshot, aim, Options())
    rows = [row for row in workspace.ledger.writes.newest_under(path) if row.before.was is not Was.ABSENT]
    rows = [
        row for row in rows if row.op != Op.TOUCH and in_git_directory(row.path) == in_git_directory(path)
    ]
    own = [row for row in rows if row.path == path]
    was_directory = len(own) < len(rows) and (not own or own[0].before.was in (Was.DIRECTORY, Was.MOVED))
    if was_directory or in_git_directory(path):
        _recover_directory(plan, rows)
    else:
        _recover_path(plan, own)
    guards.check_open_files(plan, set())
    plan.make_consistent()
    if not plan.changes and not plan.conflicts:
        why = next(iter(plan.not_kept.values()), None)
        raise TmfsError(
            "NOTHING_TO_RECOVER",
            f"tmfs has no other content for {aim.what!r}" + (f": {why}." if why else "."),
            "`tmfs blame PATH` shows what happened to it, and `.tm/checkpoints/` holds every checkpoint.",
        )
    return plan


def _recover_path(plan: Plan, newest_first: list[WriteRow]) -> None:
    """The newest version that tmfs has, other than the live one."""
    lost: Version = None
    for row in newest_first:
        version = plan.past.before(row)
        if isinstance(version, Unknown):
            lost = lost or version
        elif version is not None and version != plan.past.live(row.path):
            plan.want(row.path, version)
            if lost and row is not newest_first[0] and newest_first[0].before.was is Was.LOST:
                plan.notes.append(f"A newer version was not kept: {newest_first[0].before.data.decode()}.")
            return
    if lost:
        plan.want(newest_first[0].path, lost)


def _recover_directory(plan: Plan, newest_first: list[WriteRow]) -> None:
    by_path: dict[bytes, list[WriteRow]] = {}
    for row in _last_act(os.fsencode(plan.aim.what), newest_first):
        by_path.setdefault(row.path, []).append(row)
    for path, rows in by_path.items():
        if not in_git_directory(path):
            _recover_path(plan, rows)
            continue
        # A repository is put back as it was at its deletion, and never written over.
        version, live = plan.past.before(rows[0]), plan.past.live(path)
        if live is None:
            plan.want(path, version)
        elif isinstance(live, Entry) and live.has_content and live != version:
            plan.conflicts[path] = Conflict(
                IN_THE_WAY, "part of a newer repository; rename its .git to .git.new"
            )


def _last_act(directory: bytes, newest_first: list[WriteRow]) -> Iterator[WriteRow]:
    """The rows of the last deletion, or failing that the last change, below a directory."""
    removals = [row for row in newest_first if _removes(row) and not _is_git_at_work(row)]
    last = next(iter(removals or newest_first), None)
    if last is None:
        return
    if in_git_directory(last.path):
        last = next((row for row in removals if (row.path, row.op) == (directory, Op.RMDIR)), last)
        yield from (row for row in removals if (row.writer, row.restore) == (last.writer, last.restore))
        return
    previous = last
    for row in newest_first:
        if row.id > last.id:
            continue
        if last.is_foreign:
            if (
                not row.is_foreign
                or previous.time - row.time > _ONE_ACT_SECONDS
                or _removes(row) != _removes(last)
            ):
                return
            previous = row
        elif (row.turn, row.call, row.restore) != (last.turn, last.call, last.restore):
            continue
        yield row


def _removes(row: WriteRow) -> bool:
    return row.op in REMOVALS


def _is_git_at_work(row: WriteRow) -> bool:
    return in_git_directory(row.path) and (row.before.was is Was.LOST or row.path.endswith(b".lock"))
