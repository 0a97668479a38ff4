"""Carrying out a plan so that it happens entirely or not at all.

The order is: rescue checkpoint and journal row, stage, apply, verify, move the conversation, commit.
Anything short of the commit is rolled back, at once or at the next start.
"""

import logging
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tmfs.capture.live_files import read_path, visible_status
from tmfs.capture.trackers import Barrier
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.events import Before, Op, Was, Write, before_of
from tmfs.ledger.restores import Restore, RestoreState
from tmfs.ledger.turns import Position
from tmfs.ledger.writes import Author, Evidence
from tmfs.paths import RESTORE_STAGING_PREFIX, printable
from tmfs.restore.journal import apply, git_journal, lineage
from tmfs.restore.journal.apply import Applier
from tmfs.restore.journal.git_journal import GitJournal
from tmfs.restore.journal.steps import Jobs, reversals_of
from tmfs.restore.planning.plan import Plan
from tmfs.restore.versions.sources import Interfered
from tmfs.restore.versions.versions import File
from tmfs.store import trees
from tmfs.store.entry import Entry, Kind
from tmfs.store.quarantine import Quarantine
from tmfs.system.fault_points import Point, reach
from tmfs.workspace.private_files import no_longer_ignored
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """A finished restore, the checkpoints around it, and where it left the conversation."""

    name: str
    rescue: Checkpoint
    result: Checkpoint
    position: Position | None


class _Journal:
    def __init__(self, workspace: Workspace, quarantine: Quarantine, restore: Restore) -> None:
        self._workspace = workspace
        self._quarantine = quarantine
        self._id, self._staging, self._steps = restore.id, restore.staging, restore.steps
        self._rescue = restore.rescue
        self.state = restore.state
        self.git = GitJournal(workspace, restore)

    def _advance(self, state: RestoreState) -> None:
        self._workspace.ledger.restores.advance(self._id, state)
        self.state = state

    @contextmanager
    def _applier(self) -> Iterator[Applier]:
        with self._workspace.opened_for_writing() as root:
            yield Applier(self._workspace, root, self._staging, self._steps, self._quarantine)

    def apply(self, jobs: Jobs, kept: dict[int, bytes]) -> None:
        """It adds to `kept` the quarantine's name for each displaced file that is not in the store."""
        if not self._steps:
            return
        with self._applier() as applier:
            reach(Point.RESTORE_BEGUN)
            applier.patches = {index: job.patches for index, job in enumerate(jobs.all) if job.patches}
            apply.run(applier.unlocking())
            applier.staging.fill(jobs.all)
            reach(Point.ALL_STAGED)
            self._advance(RestoreState.APPLYING)
            apply.run(applier.operations())
            reach(Point.BEFORE_VERIFY)
            for index, slot in applier.displaced().items():
                if (before := jobs.all[index].before) and before.was is Was.KEPT:
                    kept[index] = self._quarantine.keep_displaced(self._workspace.root, slot, before.size)
            self._quarantine.sync(list(kept.values()))
            applier.sync_names()

    def finish(self) -> None:
        """Roll back unless it has committed, and clear the staging directory."""
        workspace, committed = self._workspace, self.state is RestoreState.COMMITTED
        changing = [step for step in self._steps if step.before != step.after or step.path != step.source]
        with workspace.synced():  # if the file server has died, the rest goes to the real directory
            workspace.capturer.note(Barrier(suspects={path for s in changing for path in (s.path, s.source)}))
        if not committed:
            self.git.roll_back()
        with self._applier() as applier:
            if self.state is RestoreState.APPLYING:
                apply.reverse(applier.operations())
                applier.sync_names()
            # Until it is applying, the staging directory holds nothing but half-written copies.
            applier.staging.clear(
                self._steps, committed, None if self.state is RestoreState.STAGING else self._keep
            )
            if not committed:
                apply.reverse(applier.unlocking())
        if self.state is RestoreState.APPLYING:
            workspace.ledger.writes.add(list(self._rolled_back_files()))
        self.git.finish(committed=committed)
        reach(Point.CLEANED_UP)
        self._advance(RestoreState.DONE if committed else RestoreState.FAILED)

    def _rolled_back_files(self) -> Iterator[tuple[Write, Author]]:
        """Moving an ignored file away and back sets its ctime. Without a write, that would pass for an unseen edit."""
        workspace, author = self._workspace, Author(Evidence.RESTORE, restore=self._id)
        rescue = workspace.ledger.checkpoints.get(self._rescue)
        for path in sorted({step.source for step in self._steps}):
            entry, status = (
                trees.lookup(workspace.engine, rescue.tree, path),
                visible_status(workspace.root, path),
            )
            if not (entry and entry.kind is Kind.IGNORED and status and status.st_mtime < rescue.time):
                continue
            if stat.S_ISREG(status.st_mode):
                before = Before(Was.PREFIX, status.st_mode, b"", status.st_size, status.st_mtime_ns)
                yield Write(time.time(), Op.TOUCH, path, before, None), author
            elif stat.S_ISLNK(status.st_mode):
                before = Before(Was.LINK, status.st_mode, os.readlink(path, dir_fd=workspace.root))
                yield Write(time.time(), Op.TOUCH, path, before, None), author

    def _keep(self, slot: bytes, path: bytes) -> None:
        """Someone wrote to a file as it was displaced, or took its place. `recover` brings this version back."""
        workspace = self._workspace
        reading = read_path(workspace.root, slot, workspace.engine.put_stream)
        if reading is None or not reading.entry.has_content:
            raise TmfsError(
                "RESTORE_INCOMPLETE",
                f"What was at {printable(path)} is now at {printable(slot)}, and tmfs cannot keep a copy of it.",
                "Move it out of that directory, then run any restore to finish.",
            )
        _hold(workspace, f"{self._id}-{reading.entry.id.hex()}", [reading.entry.id])
        # With no restore's id, since the restore's record does not explain this version.
        write = Write(time.time(), Op.WRITE, path, before_of(reading.entry), None)
        workspace.ledger.writes.add([(write, Author(Evidence.UNOBSERVED))])
        log.info("kept a version of %s that was written during a restore", printable(path))


def carry_out(
    project: Project, plan: Plan, move_conversation: Callable[[Position], Position], notices: list[str]
) -> Outcome:
    """Call under the project's lock, with no capture since the plan's."""
    workspace, selection, ledger = plan.workspace, plan.selection, plan.workspace.ledger
    _secure_live_content(plan)
    jobs, parent = Jobs(plan, project.quarantine, project.preserved), lineage.parent_of_result(plan)
    project.quarantine.sync([job.step.ranges for job in jobs.all if job.patches])
    _check_uncaptured(plan)
    with ledger.transaction():
        rescue = workspace.record_checkpoint(plan.snapshot, CheckpointKind.RESCUE)
        restore = ledger.restores.begin(
            selection.command,
            timeline=selection.timeline,
            target=selection.target.id,
            rescue=rescue.id,
            reverses=selection.reverses,
            moved=selection.position is not None,
            staging=RESTORE_STAGING_PREFIX + os.urandom(8).hex().encode(),
            steps=[job.step for job in jobs.all],
        )
        git_journal.begin(workspace, restore, plan.git)
    stored = (
        (job.step.source, job.before.data) for job in jobs.all if job.before and job.before.was is Was.STORED
    )
    _hold(
        workspace, str(restore.id), [id for path, id in stored if plan.past.is_ignored_in(rescue.tree, path)]
    )
    journal, kept = _Journal(workspace, project.quarantine, restore), dict[int, bytes]()
    try:
        journal.git.prepare()
        journal.apply(jobs, kept)
        journal.git.apply()
        reach(Point.BEFORE_COMMIT)
        position = selection.position and move_conversation(selection.position)
        with ledger.transaction():
            _record(plan, restore.id, jobs.writes(kept), position, notices)
            journal.git.record()
            ledger.record.update(cursor=(parent or rescue).id, branch=selection.branch or rescue.branch)
    except BaseException:
        journal.finish()
        for name in kept.values():  # each is a second name of a file that is back in the workspace
            project.quarantine.discard(name)
        raise
    journal.state = RestoreState.COMMITTED
    reach(Point.COMMITTED)
    try:
        journal.finish()
    except OSError:
        journal.finish()  # the file server died just then; this time it goes to the real directory
    with ledger.transaction():
        result = workspace.checkpoint(CheckpointKind(selection.command), merged=selection.merged)
        ledger.restores.set_result(restore.id, result.id)
    plan.notes += no_longer_ignored(project.engine, rescue, result)
    return Outcome(restore.name, rescue, result, position)


def _record(plan: Plan, id: int, writes: list[Write], position: Position | None, notices: list[str]) -> None:
    ledger, timeline = plan.workspace.ledger, plan.selection.timeline
    last = ledger.writes.position()
    ledger.restores.commit(id, last, reversals_of(plan, writes, last), plan.selection.encoded())
    ledger.writes.add([(write, _author(plan, id, write.path)) for write in writes])
    if position and timeline:
        session = ledger.turns.session(timeline)
        ledger.turns.touch_session(position.session, timeline, session.agent if session else "")
        ledger.turns.move(timeline, ledger.checkpoints.next_id(), position)
    for notice in notices:
        ledger.turns.add_notice(timeline, notice)


def _author(plan: Plan, restore: int, path: bytes) -> Author:
    """An adopted change keeps the process, turn and call that last wrote the path in the fork."""
    head, ledger = plan.selection.target, plan.workspace.ledger
    rows = ledger.of(head.workspace).writes.on_path(path) if plan.selection.merged is not None else []
    last = next((row for row in reversed(rows) if row.id <= head.captured and row.op is not Op.TOUCH), None)
    return (last.author if last else Author(Evidence.RESTORE))._replace(
        evidence=Evidence.RESTORE, restore=restore
    )


def recover_interrupted(project: Project, workspace: Workspace) -> None:
    """Finish or roll back what a crash interrupted.

    No capture comes first, since it would take the half-done restore for somebody's edits.
    """
    with project.lock:
        for restore in workspace.ledger.restores.unfinished():
            log.info("restore %d was interrupted while %s", restore.id, restore.state)
            _Journal(workspace, project.quarantine, restore).finish()
            workspace.checkpoint(CheckpointKind.RECOVERY)


def _check_uncaptured(plan: Plan) -> None:
    """An old version of an ignored file may rest on the live one, so that must be as the ledger last saw it."""
    changing = {verdict.path for verdict in plan.put_backs if isinstance(verdict.live, File)}
    paths = sorted(changing.intersection(plan.past.uncaptured))
    if paths and (written := plan.workspace.tracker.written_since_barrier(paths)):
        raise Interfered(min(written))


def _secure_live_content(plan: Plan) -> None:
    """The rescue must really hold all that is about to be replaced, even if the store has been damaged."""
    workspace, engine = plan.workspace, plan.workspace.engine
    for verdict in plan.put_backs:
        id = verdict.live.content.stored_id if isinstance(verdict.live, File) else None
        if id and not engine.is_whole(id):
            engine.distrust()
            read_path(workspace.root, verdict.path, engine.put_stream)
    engine.flush()


def _hold(workspace: Workspace, name: str, ids: list[bytes]) -> None:
    """Make content that only the ledger refers to durable, and safe from `git gc` in the store."""
    if listing := {b"%d" % index: Entry(Kind.FILE, 0o644, id) for index, id in enumerate(ids)}:
        tree = workspace.engine.put_listing(listing)
        workspace.engine.flush()
        workspace.engine.publish(f"displaced/{name}", tree, None)
