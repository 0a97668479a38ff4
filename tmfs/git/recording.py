"""Recording the workspace's repositories with each capture in which something of theirs was written."""

import functools
import logging
import os
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from tmfs.git import layout
from tmfs.git.authorship import Witnesses
from tmfs.git.survey import MEANING, Site, Survey, signature
from tmfs.ledger.git_history import BROKEN, GitChange, How, Part, PartKind
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.writes import Author, Evidence
from tmfs.paths import join, printable, within
from tmfs.system import files

log = logging.getLogger(__name__)

# Their stat data changes with nearly every change to a ref.
_TELLTALES = (b"HEAD", b"logs/HEAD", b"packed-refs", b"refs/heads", b"refs/tags", b"refs/stash", b"reftable")


class Window(NamedTuple):
    """What a capture knows of the time since the last one."""

    since: int  # the last write that the last capture included
    written: Collection[bytes]  # the paths in Git directories
    # Each `.git` that the capture came across, and whether the last one showed that it was not there.
    found: Mapping[bytes, bool]
    has_gap: bool
    reread: bool
    mounted: bool
    # The Git directory of the repository that the workspace is in, if that lies outside it.
    outside: bytes | None
    running: Callable[[], Author]
    written_since_barrier: Callable[[list[bytes]], Collection[bytes]]


class GitRecorder:
    """Keeps the ledger's record of one workspace's repositories up to date."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._telltales: list[bytes | None] = []
        self._outside: bytes | None = None
        # Set while a window is still to be recorded: where it began, and the paths written in it.
        self._put_off: tuple[int, set[bytes]] | None = None

    def record(self, site: Site, window: Window) -> None:
        """Call within the capture's transaction."""
        self._outside = window.outside
        telltales = self._read_telltales(site, window.outside)
        since, written = self._put_off or (window.since, set())
        written = {*written, *window.written}
        unexplained = telltales != self._telltales
        if not written and not unexplained and not window.has_gap and not any(window.found.values()):
            return
        self._put_off = (since, written)
        if site.history.unfinished_restores():
            return  # what it has half done is nobody's work, and is about to be finished or rolled back
        rows = [row for path in written for row in self._ledger.writes.on_path(path, since)]
        command_of = lambda writer: self._ledger.writes.process(writer)[1] or ""  # noqa: E731
        survey = Survey(
            site, Witnesses(rows, command_of, window.running, mounted=window.mounted), reread=window.reread
        )
        for top, paths in self._by_top(survey, window, written, unexplained).items():
            survey.look_under(top, paths, is_new=window.found.get(top, False), replaced=())
        survey.forget_outside(window.outside)
        if window.outside and (unexplained or window.has_gap):
            survey.look_outside(window.outside)
        if (sources := _sources(survey.changes)) and window.written_since_barrier(sources):
            return  # Git is at work, and the rows that name the author come with the next capture
        self._save(site, survey, survey.changes)

        def recorded() -> None:
            self._telltales, self._put_off = telltales, None

        self._ledger.after_commit(recorded)

    def has_changed_outside(self, site: Site) -> bool:
        """A repository outside the workspace changes with no write to show for it."""
        return self._outside is not None and self._read_telltales(site, self._outside) != self._telltales

    def _by_top(
        self, survey: Survey, window: Window, written: set[bytes], unexplained: bool
    ) -> dict[bytes, set[bytes]]:
        """The paths to read again, by the `.git` that they are in. A `.git` itself stands for all of it."""
        known = {layout.top_of(directory) for directory in survey.known if not layout.is_outside(directory)}
        paths: dict[bytes, set[bytes]] = {top: {top} for top in window.found.keys() - known}
        for path in written:
            top = layout.top_of(path)
            # With no mount, nothing watches the objects.
            paths.setdefault(top, set()).update((path,) if window.mounted else (path, top))
        for top in known if window.has_gap else known & {b".git"} if unexplained else ():
            # tmfs's own writes have no rows, as when it commits or adopts.
            if window.has_gap or not any(layout.holds_refs(p[len(top) + 1 :]) for p in paths.get(top, ())):
                paths.setdefault(top, set()).add(top)
        return dict(sorted(paths.items()))

    def _read_telltales(self, site: Site, outside: bytes | None) -> list[bytes | None]:
        paths = [join(outside or b".git", name) for name in _TELLTALES]
        if outside:
            common = os.fsencode(layout.common_directory_of(os.fsdecode(outside)))
            paths += [join(outside, layout.INDEX), *(join(common, name) for name in _TELLTALES)]
        try:
            statuses = [files.lstat_or_none(path, site.root) for path in paths]
        except PermissionError:
            return []
        return [signature(status) if status else None for status in statuses]

    def record_restore(
        self, site: Site, restore: int, intended: list[GitChange], replaced: Collection[bytes]
    ) -> None:
        """Record what a restore has just done, as its work. Call within the transaction that commits it."""
        nobody = Author(Evidence.UNOBSERVED)
        survey = Survey(site, Witnesses((), lambda _: "", lambda: nobody, mounted=True))
        for top in sorted({layout.top_of(change.part.directory) for change in intended}):
            survey.look_under(top, {top}, is_new=False, replaced=replaced)
        if b".git" in replaced:
            survey.forget_outside(None)
        unseen = {change.part: change for change in intended}
        changes = []
        for change in survey.changes:
            planned = unseen.pop(change.part, None)
            follows = change.part.kind in (PartKind.STAGED, PartKind.FLAGS)
            if planned or follows or any(within(change.part.directory, whole) for whole in replaced):
                change = change._replace(restore=restore, reverses=planned.reverses if planned else ())
            changes.append(change)
        # The rest left no difference to find. Their rows still say which changes are out.
        changes += [_unseen(change)._replace(restore=restore) for change in unseen.values()]
        self._save(site, survey, changes)

    def _save(self, site: Site, survey: Survey, changes: list[GitChange]) -> None:
        site.vault.flush()
        site.history.update(survey.parts)
        site.history.add(changes, self._ledger.checkpoints.next_id(), self._ledger.writes.position())
        for value in survey.released:
            self._ledger.after_commit(functools.partial(site.vault.release, value))
        for part, recorded in survey.parts.items():
            if part.kind is PartKind.DIRECTORY and recorded and recorded.value == BROKEN:
                log.info("Git cannot read %s: %s", printable(part.directory), printable(recorded.detail))


def _unseen(change: GitChange) -> GitChange:
    if change.part.kind is PartKind.MODE:
        return change
    return GitChange(change.part, None, None, How.PLAINLY, reverses=change.reverses)


def _sources(changes: list[GitChange]) -> list[bytes]:
    """The files whose writes would explain some changes."""
    parts: set[Part] = {change.part for change in changes if not layout.is_outside(change.part.directory)}
    paths = {
        join(part.directory, name)
        for part in parts
        if part.kind in MEANING
        for name in (layout.INDEX, layout.HEAD, layout.STASH, b"packed-refs", b"reftable/tables.list")
    }
    paths |= {
        join(part.directory, part.name) for part in parts if part.kind in (PartKind.REF, PartKind.SETTING)
    }
    return sorted(paths | {part.directory for part in parts if part.kind is PartKind.DIRECTORY})
