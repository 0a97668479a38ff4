"""Deciding for files that only make sense together: a SQLite database, or another tool's store.

They all go back to one point in the ledger, or none of them does. Nothing in them is ever merged.
"""

from tmfs.ledger.writes import WriteRow
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.planner import databases
from tmfs.restore.planner.history import History, Point
from tmfs.restore.planner.judge import Facts, Intent, name_authors, new_and_ignored, outcome
from tmfs.restore.planner.tracks import Track
from tmfs.restore.planner.verdicts import FORCE, AlreadyOut, Conflict, Left, Obstacle, PutBack, Verdict
from tmfs.restore.planner.work import Wish
from tmfs.restore.versions.versions import File, Version

Member = tuple[History, Wish | None]


class Group:
    """Files that go back together. `name` is the path by which the user knows them."""

    def __init__(self, intent: Intent, facts: Facts, name: bytes, members: list[Member]) -> None:
        """At least one member must have a wish."""
        self._intent = intent
        self._facts = facts
        self._name = name
        self._histories = [history for history, _ in members]
        self._point = min(wish.fallback for _, wish in members if wish)
        self._baselines = [
            history.in_effect_at(history.moment_at(self._point)) for history in self._histories
        ]
        # The changes that going back would destroy or revive, and the newest change of the work itself.
        self._in_the_way: list[WriteRow] = []
        self._last_of_work = 0
        # All that others have written since, even to a file that has come and gone, as a log does.
        self._later: set[int] = set()
        for (history, wish), baseline in zip(members, self._baselines, strict=True):
            wanted = wish.changes if wish else history.in_effect
            later = (
                run for run in history.runs(wanted - baseline) if intent.makes_a_difference(history, run)
            )
            self._in_the_way += [row for run in later for row in run.rows]
            self._in_the_way += [history.changes[id] for id in baseline - wanted]
            self._later |= wanted ^ baseline
            self._last_of_work = max([self._last_of_work, *(history.in_effect ^ wanted)])

    def verdicts(self) -> dict[Track, Verdict]:
        return self._go_back(ignored=True, is_new=False)

    def _for_all(self, verdict: Left | Conflict | None) -> dict[Track, Verdict]:
        return {history.track: verdict or AlreadyOut(history.track.path) for history in self._histories}

    def _go_back(self, *, ignored: bool, is_new: bool) -> dict[Track, Verdict]:
        intent, name = self._intent, self._name
        forces = intent.mode_for(ignored=ignored, is_new=is_new).forces and not intent.preserve_hand_edits
        if self._in_the_way and not forces:
            reason = f"it can only go back whole, and was since written by {name_authors(self._facts, self._in_the_way)}"
            if ignored or intent.preserve_hand_edits:
                return self._for_all(Left(name, reason, FORCE))
            return self._for_all(
                Conflict(name, Obstacle.DRIFT if intent.mode is Mode.SAFE else Obstacle.MERGE, reason)
            )
        verdicts: dict[Track, Verdict] = {}
        for history, baseline in zip(self._histories, self._baselines, strict=True):
            verdict = outcome(self._facts, history, baseline, history.state(history.moment_at(self._point)))
            if isinstance(verdict, Left | Conflict):
                return self._for_all(verdict._replace(path=name))
            if isinstance(verdict, PutBack):
                is_database = isinstance(self, Database)
                verdict = verdict._replace(unit=name, is_database=is_database, forced=bool(self._in_the_way))
            verdicts[history.track] = verdict
        return verdicts


class Database(Group):
    """A SQLite file with its log and its journal. The members are given by their endings, b"" for the main one."""

    def __init__(self, intent: Intent, facts: Facts, name: bytes, members: dict[bytes, Member]) -> None:
        super().__init__(intent, facts, name, list(members.values()))
        self._by_ending = {ending: history for ending, (history, _) in members.items()}

    @property
    def is_sqlite(self) -> bool:
        """Other files can have the same endings."""
        return any(databases.is_database(self._files_at(point)[b""]) for point in (None, self._point))

    def verdicts(self) -> dict[Track, Verdict]:
        ignored = self._facts.ignored_top(self._name) is not None
        is_new = self._files_at(self._point)[b""] is None
        if ignored and is_new and self._intent.keeps_new_ignored and self._was_made_since():
            is_there = self._last_of_work and self._facts.live(self._name) is not None
            return self._for_all(new_and_ignored(self._name) if is_there else None)
        if ignored and self._has_same_rows(self._point, None):
            return self._for_all(None)
        if self._in_the_way and (first := (min(self._later), 0))[0] > self._last_of_work:
            if self._has_same_rows(first, None):
                self._in_the_way = []  # the others only moved the log into the main file
            elif not self._intent.is_exact and self._has_same_rows(self._point, first):
                return self._for_all(None)  # and here that is all that the work did
        return self._go_back(ignored=ignored, is_new=is_new)

    def _was_made_since(self) -> bool:
        """One that a restore brought back is not new."""
        if (main := self._by_ending.get(b"")) is None:
            return False
        made = main.in_effect - main.in_effect_at(main.moment_at(self._point))
        return bool(made) and min(made) >= self._point[0] and main.changes[min(made)].restore is None

    def _files_at(self, point: Point | None) -> dict[bytes, Version]:
        """None stands for now."""

        def version(ending: bytes) -> Version:
            if (history := self._by_ending.get(ending)) is None:
                return self._facts.live(self._name + ending)
            return history.state(history.moment_at(point) if point else history.now).version

        return {ending: version(ending) for ending in (b"", databases.WAL, databases.JOURNAL)}

    def _has_same_rows(self, point: Point, other_point: Point | None) -> bool:
        one, other = self._files_at(point), self._files_at(other_point)
        modes = {main.mode for main in (one[b""], other[b""]) if isinstance(main, File)}
        return len(modes) == 1 and databases.same_rows(one, other)
