"""Deciding what a restore does to one file, or to a few files that only make sense together."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from tmfs.ledger.writes import WriteRow
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.history import History, Merge, Point, Run, State, VersionSource
from tmfs.restore.verdicts import AlreadyOut, Conflict, Finish, Left, Obstacle, PutBack, Remedy, Verdict
from tmfs.restore.versions import OMITTED, Unknown, Version, same
from tmfs.restore.work import Restore, SinceCheckpoint, Wish, Work

FORCE = Finish(("--force",))
DELETE_NEW = Finish(("--delete-new-ignored",))
# Looking for a hand edit in the live file takes a merge, so a file with more of them is taken to have one.
_MOST_EDITS_LOOKED_FOR = 8
_MOST_AUTHORS_NAMED = 3

# Says whether a group of files held the same at two points. None stands for now.
Equivalent = Callable[[Point, Point | None], bool]


class Facts(VersionSource, Protocol):
    """All that the planner asks of the world. None of it changes anything."""

    def merge(self, base: Version, ours: Version, theirs: Version) -> Version: ...

    def ignored_top(self, path: bytes) -> bytes | None:
        """The topmost ignored path at or above `path`, now or at the checkpoint that the work began from."""

    def describe(self, row: WriteRow) -> str: ...

    def is_building(self, row: WriteRow) -> bool: ...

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


class Judge:
    """Gives verdicts for one restore."""

    def __init__(self, intent: Intent, facts: Facts) -> None:
        self._intent = intent
        self._facts = facts

    def file(self, history: History, wish: Wish, merge: Merge, *, keep_new: bool = True) -> Verdict:
        """With `keep_new`, an ignored file that the work created stays."""
        path, wanted, moment = history.track.path, wish.changes, history.moment_at(wish.fallback)
        ignored = self._facts.ignored_top(path) is not None
        live, then = history.state(history.now), history.state(moment)
        if ignored and keep_new and then.version is None and self._keeps_new_files():
            if creation := self._creation(history, wanted, moment):
                wanted, moment = wanted | {row.id for row in creation.rows}, creation.end
                if wanted == history.in_effect:
                    return AlreadyOut(path) if live.version is None else _new_and_ignored(path)
                then = history.state(moment)
            elif wanted == history.in_effect:
                return AlreadyOut(path)  # somebody else made it
        baseline = history.in_effect_at(moment)
        asked_back = bool(self._intent.paths) and live.version is None
        if self._intent.is_exact and (wanted == baseline or asked_back or then.equals(live)):
            return self._outcome(history, baseline, then)
        later = wanted - baseline
        if isinstance(then.version, Unknown) and not history.runs(wanted):
            return self._outcome(history, wanted, then)
        result = history.rebuild(wanted, merge)
        if isinstance(result.version, Unknown) and isinstance(then.version, Unknown):
            return self._outcome(history, wanted, then)
        drift = self._drift(history, later)
        if not isinstance(result.version, Unknown) and self._harms_nobody(history, drift, result, merge):
            return self._outcome(history, wanted, result)
        authors = [row for run in drift or history.runs(later or wanted) for row in run.rows]
        return self._contested(history, wanted, baseline, result, then, authors, merge, bool(drift), ignored)

    def _keeps_new_files(self) -> bool:
        return not self._intent.delete_new_ignored and not isinstance(self._intent.work, Restore)

    def _creation(self, history: History, wanted: set[int], moment: int) -> Run | None:
        """The changes by which the work made a file. One that a restore brought back is not new."""
        taken = history.runs(history.in_effect - wanted)
        if not taken or taken[0].start < moment or taken[0].rows[0].restore is not None:
            return None
        in_use = history.state(history.now).version is not None or wanted != history.in_effect_at(moment)
        is_first = history.state(taken[0].start).version is None
        return taken[0] if in_use and is_first and wanted <= history.in_effect else None

    def _drift(self, history: History, later: set[int]) -> list[Run]:
        """The changes of other authors that made a difference. A rename makes none, since it is followed."""
        rows = (history.changes[id] for id in later)
        others = [row.id for row in rows if row.restore is None and row.turn not in self._intent.own_turns]
        return [run for run in history.runs(others) if self._matters(history, run)]

    def _matters(self, history: History, run: Run) -> bool:
        before, after = history.state(run.start), history.state(run.end)
        return not (before.equals(after) if self._intent.is_exact else same(before.version, after.version))

    def _harms_nobody(self, history: History, drift: list[Run], result: State, merge: Merge) -> bool:
        """True also if the work itself has wiped the others' changes, which then simply come back."""
        if not drift or self._intent.is_exact:
            return not drift
        live = history.state(history.now)
        if result.equals(live):
            return True
        if len(drift) > _MOST_EDITS_LOOKED_FOR:
            return False
        for start, end, _ in drift:
            without = merge(history.state(end).version, live.version, history.state(start).version)
            if end == history.now or not (isinstance(without, Unknown) or same(without, live.version)):
                return False
        return True

    def _contested(
        self,
        history: History,
        wanted: set[int],
        baseline: set[int],
        result: State,
        then: State,
        authors: list[WriteRow],
        merge: Merge,
        drifted: bool,
        ignored: bool,
    ) -> Verdict:
        """Other changes lie on top of the work, so the mode decides."""
        intent, path, who = self._intent, history.track.path, self._who(authors)
        live, mode = history.state(history.now), self._mode_for(ignored, then)
        failure = result.version if isinstance(result.version, Unknown) else None
        helps = failure is None and not result.equals(live)
        remedy = Finish() if helps and not intent.is_exact else FORCE
        if intent.preserve_hand_edits:
            return Left(path, f"edited by {who}", remedy)
        if mode is Mode.FORCE or (failure and mode is Mode.FORCE_CONFLICTS):
            return self._forced(history, wanted & baseline, baseline, then, merge)
        if mode is not Mode.SAFE and helps:
            verdict = self._outcome(history, wanted, result)
            return verdict._replace(merged=True) if isinstance(verdict, PutBack) else verdict
        if ignored:
            return Left(path, f"ignored, and since written by {who}", remedy)
        if mode is Mode.SAFE and drifted:
            return Conflict(
                path, Obstacle.DRIFT, f"changed by {who}", not failure, live.version, then.version
            )
        if failure:
            reason = f"{failure.reason}; also changed by {who}"
            return Conflict(path, Obstacle.MERGE, reason, False, live.version, then.version)
        return Left(path, f"changed by {who}", FORCE)

    def _mode_for(self, ignored: bool, then: State) -> Mode:
        """No refusal names an ignored file, so force reaches one only if it was asked for, by path or by flag."""
        intent = self._intent
        asked = bool(intent.paths) or (intent.delete_new_ignored and intent.is_exact and then.version is None)
        if not ignored or asked:
            return intent.mode
        return {Mode.FORCE: Mode.SAFE, Mode.FORCE_CONFLICTS: Mode.MERGE}.get(intent.mode, intent.mode)

    def _forced(
        self, history: History, earlier: set[int], baseline: set[int], then: State, merge: Merge
    ) -> Verdict:
        """Go back to before the work, though not to earlier changes that have been taken out since."""
        state = then if earlier == baseline else history.rebuild(earlier, merge)
        if isinstance(state.version, Unknown):
            earlier, state = baseline, then
        verdict = self._outcome(history, earlier, state)
        return verdict._replace(forced=True) if isinstance(verdict, PutBack) else verdict

    def _outcome(self, history: History, wanted: set[int], state: State) -> Verdict:
        track, live, reversal = history.track, history.state(history.now), history.reversal_to(wanted)
        if state.equals(live):
            return AlreadyOut(track.path, reversal)
        verdict = replacing(track.path, live.version, state.version)
        if not isinstance(verdict, PutBack):
            return verdict
        toggled = (history.changes[id] for id in wanted ^ history.in_effect)
        return verdict._replace(
            reversal=reversal,
            new_place=state.place if state.version and state.place != live.place else None,
            is_product=bool(self._facts.ignored_top(track.path))
            and any(map(self._facts.is_building, toggled)),
        )

    def together(
        self,
        name: bytes,
        members: list[tuple[History, Wish | None]],
        equivalent: Equivalent | None = None,
    ) -> list[Verdict]:
        """Take all the members back to one moment, or none of them. `equivalent` is given for a database."""
        intent, point = self._intent, min(wish.fallback for _, wish in members if wish)
        ignored = equivalent is None or self._facts.ignored_top(name) is not None
        main = next((history for history, _ in members if history.track.path == name), None)
        then = main.state(main.moment_at(point)) if main else State(None, OMITTED)
        later: list[WriteRow] = []
        last_taken, baselines = 0, []
        for history, wish in members:
            wanted, baseline = (
                wish.changes if wish else history.in_effect,
                history.in_effect_at(history.moment_at(point)),
            )
            later += [
                row
                for run in history.runs(wanted - baseline)
                if self._matters(history, run)
                for row in run.rows
            ]
            later += [history.changes[id] for id in baseline - wanted]
            last_taken = max([last_taken, *(history.in_effect ^ wanted)])
            baselines.append(baseline)
        untouched: list[Verdict] = [AlreadyOut(history.track.path) for history, _ in members]
        if equivalent and ignored:
            if then.version is None and self._keeps_new_files() and main and _is_made_since(main, point):
                is_ours = last_taken and main.state(main.now).version is not None
                return [_new_and_ignored(name)] * len(members) if is_ours else untouched
            if equivalent(point, None):
                return untouched
        if equivalent and later and (first := (min(row.id for row in later), 0))[0] > last_taken:
            if equivalent(first, None):
                later = []
            elif not intent.is_exact and equivalent(point, first):
                return untouched
        if later and (intent.preserve_hand_edits or not self._mode_for(ignored, then).forces):
            reason = f"since written by {self._who(later)}"
            if ignored or intent.preserve_hand_edits:
                return [Left(name, f"{reason}, and it can only go back whole", FORCE)] * len(members)
            obstacle = Obstacle.DRIFT if intent.mode is Mode.SAFE else Obstacle.MERGE
            return [Conflict(name, obstacle, f"a database, {reason}")] * len(members)
        verdicts = [
            self._outcome(history, baseline, history.state(history.moment_at(point)))
            for (history, _), baseline in zip(members, baselines, strict=True)
        ]
        if stuck := next((verdict for verdict in verdicts if isinstance(verdict, Left | Conflict)), None):
            return [stuck._replace(path=name)] * len(members)
        return [
            v._replace(unit=name, is_database=bool(equivalent), forced=bool(later))
            if isinstance(v, PutBack)
            else v
            for v in verdicts
        ]

    def _who(self, rows: Iterable[WriteRow]) -> str:
        by_author = {row.author: row for row in sorted(rows)}
        names = dict.fromkeys(map(self._facts.describe, list(by_author.values())[-_MOST_AUTHORS_NAMED:]))
        return "; ".join(names)


def replacing(path: bytes, live: Version, version: Version) -> PutBack | Left | Conflict:
    """Put a version at a path, unless tmfs lacks it or could not keep what is there."""
    if isinstance(version, Unknown):
        return Left(path, version.reason, None, not_kept=True)
    if isinstance(live, Unknown) and (version is None or live == OMITTED):
        return Left(path, live.reason, None)
    if isinstance(live, Unknown):
        return Conflict(path, Obstacle.IN_THE_WAY, f"{live.reason}, so tmfs cannot keep a copy of it")
    return PutBack(path, path, live, version)


def _new_and_ignored(path: bytes) -> Left:
    return Left(path, "new and ignored", DELETE_NEW)


def _is_made_since(history: History, point: Point) -> bool:
    made = history.in_effect - history.in_effect_at(history.moment_at(point))
    return bool(made) and min(made) >= point[0] and history.changes[min(made)].restore is None
