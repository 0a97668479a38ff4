"""The planner: a pure function from recorded changes to one verdict for every path that the work touched."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tmfs.ledger.restores import Reversals
from tmfs.ledger.writes import WriteRow
from tmfs.paths import ancestors, join, split, within
from tmfs.restore import databases, dependencies
from tmfs.restore.history import History, Point, ReversalIndex
from tmfs.restore.judge import FORCE, Equivalent, Facts, Intent, Judge
from tmfs.restore.merge import merge_whole
from tmfs.restore.tracks import Track, tracks_of
from tmfs.restore.verdicts import AlreadyOut, Conflict, Left, Obstacle, PutBack, Verdict
from tmfs.restore.versions import File, Version, is_directory
from tmfs.restore.work import Turns, Wish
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
    tracks = tracks_of(rows, follow_renames=follow_renames)
    return _Planner(intent, facts, preserved, ReversalIndex(restores)).decide(tracks)


class _Planner:
    def __init__(self, intent: Intent, facts: Facts, preserved: PreservedPaths, index: ReversalIndex) -> None:
        self._intent = intent
        self._facts = facts
        self._preserved = preserved
        self._judge = Judge(intent, facts)
        self._history = functools.cache(lambda track: History(track, index, facts))
        self._wish = functools.cache(self._find_wish)
        self._verdicts: dict[Track, Verdict] = {}
        self._named = frozenset(intent.paths)
        self._above_named = {above for path in intent.paths for above in ancestors(path)}

    def _find_wish(self, track: Track) -> Wish | None:
        work = self._intent.work
        if isinstance(work, Turns) and not any(work.includes(passage.row) for passage in track.passages):
            return None  # most of a long history has nothing to do with one turn
        return work.wish(self._history(track))

    def decide(self, tracks: list[Track]) -> dict[bytes, Verdict]:
        wished = [track for track in tracks if self._wish(track)]
        self._decide_stores(tracks, wished)
        self._decide_databases(tracks)
        packages: dict[bytes, list[Track]] = defaultdict(list)
        for track in wished:
            if track in self._verdicts or not self._is_selected(track):
                continue
            path = track.path
            regenerable = path in self._preserved and self._facts.ignored_top(path) is not None
            if regenerable and self._preserved.is_cache(path):
                self._verdicts[track] = self._cache_verdict(track)
            elif root := self._facts.ignored_top(path) is not None and self._preserved.dependency_root(path):
                packages[root].append(track)
            else:
                self._decide_file(track)
        for root, members in packages.items():
            self._decide_dependencies(root, members)
        self._resolve_destinations()
        return self._by_path()

    def _is_selected(self, track: Track) -> bool:
        if not self._named or any(self._named & {path, *ancestors(path)} for path in track.paths()):
            return True
        # A directory that the work made goes with the last thing in it.
        if self._intent.is_exact or track.path not in self._above_named or not (wish := self._wish(track)):
            return False
        history = self._history(track)
        return history.state(history.moment_at(wish.fallback)).version is None

    def _decide_file(self, track: Track) -> None:
        wish = self._wish(track)
        assert wish is not None
        self._verdicts[track] = self._judge.file(self._history(track), wish, self._facts.merge)

    def _cache_verdict(self, track: Track) -> Verdict:
        """Tools check their own caches, so only the others are worth a word."""
        path, wish = track.path, self._wish(track)
        top = min((p for p in (path, *ancestors(path)) if self._preserved.is_cache(p)), key=len)
        is_others = wish is None or wish.changes == self._history(track).in_effect
        if is_others or dependencies.is_disposable_cache(top, self._preserved):
            return AlreadyOut(path)
        return Left(top, "regenerable (preservePaths)", None, not_kept=True)

    def _decide_stores(self, tracks: list[Track], wished: list[Track]) -> None:
        roots = {root for track in wished if (root := _store_root(track.path))}
        for root in roots:
            members = [track for track in tracks if within(track.path, root)]
            if any(map(self._is_selected, members)):
                self._decide_together(root, members)

    def _decide_databases(self, tracks: list[Track]) -> None:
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
            wishes = [wish for track in family.values() if (wish := self._wish(track))]
            if not wishes or (not any(map(self._is_selected, family.values())) and name not in self._named):
                continue
            mains = (
                self._files_at(name, family, point)[b""] for point in (None, *(w.fallback for w in wishes))
            )
            if any(map(databases.is_database, mains)):
                self._decide_database(name, family)

    def _files_at(self, name: bytes, family: dict[bytes, Track], point: Point | None) -> dict[bytes, Version]:
        def version(ending: bytes) -> Version:
            if (track := family.get(ending)) is None:
                return self._facts.live(name + ending)
            history = self._history(track)
            return history.state(history.moment_at(point) if point else history.now).version

        return {ending: version(ending) for ending in (b"", databases.WAL, databases.JOURNAL)}

    def _decide_database(self, name: bytes, family: dict[bytes, Track]) -> None:
        def equivalent(*points: Point | None) -> bool:
            one, other = (self._files_at(name, family, point) for point in points)
            modes = {main.mode for main in (one[b""], other[b""]) if isinstance(main, File)}
            return len(modes) == 1 and databases.same_rows(one, other)

        members = [track for ending, track in family.items() if ending != databases.INDEX]
        if any(map(self._wish, members)):
            self._decide_together(name, members, equivalent)
        if index := family.get(databases.INDEX):
            live = self._facts.live(index.path)
            goes = isinstance(live, File) and any(isinstance(self._verdicts.get(m), PutBack) for m in members)
            self._verdicts[index] = (
                PutBack(index.path, index.path, live, None, unit=name, is_database=True)
                if goes
                else AlreadyOut(index.path)
            )

    def _decide_together(
        self, name: bytes, members: list[Track], equivalent: Equivalent | None = None
    ) -> None:
        wishes = [(self._history(track), self._wish(track)) for track in members]
        self._verdicts.update(zip(members, self._judge.together(name, wishes, equivalent), strict=True))

    def _decide_dependencies(self, root: bytes, members: list[Track]) -> None:
        """Others may have added packages beside the work's, but no package is left half restored."""
        verdicts = [
            self._judge.file(self._history(track), wish, merge_whole, keep_new=False)
            for track in members
            if (wish := self._wish(track))
        ]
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
        crowds: dict[tuple[bytes, object], list[bytes]] = defaultdict(list)
        for path, verdict in verdicts.items():
            if not isinstance(verdict, Left) or verdict.path != path or not path:
                continue
            above = verdicts.get(split(path)[0])
            if isinstance(above, Left) and above[1:] == verdict[1:]:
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
