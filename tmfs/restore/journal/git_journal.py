"""The repositories' share of a restore's journal. It begins, commits and rolls back together with the files'."""

from collections.abc import Iterator
from contextlib import contextmanager

from tmfs.capture.trackers import Barrier
from tmfs.git import layout
from tmfs.git.applying import GitApplier
from tmfs.git.plans import GitPlan
from tmfs.git.steps import Steps, decode_steps
from tmfs.git.swapping import Changed
from tmfs.ledger.git_history import PartKind
from tmfs.ledger.restores import Restore
from tmfs.paths import join
from tmfs.restore.versions.sources import Interfered
from tmfs.workspace.workspace import Workspace


def begin(workspace: Workspace, restore: Restore, plan: GitPlan) -> None:
    """Call within the transaction that adds the restore's row."""
    if plan.steps.changes or plan.steps.objects:
        for content in plan.contents.values():
            workspace.engine.put(content)
        workspace.engine.flush()
        workspace.ledger.git.save_restore(restore.id, plan.steps.encode())


class GitJournal:
    """Does nothing for a restore that leaves the repositories alone."""

    def __init__(self, workspace: Workspace, restore: Restore) -> None:
        self._workspace = workspace
        self._restore = restore
        saved = workspace.ledger.git.unfinished_restores().get(restore.id)
        self._steps = decode_steps(saved) if saved else Steps()
        self._is_empty = saved is None

    @contextmanager
    def _applier(self) -> Iterator[GitApplier]:
        # Through the mount, so that the kernel's caches stay right and editors hear of it.
        site = self._workspace.capturer.git_site()._replace(path=self._workspace.path)
        try:
            yield GitApplier(site, self._steps, f"tmfs {self._restore.command} ({self._restore.name})")
        except Changed as error:
            raise Interfered(*error.args) from None

    def prepare(self) -> None:
        with self._applier() as applier:
            applier.prepare()

    def apply(self) -> None:
        def note_locked() -> None:
            self._steps.has_begun = True
            self._workspace.ledger.git.save_restore(self._restore.id, self._steps.encode())

        if not self._is_empty:
            with self._applier() as applier:
                applier.apply(note_locked)

    def record(self) -> None:
        """Call within the transaction that commits the restore."""
        if not self._is_empty:
            capturer, replaced = self._workspace.capturer, [swap.directory for swap in self._steps.swaps]
            capturer.git.record_restore(capturer.git_site(), self._restore.id, self._steps.changes, replaced)
            self._workspace.engine.flush()

    def roll_back(self) -> None:
        with self._applier() as applier:
            applier.roll_back()

    def finish(self, *, committed: bool) -> None:
        if self._is_empty:
            return
        with self._applier() as applier:
            applier.clean_up(committed=committed)
        # tmfs's own writes have no rows, so the next capture is told where to look.
        suspects = {join(step.directory, b"objects") for step in self._steps.objects}
        for directory, kind, name in (change.part for change in self._steps.changes):
            inside = name if kind is PartKind.SETTING else layout.HEAD
            suspects.add(directory if kind is PartKind.DIRECTORY else join(directory, inside))
        self._workspace.capturer.note(Barrier(suspects=suspects))
        self._workspace.ledger.git.end_restore(self._restore.id)
