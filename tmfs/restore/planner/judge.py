"""Deciding what a restore does to one file."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from tmfs.ledger.writes import WriteRow
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.planner.history import History, Merge, Run, State, VersionSource
from tmfs.restore.planner.verdicts import (
    DELETE_NEW,
    FORCE,
    AlreadyOut,
    Conflict,
    Finish,
    Left,
    Obstacle,
    PutBack,
    Remedy,
    Verdict,
    replacing,
)
from tmfs.restore.planner.work import Restore, SinceCheckpoint, Wish, Work
from tmfs.restore.versions.versions import Unknown, Version, is_directory, same

# Looking for a hand edit in the live file takes a merge, so a file with more of them is taken to have one.
_MOST_EDITS_LOOKED_FOR = 8
_MOST_AUTHORS_NAMED = 3


class Facts(VersionSource, Protocol):
    """All that the planner asks of the world. None of it changes anything."""

    def merge(self, base: Version, ours: Version, theirs: Version) -> Version: ...

    def ignored_top(self, path: bytes) -> bytes | None:
        """The topmost ignored path at or above `path`, now or at the checkpoint that the work began from."""

    def describe(self, row: WriteRow) -> str: ...

    def is_building(self, row: WriteRow) -> bool: ...

    def is_by_git(self, row: WriteRow) -> bool: ...

    def install_command(self, dependencies: bytes) -> Remedy | None: ...


class Intent(NamedTuple):
    """What the user has asked of a restore's files."""

    work: Work
    mode: Mode = Mode.SAFE
    # The conversation's turns. Their later changes are merged without asking, as are those of restores.
    own_turns: frozenset[int] = frozenset()
    # The paths that were named. With none, it is all of them.
    paths: tuple[bytes, ...] = ()
    preserve_hand_edits: bool = False
    delete_new_ignored: bool = False

    @property
    def is_exact(self) -> bool:
        """Whether the files are to be as they were at a checkpoint, so that any other change is in the way."""
        return isinstance(self.work, SinceCheckpoint)

    @property
    def keeps_new_ignored(self) -> bool:
        return not self.delete_new_ignored and not isinstance(self.work, Restore)

    def mode_for(self, *, ignored: bool, is_new: bool) -> Mode:
        """No refusal names an ignored file, so force reaches one only if it was asked for, by path or by flag."""
        if not ignored or self.paths or (is_new and self.delete_new_ignored and self.is_exact):
            return self.mode
        return {Mode.FORCE: Mode.SAFE, Mode.FORCE_CONFLICTS: Mode.MERGE}.get(self.mode, self.mode)

    def makes_a_difference(self, history: History, run: Run) -> bool:
        """Outside a rewind a rename makes none, since it is followed."""
        before, after = history.state(run.start), history.state(run.end)
        return not (before.equals(after) if self.is_exact else same(before.version, after.version))


class FileCase:
    """One file, and what a restore wishes for it."""

    def __init__(self, intent: Intent, facts: Facts, history: History, wish: Wish, merge: Merge) -> None:
        self._intent = intent
        self._facts = facts
        self._history = history
        self._merge = merge
        self._path = history.track.path
        self._ignored = facts.ignored_top(self._path) is not None
        self._live = history.state(history.now)
        self._wanted = wish.changes
        self._fall_back_to(history.moment_at(wish.fallback))

    def _fall_back_to(self, moment: int) -> None:
        """The baseline is the changes that were in effect just before the work."""
        self._moment = moment
        self._then = self._history.state(moment)
        self._baseline = self._history.in_effect_at(moment)

    def verdict(self, *, may_stay_if_new: bool = True) -> Verdict:
        history, intent = self._history, self._intent
        if self._ignored and may_stay_if_new and intent.keeps_new_ignored and self._then.version is None:
            if creation := self._creation():
                self._wanted = self._wanted | {row.id for row in creation.rows}
                self._fall_back_to(creation.end)
            if self._wanted == history.in_effect:
                is_there = creation and self._live.version is not None
                return new_and_ignored(self._path) if is_there else AlreadyOut(self._path)
        is_asked_back = bool(intent.paths) and self._live.version is None
        if intent.is_exact and (
            self._wanted == self._baseline or is_asked_back or self._then.equals(self._live)
        ):
            return self._outcome(self._baseline, self._then)
        result = history.rebuild(self._wanted, self._merge)
        if isinstance(result.version, Unknown) and isinstance(self._then.version, Unknown):
            return self._outcome(self._wanted, self._then)
        if not intent.is_exact and result.equals(self._live) and self._is_shelved():
            return AlreadyOut(self._path, is_shelved=True)  # it stays in effect, so it can be taken out later
        drift = self._drift()
        if not isinstance(result.version, Unknown) and self._harms_nobody(drift, result):
            return self._outcome(self._wanted, result)
        return self._contested(drift, result)

    def _creation(self) -> Run | None:
        """The changes by which the work made the file. One that a restore brought back is not new."""
        history = self._history
        taken = history.runs(history.in_effect - self._wanted)
        if not taken or taken[0].start < self._moment or taken[0].rows[0].restore is not None:
            return None
        was_used = self._live.version is not None or self._wanted != self._baseline
        # A temporary name that the work made and gave up again is no file of the work's.
        before, after = history.state(taken[0].start).version, history.state(taken[0].end).version
        is_made = before is None and after is not None
        return taken[0] if was_used and is_made and self._wanted <= history.in_effect else None

    def _is_shelved(self) -> bool:
        later = (self._history.changes[id] for id in self._wanted - self._baseline)
        return any(row.is_foreign and self._facts.is_by_git(row) for row in later)

    def _drift(self) -> list[Run]:
        """The changes that other authors made on top of the work."""
        history, own = self._history, self._intent.own_turns
        later = (history.changes[id] for id in self._wanted - self._baseline)
        # What the user's own switch or pull wrote is no hand edit, and is merged without asking.
        later = (row for row in later if self._intent.is_exact or not self._facts.is_by_git(row))
        others = history.runs(row.id for row in later if row.restore is None and row.turn not in own)
        return [run for run in others if self._intent.makes_a_difference(history, run)]

    def _harms_nobody(self, drift: list[Run], result: State) -> bool:
        """It is true also if the work itself has wiped the others' changes, which then simply come back."""
        if not drift or self._intent.is_exact:
            return not drift
        return result.equals(self._live) or (
            len(drift) <= _MOST_EDITS_LOOKED_FOR and not any(map(self._is_in_live_file, drift))
        )

    def _is_in_live_file(self, run: Run) -> bool:
        history, live = self._history, self._live.version
        if run.end == history.now:
            return True
        without = self._merge(history.state(run.end).version, live, history.state(run.start).version)
        return not (isinstance(without, Unknown) or same(without, live))

    def _contested(self, drift: list[Run], result: State) -> Verdict:
        """Other changes lie on top of the work, so the mode decides."""
        intent, path, sides = self._intent, self._path, (self._live.version, self._then.version)
        others = drift or self._history.runs(self._wanted - self._baseline or self._wanted)
        who = name_authors(self._facts, (row for run in others for row in run.rows))
        mode = intent.mode_for(ignored=self._ignored, is_new=self._then.version is None)
        failure = result.version if isinstance(result.version, Unknown) else None
        merging_helps = failure is None and not result.equals(self._live)
        remedy = Finish() if merging_helps and not intent.is_exact else FORCE
        if intent.preserve_hand_edits:
            return Left(path, f"edited by {who}", remedy)
        if mode is Mode.FORCE or (failure and mode.forces):
            return self._forced()
        if mode is not Mode.SAFE and merging_helps:
            verdict = self._outcome(self._wanted, result)
            return verdict._replace(merged=True) if isinstance(verdict, PutBack) else verdict
        if self._ignored:
            return Left(path, f"ignored, and since written by {who}", remedy)
        if mode is Mode.SAFE and drift:
            return Conflict(path, Obstacle.DRIFT, f"changed by {who}", not failure, *sides)
        if failure:
            return Conflict(path, Obstacle.MERGE, f"{failure.reason}; also changed by {who}", False, *sides)
        return Left(path, f"changed by {who}", FORCE)

    def _forced(self) -> Verdict:
        """Go back to before the work, though not to earlier changes that have been taken out since."""
        earlier = self._wanted & self._baseline
        state = self._then if earlier == self._baseline else self._history.rebuild(earlier, self._merge)
        if isinstance(state.version, Unknown):
            earlier, state = self._baseline, self._then
        verdict = self._outcome(earlier, state)
        return verdict._replace(forced=True) if isinstance(verdict, PutBack) else verdict

    def _outcome(self, wanted: set[int], state: State) -> Verdict:
        return outcome(self._facts, self._history, wanted, state)


def outcome(facts: Facts, history: History, wanted: set[int], state: State) -> Verdict:
    """The verdict that gives a file `state`, and records that just the changes `wanted` are in effect."""
    path, live, reversal = history.track.path, history.state(history.now), history.reversal_to(wanted)
    if state.equals(live):
        return AlreadyOut(path, reversal)
    verdict = replacing(path, live.version, state.version)
    if not isinstance(verdict, PutBack):
        return verdict
    toggled = (history.changes[id] for id in wanted ^ history.in_effect)
    is_elsewhere = state.version is not None and state.place != live.place
    moves = (
        is_elsewhere
        and live.version is not None
        and is_directory(live.version) == is_directory(state.version)
    )
    return verdict._replace(
        reversal=reversal,
        new_place=state.place if is_elsewhere else None,
        moves=moves,
        is_rename=moves and (is_directory(live.version) or same(live.version, state.version)),
        is_product=facts.ignored_top(path) is not None and any(map(facts.is_building, toggled)),
    )


def name_authors(facts: Facts, rows: Iterable[WriteRow]) -> str:
    by_author = {row.author: row for row in sorted(rows)}
    return "; ".join(dict.fromkeys(map(facts.describe, list(by_author.values())[-_MOST_AUTHORS_NAMED:])))


def new_and_ignored(path: bytes) -> Left:
    return Left(path, "new and ignored", DELETE_NEW)
