"""Carrying out a plan so that it happens entirely or not at all.

The order is: rescue checkpoint and journal row, stage, apply, verify, move the conversation, commit.
Anything short of the commit is rolled back, at once or at the next start.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tmfs.capture.live_files import read_path
from tmfs.capture.trackers import Barrier
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.events import Op, Write, before_of, op_of
from tmfs.ledger.restores import RestoreState
from tmfs.ledger.turns import Position
from tmfs.ledger.writes import Author, Evidence
from tmfs.paths import RESTORE_STAGING_PREFIX, printable, split
from tmfs.restore.apply import Applier, Interfered, reverse
from tmfs.restore.plan import DRIFT, Plan
from tmfs.store.entry import Entry
from tmfs.store.trees import Change
from tmfs.workspace.workspace import Workspace

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    rescue: Checkpoint
    result: Checkpoint
    position: Position | None


class _Journal:
    def __init__(
        self, workspace: Workspace, id: int, staging: bytes, steps: list[Change], state: RestoreState
    ) -> None:
        self._workspace = workspace
        self.id = id
        self._staging = staging
        self._steps = steps
        self.state = state

    def advance(self, state: RestoreState) -> None:
        self._workspace.ledger.restores.advance(self.id, state)
        self.state = state

    @contextmanager
    def applier(self) -> Iterator[Applier]:
        workspace = self._workspace
        with workspace.opened_for_writing() as root:
            yield Applier(workspace, root, self._staging, self._steps)

    def apply(self) -> None:
        if not self._steps:
            return
        with self.applier() as applier:
            for operation in applier.unlocking():
                operation.do()
            applier.stage()
            self.advance(RestoreState.APPLYING)
            for operation in applier.operations():
                operation.do()
            applier.verify()

    def finish(self) -> None:
        """Roll back unless it has committed, and clear the staging directory."""
        workspace, committed = self._workspace, self.state == RestoreState.COMMITTED
        with workspace.synced():  # if the file server has died, the rest goes to the real directory
            workspace.capturer.note(
                Barrier(suspects=[step.path for step in self._steps if step.before != step.after])
            )
        with self.applier() as applier:
            if self.state == RestoreState.APPLYING:
                reverse(applier.operations())
                applier.sync_names()
            # Until it is applying, the staging directory holds nothing but half-written copies.
            applier.clean_up(self._keep if self.state != RestoreState.STAGING else lambda slot, path: None)
            if not committed:
                reverse(applier.unlocking())
        self.advance(RestoreState.DONE if committed else RestoreState.FAILED)

    def _keep(self, slot: bytes, path: bytes) -> None:
        """Someone wrote to a file as it was displaced. `recover` brings that version back."""
        workspace = self._workspace
        reading = read_path(workspace.root, slot, workspace.engine.put_stream)
        if reading is None or not reading.entry.has_content:
            raise TmfsError(
                "RESTORE_INCOMPLETE",
                f"What was at {printable(path)} is now at {printable(slot)}, and tmfs cannot keep a copy of it.",
                "Move it out of that directory, then run any tmfs command to finish.",
            )
        _hold(workspace, f"{self.id}-{reading.entry.id.hex()}", [reading.entry])
        write = Write(time.time(), Op.WRITE, path, before_of(reading.entry), None)
        workspace.ledger.writes.add([(write, Author(Evidence.RESTORE, restore=self.id))])
        log.info("kept a version of %s that was written during a restore", printable(path))


def carry_out(plan: Plan, move_conversation: Callable[[Position], Position], notices: list[str]) -> Outcome:
    """Call under the project's lock, with no capture since the plan's."""
    workspace, aim, changes = plan.workspace, plan.aim, plan.changes
    _secure_live_content(plan)
    steps = _with_parents(plan)
    staging = RESTORE_STAGING_PREFIX + os.urandom(8).hex().encode()
    with workspace.ledger.transaction():
        rescue = workspace.record_checkpoint(plan.snapshot, CheckpointKind.RESCUE)
        id = workspace.ledger.restores.begin(
            aim.command,
            timeline=aim.timeline,
            target=aim.target.id,
            rescue=rescue.id,
            reverses=aim.reverses,
            moved=aim.position is not None,
            staging=staging,
            steps=steps,
        )
    ignored = [c.before for c in changes if c.before and plan.past.is_ignored_in(plan.snapshot.tree, c.path)]
    _hold(workspace, str(id), ignored)

    journal = _Journal(workspace, id, staging, steps, RestoreState.STAGING)
    try:
        journal.apply()
        position = aim.position and move_conversation(aim.position)
        with workspace.ledger.transaction():
            now, author = time.time(), Author(Evidence.RESTORE, restore=id)
            workspace.ledger.writes.add(
                (Write(now, op_of(c), c.path, before_of(c.before), None), author) for c in changes
            )
            if position and aim.timeline:
                agent = workspace.ledger.turns.session(aim.timeline)
                workspace.ledger.turns.touch_session(
                    position.session, aim.timeline, agent.agent if agent else ""
                )
                workspace.ledger.turns.move(aim.timeline, workspace.ledger.checkpoints.next_id(), position)
            for notice in notices:
                workspace.ledger.turns.add_notice(aim.timeline, notice)
            workspace.ledger.record.update(cursor=aim.parent or rescue.id, branch=aim.branch or rescue.branch)
            workspace.ledger.restores.advance(id, RestoreState.COMMITTED)
    except BaseException as error:
        journal.finish()
        if isinstance(error, Interfered):
            raise TmfsError(
                DRIFT,
                f"{printable(error.args[0])} changed while the restore ran, so it was rolled back.",
                "Try again.",
                [os.fsdecode(error.args[0])],
            ) from None
        raise
    journal.state = RestoreState.COMMITTED
    try:
        journal.finish()
    except OSError:
        journal.finish()  # the file server died just then; this time it goes to the real directory
    return Outcome(rescue, workspace.checkpoint(CheckpointKind(aim.command), merged=aim.merged), position)


def recover_interrupted(workspace: Workspace) -> None:
    """Finish or roll back what a crash interrupted, having first saved what is there."""
    with workspace.lock:
        for row in workspace.ledger.restores.unfinished():
            log.info("restore %d was interrupted while %s", row.id, row.state)
            workspace.checkpoint(CheckpointKind.RECOVERY)
            _Journal(workspace, row.id, row.staging, row.steps, row.state).finish()
            workspace.checkpoint(CheckpointKind.RECOVERY)


def _secure_live_content(plan: Plan) -> None:
    """The rescue must really hold all that is about to be replaced, even if the store has been damaged."""
    workspace, engine = plan.workspace, plan.workspace.engine
    for path, before, _ in plan.changes:
        if before and before.has_content and not engine.is_whole(before.id):
            engine.distrust()
            read_path(workspace.root, path, engine.put_stream)
    engine.flush()


def _with_parents(plan: Plan) -> list[Change]:
    """The changes, and a step that changes nothing for each read-only directory that they are in."""
    steps = {change.path: change for change in plan.changes}
    for parent in {b"", *(split(path)[0] for path in steps)} - steps.keys() if steps else ():
        live = plan.past.live(parent)
        if isinstance(live, Entry) and ~live.mode & 0o700:
            steps[parent] = Change(parent, live, live)
    return [steps[path] for path in sorted(steps)]


def _hold(workspace: Workspace, name: str, entries: list[Entry]) -> None:
    """Make content that only the ledger refers to durable, and safe from `git gc` in the store."""
    if listing := {b"%d" % index: entry for index, entry in enumerate(entries) if entry.has_content}:
        tree = workspace.engine.put_listing(listing)
        workspace.engine.flush()
        workspace.engine.publish(f"displaced/{name}", tree, None)
