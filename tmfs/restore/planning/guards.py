"""Reasons, beyond the files' own history, to leave a file alone or to refuse."""

import os

from tmfs.effects import detection
from tmfs.restore.planner import databases
from tmfs.restore.planner.verdicts import FORCE, Conflict, Finish, Left, Obstacle, PutBack
from tmfs.restore.planner.work import Turns
from tmfs.restore.planning.plan import Plan
from tmfs.restore.versions.versions import is_regular
from tmfs.system import processes
from tmfs.system.processes import OpenFile
from tmfs.workspace import mounting


def check_open_files(plan: Plan) -> None:
    """A process that has a replaced file open would go on writing to nowhere, or corrupt a database."""
    workspace, put_backs = plan.workspace, plan.put_backs
    replaced = {v.path: v for v in put_backs if is_regular(v.live) and not v.is_rename}
    # A database is in use through any of its files, even those that would stay as they are.
    watched = replaced | {
        v.unit + ending: v
        for v in put_backs
        if v.unit and v.is_database
        for ending in (b"", *databases.SIDE_FILES)
    }
    is_captured = all(
        is_regular(v.live) and v.live.content.stored_id and not v.unit for v in watched.values()
    )
    if is_captured and not workspace.tracker.may_be_open_for_writing(watched.keys()):
        return
    for file in _held_open(plan) if watched else ():
        put_back = watched.get(os.fsencode(file.path))
        if (
            put_back
            and plan.verdicts[put_back.path] is put_back
            and (verdict := _if_open(plan, put_back, file))
        ):
            plan.overrule(put_back, verdict)


def _held_open(plan: Plan) -> list[OpenFile]:
    """The files that will still be open once the plan's jobs are stopped."""
    workspace = plan.workspace
    places = (workspace.path, workspace.real_path)
    # The file server keeps a file open for a moment after its last user has closed it.
    ignored = {workspace.tracker.pid, *(process.pid for job in plan.jobs for process in job.processes)}
    found = (*processes.open_files(*places), *processes.mapped_files(*places))
    return [file for file in found if file.pid not in ignored and not _is_read_for_a_fork(file)]


def _is_read_for_a_fork(file: OpenFile) -> bool:
    """A fork's server reads the parent's ignored files, and comes to no harm if one is replaced."""
    arguments = processes.read(file.pid, "cmdline").split(b"\0")
    return not file.writable and os.fsencode(mounting.SERVER_MODULE) in arguments


def _if_open(plan: Plan, put_back: PutBack, file: OpenFile) -> Left | Conflict | None:
    path, options, holder = put_back.unit or put_back.path, plan.options, processes.describe(file.pid)
    ignored = plan.past.is_ignored_in(plan.snapshot.tree, put_back.path)
    if put_back.is_database or databases.is_database(put_back.live):
        reason, stays = f"a database that is open in {holder}; stop that first", True
    elif ignored and put_back.unit is None and not plan.selection.recovery:
        reason, stays = f"ignored, and open in {holder}; stop that first", True
    elif file.writable and (ignored or not options.mode.forces):
        reason, stays = f"open for writing in {holder}", ignored or options.preserve_hand_edits
    else:
        return None
    if plan.selection.recovery or not stays:
        return Conflict(path, Obstacle.DRIFT, reason, is_open=True)
    flags = ["--force"] * put_back.forced + ["--delete-new-ignored"] * options.delete_new_ignored
    return Left(path, reason, Finish(tuple(flags)))


def check_effects(plan: Plan) -> None:
    selection = plan.selection
    if selection.work:  # an adopt or a recovery takes nothing back
        calls = selection.work.calls if isinstance(selection.work, Turns) else None
        plan.effects = detection.left_behind(plan.workspace.ledger, selection.target, selection.turns, calls)
    if plan.options.require_effects_resolved or plan.workspace.settings.require_effects_resolved:
        plan.blocker = plan.blocker or plan.effects.refusal()


def check_side_files(plan: Plan) -> None:
    """SQLite would replay a log of one version of a database over another.

    The planner takes a database's files back together, so this finds only those whose log it could not see.
    """
    is_recorded = plan.workspace.tracker.mount is not None and not plan.selection.incoming
    for put_back in () if is_recorded else plan.put_backs:
        sides = (plan.outcome_at(put_back.path + ending) for ending in (databases.WAL, databases.JOURNAL))
        if (
            any(side is not None and databases.is_pending(side) for side in sides)
            and not put_back.is_database
        ):
            reason = "a database with changes that are still in its log; open and close it first"
            plan.overrule(put_back, Left(put_back.path, reason, FORCE))
