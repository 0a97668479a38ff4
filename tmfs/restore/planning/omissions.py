"""Naming what a restore cannot put back because the ledger has no trace of it."""

import os
import shlex

from tmfs.ledger.events import Op, Was
from tmfs.ledger.restores import RestoreCommand, taken_out
from tmfs.ledger.workspaces import TrackingMode
from tmfs.ledger.writes import Evidence, WriteRow
from tmfs.paths import ancestors, printable, split, within
from tmfs.restore.planner import dependencies
from tmfs.restore.planner.verdicts import AlreadyOut, Left, ShellCommand, TmfsCommand
from tmfs.restore.planner.work import SinceCheckpoint, Turns
from tmfs.restore.planning.plan import Plan
from tmfs.restore.selection import describe, finished_by
from tmfs.restore.versions.versions import is_directory, same
from tmfs.settings import PreservedPaths, native_paths
from tmfs.system import files


def name_unrecorded(plan: Plan, rows: list[WriteRow]) -> None:
    """What changed while a turn went unrecorded may be the agent's, but cannot be shown to be."""
    ledger = plan.workspace.ledger
    for turn in filter(None, map(ledger.turns.turn, sorted(plan.selection.turns or ()))):
        opening, closing = map(ledger.checkpoints.find, (turn.opening, turn.closing))
        if not turn.gap or opening is None or plan.selection.paths:
            continue
        plan.notes.append(
            f"Part of turn {turn.number} went unrecorded: {turn.gap}. What it did then stays, "
            "and ignored files that it changed then are not listed."
        )
        end = closing.captured if closing else plan.snapshot.position
        for row in rows:
            if row.evidence is not Evidence.UNOBSERVED or not opening.captured < row.id <= end:
                continue
            is_open = isinstance(plan.verdicts.get(row.path), AlreadyOut | None)
            if is_open and not same(plan.past.live(row.path), plan.past.in_tree(opening.tree, row.path)):
                remedy = TmfsCommand(("restore-files", opening.name, row.path, "--force"))
                plan.verdicts[row.path] = Left(row.path, "changed while the turn went unrecorded", remedy)


def name_outlived(plan: Plan, rows: list[WriteRow], regenerable: PreservedPaths) -> None:
    """What a process wrote after its call had ended may be the user's, as in an editor that the agent opened."""
    selection, work, ledger = plan.selection, plan.selection.work, plan.workspace.ledger
    late = [row for row in rows if row.evidence is Evidence.OUTLIVED and row.id > selection.base.captured]
    if not late or not isinstance(work, Turns | SinceCheckpoint):
        return
    calls = {call.id for turn in work.turns for call in ledger.turns.calls_of(turn)}
    if isinstance(work, Turns) and work.calls is not None:
        calls &= work.calls
    named: set[bytes] = set()
    for row in late:
        path, is_new = row.path, row.before.was is Was.ABSENT
        is_selected = not selection.paths or any(within(path, top) for top in selection.paths)
        if (
            row.call not in calls
            or not is_selected
            or path in regenerable
            or not named.isdisjoint(ancestors(path))
        ):
            continue
        live, then = plan.past.live(path), plan.past.in_tree(selection.base.tree, path)
        is_open = isinstance(plan.verdicts.get(path), AlreadyOut | None)
        if is_open and path not in named and not same(live, then):
            flags = ("--force", "--delete-new-ignored") if is_new else ("--force",)
            remedy = TmfsCommand(("restore-files", selection.base.name, path, *flags))
            plan.verdicts[path] = Left(path, "changed by a process that the work left running", remedy)
            named.add(path)


def name_attributes(plan: Plan, rows: list[WriteRow]) -> None:
    """A file whose extended attributes alone have changed is the same version, so nothing puts it back."""
    work = plan.selection.work
    own = [row for row in rows if row.op is Op.CHMOD and isinstance(work, Turns) and work.includes(row)]
    for path, row in {row.path: row for row in reversed(own)}.items():
        if not isinstance(plan.verdicts.get(path), AlreadyOut) or row.before.attributes is None:
            continue
        now = files.extended_attributes(plan.workspace.root, path)
        if now is not None and (old := dict(row.before.attributes)) != (new := dict(now)):
            changes = [
                ["-n", os.fsdecode(name), "-v", f"0x{old[name].hex()}"]
                if name in old
                else ["-x", os.fsdecode(name)]
                for name in sorted(old | new)
                if old.get(name) != new.get(name)
            ]
            line = " && ".join(shlex.join(["setfattr", *c, "--", os.fsdecode(path) or "."]) for c in changes)
            plan.verdicts[path] = Left(
                path, "only its extended attributes have changed", ShellCommand(b"", line)
            )


def name_earlier_restores(plan: Plan, rows: list[WriteRow]) -> None:
    """Say why some or all of the turns' work needs no taking out."""
    work, restores = plan.selection.work, plan.workspace.ledger.restores
    if not isinstance(work, Turns) or plan.selection.command is RestoreCommand.FINISH:
        return
    later = restores.reversals_since(plan.selection.base.captured)
    out = taken_out(later) & {row.id for row in rows if work.includes(row)} if later else set()
    for each in reversed(later):
        if (its := out & taken_out([each])) and (restore := restores.find(each.id)):
            out -= its
            where = (
                "" if restore.timeline in (None, plan.selection.timeline) else ", in another conversation,"
            )
            how_much = "some of " if plan.put_backs else ""
            plan.notes.append(f"Earlier, {describe(restore)}{where} took out {how_much}this work.")


def name_shelved(plan: Plan) -> None:
    paths = [printable(v.path) for v in plan.verdicts.values() if isinstance(v, AlreadyOut) and v.is_shelved]
    if paths:
        more = f" and {len(paths) - 1:,} more" if paths[1:] else ""
        plan.notes.append(
            f"Git had already taken the work out of {paths[0]}{more}. If a stash or another branch brings it "
            "back, `tmfs finish` with this restore's id takes it out."
        )


def name_finishes(plan: Plan) -> None:
    """A redo takes back one restore, and not what `finish` has added to it since."""
    ledger = plan.workspace.ledger
    for later in ledger.restores.of_command(RestoreCommand.FINISH) if plan.selection.reverses else ():
        if finished_by(later) == plan.selection.reverses and not ledger.restores.taken_back_by(later.id):
            for row in ledger.writes.since(later.position or 0):
                if row.restore == later.id and isinstance(plan.verdicts.get(row.path), AlreadyOut | None):
                    reason = f"{later.name} changed it, in finishing that restore"
                    plan.verdicts[row.path] = Left(row.path, reason, TmfsCommand(("redo", later.name)))


def name_stale_dependencies(plan: Plan) -> None:
    """A manifest goes back, and its dependency directory may have changed since and does not go with it."""
    workspace, put_backs = plan.workspace, plan.put_backs
    handled = {verdict.unit for verdict in put_backs} | {verdict.path for verdict in plan.left}
    is_unwatched = workspace.ledger.record.read().mode is not TrackingMode.MOUNT
    for manifest in put_backs:
        for root in dependencies.described_by(manifest.path):
            if root in handled or not is_directory(plan.outcome_at(root)):
                continue
            newest = workspace.ledger.writes.newest_under(root, 1)
            was_written = (
                bool(newest) and newest[0].id > plan.selection.base.captured and newest[0].is_foreign
            )
            if (
                was_written
                or is_unwatched
                or plan.selection.incoming
                or root in native_paths(workspace.settings)
            ):
                remedy = dependencies.install_command(root, lambda path: plan.outcome_at(path) is not None)
                reason = f"it may not match {os.fsdecode(split(manifest.path)[1])} any more"
                plan.verdicts[root] = Left(root, reason, remedy)
                handled.add(root)
