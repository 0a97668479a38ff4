"""The planner: a pure function from recorded changes to one verdict for every path that the work touched."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tmfs.ledger.events import REMOVALS, Op
from tmfs.ledger.restores import Reversals
from tmfs.ledger.writes import WriteRow
from tmfs.paths import ancestors, join, split, within
from tmfs.restore.planner import databases, dependencies
from tmfs.restore.planner.groups import Database, Group, Member
from tmfs.restore.planner.history import History, Merge, ReversalIndex
from tmfs.restore.planner.judge import Facts, FileCase, Intent
from tmfs.restore.planner.merge import merge_whole
from tmfs.restore.planner.scope import Scope
from tmfs.restore.planner.tracks import Track, tracks_of
from tmfs.restore.planner.verdicts import FORCE, AlreadyOut, Conflict, Left, Obstacle, PutBack, Verdict
from tmfs.restore.planner.work import Turns, Wish
from tmfs.restore.versions.versions import File, is_directory
from tmfs.settings import PreservedPaths

# Other tools' stores. Half of one is worse than either version.
_STORES = (b".jj", b".hg")
# Past this many, the ignored files that stay for one reason are named by their directory.
_MOST_LEFT_NAMED = 20


def decide(
    rows: Sequence[WriteRow],
    restores: Iterable[Reversals],
    intent: Intent,
    facts: Facts,
    preserved: PreservedPaths,
    *,
    follow_renames: bool = True,
) -> dict[bytes, Verdict]:
    """The verdicts, by the paths as they are now. `rows` reach back to the first change that `restores` name."""
    root, tracks = tracks_of(rows, follow_renames=follow_renames)
    index = ReversalIndex(restores)
    return _Planner(intent, facts, preserved, index, root).decide(tracks)


class _Planner:
    def __init__(
        self, intent: Intent, facts: Facts, preserved: PreservedPaths, index: ReversalIndex, root: Track
    ) -> None:
        self._intent = intent
        self._facts = facts
        self._preserved = preserved
        self._history = functools.cache(lambda track: History(track, index, facts))
        self._wish = functools.cache(self._find_wish)
        self._verdicts: dict[Track, Verdict] = {}
        self._scope = Scope(intent.paths, root, self._was_renamed_by_others)
        self._root = root

    def _find_wish(self, track: Track) -> Wish | None:
        work = self._intent.work
        if isinstance(work, Turns) and not any(work.includes(passage.row) for passage in track.passages):
            return None  # most of a long history has nothing to do with one turn
        return work.wish(self._history(track))

    def decide(self, tracks: list[Track]) -> dict[bytes, Verdict]:
        wished = {track: wish for track in tracks if (wish := self._wish(track))}
        self._decide_stores(tracks, wished)
        self._decide_databases(tracks)
        packages: dict[bytes, dict[Track, Wish]] = defaultdict(dict)
        for track, wish in wished.items():
            if track in self._verdicts or not self._is_selected(track):
                continue
            path = track.path
            root = self._preserved.dependency_root(path)
            is_regenerable = (root or path in self._preserved) and self._facts.ignored_top(path) is not None
            if is_regenerable and self._preserved.is_cache(path):
                self._verdicts[track] = self._cache_verdict(track, wish)
            elif is_regenerable and root:
                packages[root][track] = wish
            else:
                self._verdicts[track] = self._case(track, wish, self._facts.merge).verdict()
        for root, members in packages.items():
            self._decide_dependencies(root, members)
        self._name_strays(tracks, wished)
        self._resolve_destinations()
        return self._by_path()

    def _case(self, track: Track, wish: Wish, merge: Merge) -> FileCase:
        return FileCase(self._intent, self._facts, self._history(track), wish, merge)

    def _member(self, track: Track) -> Member:
        return self._history(track), self._wish(track)

    def _was_renamed_by_others(self, track: Track) -> bool:
        """Forcing such a directory's name back must not force what is in it, which no verdict has named."""
        if not (self._intent.is_exact and track.departures and (wish := self._wish(track))):
            return False
        history = self._history(track)
        return wish.changes != history.in_effect_at(history.moment_at(wish.fallback))

    def _is_selected(self, track: Track) -> bool:
        if track in self._scope:
            return True
        # A directory that the work made goes with the last thing in it.
        if self._intent.is_exact or not self._scope.is_below(track) or not (wish := self._wish(track)):
            return False
        history = self._history(track)
        return history.state(history.moment_at(wish.fallback)).version is None

    def _cache_verdict(self, track: Track, wish: Wish) -> Verdict:
        path = track.path
        top = min((p for p in (path, *ancestors(path)) if self._preserved.is_cache(p)), key=len)
        is_others = wish.changes == self._history(track).in_effect
        if is_others or dependencies.is_disposable_cache(top, self._preserved):
            return AlreadyOut(path)
        return Left(top, "regenerable (preservePaths)", None, not_kept=True)

    def _decide_stores(self, tracks: list[Track], wished: Iterable[Track]) -> None:
        for root in {root for track in wished if (root := _store_root(track.path))}:
            members = [track for track in tracks if within(track.path, root)]
            if any(map(self._is_selected, members)):
                group = Group(self._intent, self._facts, root, list(map(self._member, members)))
                self._verdicts |= group.verdicts()

    def _decide_databases(self, tracks: list[Track]) -> None:
        """A database with no write to a side file is an ordinary binary file."""
        families: dict[bytes, dict[bytes, Track]] = defaultdict(dict)
        for track in tracks:
            if (
                track.place
                and (main := databases.main_file(track.place.name))
                and track not in self._verdicts
            ):
                directory, name = track.place
                family = families[join(directory.path, main)]
                family[name[len(main) :]] = track
                if (sibling := directory.children.get(main)) and sibling.passages:
                    family[b""] = sibling
        for name, family in families.items():
            index = family.pop(databases.INDEX, None)
            if any(map(self._wish, family.values())):
                members = {ending: self._member(track) for ending, track in family.items()}
                database = Database(self._intent, self._facts, name, members)
                if not database.is_sqlite:
                    continue
                if any(map(self._is_selected, (self._root.find(name), *family.values()))):
                    self._verdicts |= database.verdicts()
            elif not databases.is_database(self._facts.live(name)):
                continue
            if index:
                self._verdicts[index] = self._index_verdict(index.path, name, family.values())

    def _index_verdict(self, path: bytes, database: bytes, members: Iterable[Track]) -> Verdict:
        live = self._facts.live(path)
        if isinstance(live, File) and any(isinstance(self._verdicts.get(m), PutBack) for m in members):
            return PutBack(path, path, live, None, unit=database, is_database=True)
        return AlreadyOut(path)

    def _decide_dependencies(self, root: bytes, members: dict[Track, Wish]) -> None:
        """Others may have added packages beside the work's, but no package is left half restored."""
        cases = (self._case(track, wish, merge_whole) for track, wish in members.items())
        verdicts = [case.verdict(may_stay_if_new=False) for case in cases]
        stuck = next((verdict for verdict in verdicts if isinstance(verdict, Left | Conflict)), None)
        manifests = dependencies.manifests_beside(root)
        if stuck is None and any(isinstance(verdict, PutBack) for verdict in verdicts):
            left = (v.path for v in self._verdicts.values() if isinstance(v, Left))
            if manifest := next((path for path in left if path in manifests), None):
                stuck = Left(root, f"it has to match {split(manifest)[1].decode()}, which stays", None)
        if stuck:
            not_kept = isinstance(stuck, Left) and stuck.not_kept
            remedy = self._facts.install_command(root) or (None if not_kept else FORCE)
            verdicts = [Left(root, stuck.reason, remedy, not_kept)] * len(members)
        for track, verdict in zip(members, verdicts, strict=True):
            if isinstance(verdict, PutBack):
                verdict = verdict._replace(unit=root, is_product=True)
            self._verdicts[track] = verdict

    def _name_strays(self, tracks: list[Track], wished: dict[Track, Wish]) -> None:
        """A later rename that could not be followed has carried the work to a path that stays as it is."""
        departures = {}
        for track, wish in wished.items() if isinstance(self._intent.work, Turns) else ():
            has_work = False
            for row, _, arrival in track.passages if track in self._verdicts else ():
                is_taken = row.id in self._history(track).in_effect and row.id not in wish.changes
                if has_work and row.op is Op.MOVE and not arrival and row.id in wish.changes:
                    departures[row.id - 1] = row  # the write before it gave the new name
                has_work = (has_work or is_taken) and (bool(arrival) or row.op not in REMOVALS)
        for track in tracks if departures else ():
            moved = next((departures[p.row.id] for p in track.passages if p.row.id in departures), None)
            live = self._facts.live(track.path) if moved and track not in wished else None
            if moved and live is not None and not is_directory(live):
                reason = f"it has the work, since {self._facts.describe(moved)} moved it here from "
                self._verdicts[track] = Left(track.path, reason + os.fsdecode(moved.path), None)

    def _resolve_destinations(self) -> None:
        """A file goes wherever its directory ends up."""
        places = {t: v.new_place for t, v in self._verdicts.items() if isinstance(v, PutBack) and v.new_place}
        for track, verdict in self._verdicts.items() if places else ():
            if not isinstance(verdict, PutBack):
                continue
            names: dict[Track, bytes] = {}
            above = track
            while above not in names and (place := places.get(above) or above.place):
                names[above], above = place.name, place.directory
            if above in names:
                reason = "it would have to move into a directory that is now inside it"
                self._verdicts[track] = Conflict(verdict.path, Obstacle.IN_THE_WAY, reason)
            else:
                self._verdicts[track] = verdict._replace(destination=b"/".join(reversed(names.values())))

    def _by_path(self) -> dict[bytes, Verdict]:
        """Paths that stay for the same reason share the verdict of their directory."""
        verdicts = dict(sorted((track.path, verdict) for track, verdict in self._verdicts.items()))
        # Finishing such a directory gives back only its name, so what is in it needs its own advice.
        renamed = {t.path for t in self._verdicts if t.children and self._was_renamed_by_others(t)}
        crowds: dict[tuple[bytes, object], list[bytes]] = defaultdict(list)
        for path, verdict in verdicts.items():
            if not isinstance(verdict, Left) or verdict.path != path or not path:
                continue
            above = verdicts.get(split(path)[0])
            if isinstance(above, Left) and above[1:] == verdict[1:] and above.path not in renamed:
                verdicts[path] = above
            elif (top := self._facts.ignored_top(path)) and is_directory(self._facts.live(top)):
                crowds[top, verdict[2:]].append(path)
        for (top, _), paths in crowds.items():
            if len(paths) > _MOST_LEFT_NAMED and isinstance(first := verdicts[paths[0]], Left):
                shared = first._replace(path=top, reason=f"{len(paths):,} paths in it: {first.reason}")
                named = set(paths)
                verdicts |= {
                    p: shared for p, v in verdicts.items() if isinstance(v, Left) and v.path in named
                }
        return verdicts


def _store_root(path: bytes) -> bytes | None:
    return next((p for p in reversed([path, *ancestors(path)]) if split(p)[1] in _STORES), None)
