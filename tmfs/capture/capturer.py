"""Capturing a workspace at a cost that follows the change, and making the ledger complete."""

from __future__ import annotations

import logging
import math
import os
import stat
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import NamedTuple, Protocol

import msgspec

from tmfs.capture import unseen
from tmfs.capture.attribution import Attribution
from tmfs.capture.live_files import inode_of, signature, visible_status
from tmfs.capture.scanner import Layered, Scanner, Wanted
from tmfs.capture.trackers import Barrier, Method, Tracker
from tmfs.capture.unrecorded import Unrecorded
from tmfs.errors import TmfsError
from tmfs.git.ignore_rules import Rules
from tmfs.git.recording import GitRecorder, Window
from tmfs.git.repository import Repository
from tmfs.git.survey import Site
from tmfs.git.vault import Vault
from tmfs.ledger.checkpoints import Repositories, decode_repositories
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.workspaces import TrackingMode, WorkspaceRow
from tmfs.paths import in_git_directory, join
from tmfs.settings import PreservedPaths, Settings
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Kind
from tmfs.system.fault_points import Point, reach

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 0.2
_SWEEP_PAGE = 2000


class Snapshot(NamedTuple):
    """The result of a capture. A checkpoint is a snapshot that has been given a row and a name."""

    tree: bytes
    repositories: Repositories
    position: int  # the id of the last write that it includes
    incomplete: dict[bytes, str]


class Source(Layered, Protocol):
    """The live files that a capturer reads."""

    tracker: Tracker
    last_barrier: Barrier

    @property
    def root(self) -> int: ...
    @property
    def real_path(self) -> str: ...
    def find_repository(self) -> Repository | None: ...


class Shared(Protocol):
    """What all the capturers of a project have in common. The settings may change between captures."""

    settings: Settings
    preserved: PreservedPaths
    progress_listeners: list[Callable[[int], None]]
    lock: threading.RLock

    @property
    def vault(self) -> Vault: ...


class Capturer:
    """Takes the snapshots of one workspace, and adds a row to the ledger for each change that has none."""

    def __init__(self, ledger: Ledger, engine: Engine, source: Source, shared: Shared) -> None:
        self._ledger = ledger
        self._engine = engine
        self._source = source
        self._shared = shared
        self._cache = ledger.stat_cache
        self.git = GitRecorder(ledger)
        # What barriers have reported since the last capture, beyond the ledger's rows.
        self._suspects: set[bytes] = set()
        self._hard_linked: set[bytes] = set()
        self._scan = self._gap = True
        self._reread = False
        self._incomplete: dict[bytes, str] = {}
        self._outer: tuple[str, bytes] | None = None
        self._rules: dict[bytes, Rules] = {}
        self._reported = 0.0
        latest = ledger.checkpoints.latest()
        self._last_began = latest.time if latest else 0.0
        # The size from which files are left out so that the rest fit in `maxSnapshotBytes`.
        self._cutoff: int | None = None

    def note(self, barrier: Barrier) -> None:
        self._suspects.update(barrier.suspects)
        self._scan |= barrier.scan or barrier.gap
        self._gap |= barrier.gap

    def rescan(self, *, reread: bool = False) -> None:
        self._scan = True
        self._reread |= reread

    @property
    def may_have_missed_changes(self) -> bool:
        return self._scan

    def trust_ledger(self) -> None:
        """Call if the file server ran while no orchestrator did, so that its rows have no gap."""
        self._gap = False

    def capture(self) -> Snapshot:
        """Read what has changed. Call within `Workspace.synced`, and flush the engine before that ends."""
        row = self._ledger.record.read()
        began, unrecorded = (
            time.time(),
            Unrecorded(self._ledger, self._engine, self._source.root, row, self._last_began),
        )
        changed = {*unrecorded.written, *unrecorded.aliases, *self._suspects}
        changed |= self._changed_through_links(changed)
        in_git = self._scan or any(map(in_git_directory, changed))
        if in_git:
            self._rules.clear()
        if self._source.tracker.method is Method.WATCH:
            changed |= self._other_names(changed)

        reach(Point.BEFORE_SCAN)
        try:
            if self._reread:
                self._engine.distrust()
            scanner, tree = self._scan_within_limits(None if self._reread else row.tree, changed, unrecorded)
        except TmfsError as error:
            if error.code != "STORE_DAMAGED":
                raise
            log.warning("reading every file again, since the last capture is damaged: %s", error)
            row = row._replace(tree=None)
            self._engine.distrust()
            scanner, tree = self._scan_within_limits(None, changed, unrecorded)
        with suppress(TmfsError) if self._reread else nullcontext():
            if row.tree is not None:
                unrecorded.add_rows(tree, self._source.tracker, after_gap=self._gap)
                self._ledger.writes.add(self._unseen(tree))
        repositories = self._repositories(decode_repositories(row.repositories), scanner.nested, tree, in_git)
        lost = {
            join(top, b".git") for top in decode_repositories(row.repositories).keys() - repositories.keys()
        }
        self.git.record(self.git_site(), self._git_window(row, tree, changed | lost, scanner.nested))
        still = {p: why for p, why in self._incomplete.items() if self._lacks(tree, p)}
        snapshot = Snapshot(tree, repositories, self._ledger.writes.position(), still | scanner.problems)
        encoded = msgspec.msgpack.encode(repositories)
        if (tree, encoded, snapshot.position) != (row.tree, row.repositories, row.captured):
            self._ledger.record.update(tree=tree, repositories=encoded, captured=snapshot.position)
        barrier = self._source.last_barrier
        self._ledger.after_commit(lambda: self._committed(barrier, snapshot, began))
        return snapshot

    def _committed(self, barrier: Barrier, snapshot: Snapshot, began: float) -> None:
        self._last_began = began
        self._suspects = set()
        self._scan = self._gap = self._reread = False
        self._incomplete = snapshot.incomplete
        self._source.tracker.captured(barrier, snapshot.tree)

    def _lacks(self, tree: bytes, path: bytes) -> bool:
        entry = trees.lookup(self._engine, tree, path)
        return entry is not None and entry.kind in (Kind.UNREADABLE, Kind.OMITTED)

    def _changed_through_links(self, known: set[bytes]) -> set[bytes]:
        """A write through a name outside the workspace raises no event, so such files are always looked at."""
        statuses = {path: self._lstat(path) for path in self._hard_linked - known}
        differing = [p for p, now in statuses.items() if now and signature(now) != self._cache.signature(p)]
        self._hard_linked -= {path for path, now in statuses.items() if now is None or now.st_nlink == 1}
        if differing:
            self._source.tracker.distrust(differing)
        return set(differing)

    def _other_names(self, changed: set[bytes]) -> set[bytes]:
        """The other hard links of changed files, since inotify names only the one that was written through."""
        statuses = filter(None, map(self._lstat, changed))
        linked = {inode_of(s) for s in statuses if s.st_nlink > 1 and stat.S_ISREG(s.st_mode)}
        return {name for inode in linked for name in self._cache.names_of(inode)}

    def _lstat(self, path: bytes) -> os.stat_result | None:
        return visible_status(self._source.root, path)

    def _scan_within_limits(
        self, tree: bytes | None, changed: set[bytes], unrecorded: Unrecorded
    ) -> tuple[Scanner, bytes]:
        """Scan a second time if the first shows that other files must be left out to fit `maxSnapshotBytes`."""
        limit, nested = self._shared.settings.max_snapshot_bytes, set()
        for _ in range(2):
            scanner, new = self._scan_tree(tree, changed)
            if tree is not None:
                unrecorded.note_inodes((path, inode) for path, inode, _, _ in scanner.signatures)
            self._cache.forget(scanner.gone)
            self._cache.remember(scanner.signatures)
            nested |= scanner.nested
            self._hard_linked |= scanner.hard_linked
            cutoff = self._cache.first_size_past(limit) if limit else None
            if cutoff == self._cutoff:
                break
            tree, self._cutoff, self._scan = new, cutoff, True
        scanner.nested = nested
        return scanner, new

    def _too_large(self) -> float:
        settings = self._shared.settings
        limits = [
            limit + 1 for limit in (settings.max_snapshot_file_bytes, settings.max_snapshot_bytes) if limit
        ]
        return min([*limits, self._cutoff or math.inf])

    def _scan_tree(self, tree: bytes | None, changed: set[bytes]) -> tuple[Scanner, bytes]:
        scanner = Scanner(
            self._engine,
            self._cache,
            self._shared.preserved,
            self._with_rules,
            self._source,
            self._report,
            self._too_large(),
        )
        self._reported = time.monotonic()
        if tree is not None and not changed and not self._scan:
            return scanner, tree
        outer = self._with_rules(b"") if self.repository(b"") else (None, Rules())
        return scanner, scanner.scan(self._source.root, outer, tree, Wanted.of(changed), self._scan)

    def _report(self, count: int) -> None:
        if not count % 64 and time.monotonic() - self._reported > _PROGRESS_SECONDS:
            self._reported = time.monotonic()
            for listener in list(self._shared.progress_listeners):
                listener(count)

    def repository(self, path: bytes) -> Repository | None:
        """The repository whose top is `path`; for the root, the one that the workspace is in."""
        if path:
            return Repository(f"{self._source.real_path}/{os.fsdecode(path)}")
        if b"" not in self._rules:
            found = self._source.find_repository()
            self._outer = (found.top, found.prefix.rstrip(b"/")) if found else None
            self._rules[b""] = (found and found.rules()) or Rules()
        return self._outer and Repository(*self._outer)

    def _with_rules(self, path: bytes) -> tuple[Repository, Rules]:
        repository = self.repository(path)
        assert repository is not None
        if path not in self._rules:
            self._rules[path] = repository.rules() or Rules()
        return repository, self._rules[path]

    def _repositories(self, old: Repositories, nested: set[bytes], tree: bytes, in_git: bool) -> Repositories:
        engine = self._engine
        states = {}
        for path in sorted({b"", *old, *nested}):
            if path and not trees.lookup(engine, tree, join(path, b".git")):
                continue
            git = None if path or in_git else self._lstat(b".git")
            # A repository whose data lies outside the workspace changes with no write to show for it.
            if not in_git and path in old and (path or (git and stat.S_ISDIR(git.st_mode))):
                states[path] = old[path]
            elif (repository := self.repository(path)) and (state := repository.state()):
                states[path] = state
        return states

    def git_site(self) -> Site:
        source, shared = self._source, self._shared
        return Site(source.root, source.real_path, self._ledger.git, shared.vault, shared.settings.ref_prefix)

    def _git_window(self, row: WorkspaceRow, tree: bytes, changed: set[bytes], nested: set[bytes]) -> Window:
        def was_absent(path: bytes) -> bool:
            return row.tree is not None and trees.lookup(self._engine, row.tree, path) is None

        tops = [join(path, b".git") for path in (b"", *nested)] if tree != row.tree or self._scan else []
        repository = self.repository(b"")
        return Window(
            since=row.captured,
            written=list(filter(in_git_directory, changed)),
            found={top: was_absent(top) for top in tops if trees.lookup(self._engine, tree, top)},
            has_gap=self._scan,
            reread=self._reread,
            mounted=row.mode is not TrackingMode.NO_MOUNT,
            outside=repository.directory_outside(self._source.real_path, self._source.root)
            if repository
            else None,
            running=lambda: Attribution(self._ledger.turns, self._ledger.writes).without_mount(),
            written_since_barrier=self._source.tracker.written_since_barrier,
        )

    def has_unrecorded_git_work(self) -> bool:
        position = self._ledger.record.read().captured
        is_written = any(map(in_git_directory, self._ledger.writes.paths_since(position)))
        return is_written or self.git.has_changed_outside(self.git_site())

    def _unseen(self, tree: bytes) -> list[unseen.Row]:
        """A row for each ignored file that has a history and has changed with no row."""

        def is_ignored(path: bytes) -> bool:
            if in_git_directory(path) or self._shared.preserved.is_cache(path):
                return False
            entry = trees.lookup(self._engine, tree, path)
            return entry is None or entry.kind is Kind.IGNORED

        writes = self._ledger.writes
        last_rows = writes.last_of_all() if self._scan else writes.last_of(self._suspects)
        changed = unseen.changed_unseen(self._ledger, self._source.root, last_rows)
        found = [row for row in changed if is_ignored(row[0].path)]
        pending = (
            self._source.tracker.written_since_barrier([write.path for write, _ in found]) if found else ()
        )
        return [row for row in found if row[0].path not in pending]

    def sweep(self, cancelled: Callable[[], bool]) -> None:
        """Find files that changed with no event, as through an outside mapping. Needs no lock."""
        after, differing = b"", []
        while not cancelled() and (page := self._cache.page(after, _SWEEP_PAGE)):
            for path, known in page:
                status = self._lstat(path)
                if status is None or signature(status) != known:
                    differing.append(path)
            after = page[-1][0]
        if differing:
            with self._shared.lock:
                self._suspects.update(differing)
                self._source.tracker.distrust(differing)
