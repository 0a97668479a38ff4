"""A throwaway fork that moves from one moment to another by rewriting only the paths that differ."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from tmfs.errors import TmfsError
from tmfs.paths import ancestors, in_git_directory, printable, split
from tmfs.restore.planner.dependencies import is_disposable_cache
from tmfs.restore.versions.sources import Interfered
from tmfs.restore.versions.versions import File, Unknown, Version, is_directory
from tmfs.review.moments import Moment, Versions
from tmfs.review.throwaway_mount import ThrowawayMount, remove_tree
from tmfs.store import trees
from tmfs.store.entry import Kind
from tmfs.system import files, relocation
from tmfs.workspace.fork import make_readable
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

# Past this many paths, a new mount is quicker than rewriting them.
_MOST_REWRITTEN = 1000


class Throwaway:
    """Shows one moment of `parent` at a time, with nothing left of what ran in it before."""

    def __init__(self, project: Project, parent: Workspace) -> None:
        self._project = project
        self._parent = parent
        self._mount: ThrowawayMount | None = None
        self._moment: Moment | None = None
        # The last of the parent's writes that has been allowed for. Its ignored files show through.
        self._position = 0
        # The second in which each path was last dated.
        self._dates: dict[bytes, int] = {}
        self.known_as = sorted({parent.path, parent.real_path})
        self.notes: list[str] = []

    @property
    def path(self) -> str:
        assert self._mount is not None
        return self._mount.path

    def close(self) -> None:
        mount, self._mount = self._mount, None
        if mount:
            mount.close()

    def show(self, moment: Moment) -> None:
        """Raises Unbuildable, and then shows nothing."""
        with self._project.exclusive():
            make_readable(self._parent)
            versions = Versions(self._project, self._parent)
            try:
                paths = self._paths_to_move(versions, moment)
                self._rewrite(
                    versions, moment, self._start_afresh(versions, moment) if paths is None else paths
                )
            except Interfered as error:
                self.close()
                cause = f"{printable(error.args[0])} changed while it was being copied to the throwaway fork."
                raise TmfsError("WORKSPACE_BUSY", cause, "Try again.") from None
            except BaseException:
                self.close()
                raise
        self._moment, self._position = moment, versions.position
        if lost := sorted(versions.not_kept):
            others = f" and {len(lost) - 1:,} more" if lost[1:] else ""
            self.notes.append(
                f"Not kept for {moment.name}, and so as it is now: {printable(lost[0])}{others}."
            )

    def _start_afresh(self, versions: Versions, moment: Moment) -> set[bytes]:
        """A new mount has a new path, so no cache outside it can hold anything stale."""
        self.close()
        self._mount, self._dates = ThrowawayMount(self._project, self._parent, moment.checkpoint), {}
        self.notes += self._mount.notes
        since = versions.ignored_writes(moment, [(moment.position, versions.position)])
        return since | versions.departures(moment)

    def _paths_to_move(self, versions: Versions, new: Moment) -> set[bytes] | None:
        """None if only a new mount will do, as when the repositories or the ignored names differ."""
        old = self._moment
        if self._mount is None or old is None or old.checkpoint.repositories != new.checkpoint.repositories:
            return None
        if (paths := self._mount.leftovers()) is None:
            return None
        for path in paths:
            # Nothing records what these held.
            is_costly_cache = versions.is_cache(path) and not self._is_disposable(versions, path)
            if in_git_directory(path) or (is_costly_cache and versions.is_left_out(new, path)):
                return None
        for change in trees.diff(self._project.engine, old.checkpoint.tree, new.checkpoint.tree):
            if not change.is_left_out:
                paths.add(change.path)
            elif not self._is_disposable(versions, change.path):
                return None
            if len(paths) > _MOST_REWRITTEN:
                return None
        spans = [(old.position, new.position), (self._position, versions.position)]
        paths |= versions.ignored_writes(new, spans) | versions.departures(old) | versions.departures(new)
        return paths if len(paths) <= _MOST_REWRITTEN else None

    def _is_disposable(self, versions: Versions, path: bytes) -> bool:
        preserved = self._project.preserved
        return versions.is_cache(path) and any(
            is_disposable_cache(each, preserved) for each in (path, *ancestors(path))
        )

    def _rewrite(self, versions: Versions, moment: Moment, paths: set[bytes]) -> None:
        """Parents come first, and the modes of directories last, since one may be read-only."""
        removed, modes = set[bytes](), dict[bytes, int]()
        with files.opened(self.path, files.DIRECTORY) as root:
            for path in sorted(paths - {b""}):
                if not removed.isdisjoint(ancestors(path)):
                    continue
                version: Version = None if versions.is_cache(path) else versions.at(moment, path)
                if isinstance(version, Unknown):
                    continue
                if is_directory(version):
                    modes[path] = version.mode
                else:
                    removed.add(path)
                self._put(root, path, version, is_ignored=versions.is_left_out(moment, path))
            for path, mode in reversed(modes.items()):
                os.chmod(path, mode, dir_fd=root)

    def _put(self, root: int, path: bytes, version: File | None, *, is_ignored: bool) -> None:
        directory, name = split(path)
        if version is None and files.lstat_or_none(path, root) is None:
            return
        with _writable_directory(root, directory) as parent:
            present = files.lstat_or_none(name, parent)
            if is_directory(version) and present and stat.S_ISDIR(present.st_mode):
                os.chmod(name, 0o700, dir_fd=parent)
                return
            if present:
                remove_tree(parent, name)
            if is_ignored and name.endswith(b".py"):  # The parent's bytecode shows here.
                remove_tree(parent, b"__pycache__")
            if version is None:
                return
            if version.kind is Kind.DIRECTORY:
                os.mkdir(name, dir_fd=parent)
            elif version.kind is Kind.LINK:
                os.symlink(version.content.whole(), name, dir_fd=parent)
            else:
                with files.opened(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, parent) as file:
                    files.write_chunks(file, self._chunks(path, version, is_ignored))
                    os.fchmod(file, version.mode)
                    os.utime(file, (self._date(path, is_ignored),) * 2)

    def _chunks(self, path: bytes, file: File, is_ignored: bool) -> Iterator[bytes]:
        may_name_parent = (
            is_ignored and file.content.size <= files.CHUNK and relocation.HOLDS_PATHS.search(path)
        )
        if may_name_parent and b"\0" not in (text := file.content.whole()):
            return iter([relocation.relocate(text, self.known_as, self.path)])
        return file.content.chunks()

    def _date(self, path: bytes, is_ignored: bool) -> float:
        """No two versions of a path share a second, which is all that some caches compare.

        A source is newer than anything built before. An ignored file is older than the sources, as in any fork.
        """
        assert self._mount is not None
        last = self._dates.get(path, int(self._mount.created) - is_ignored)
        date = last - 1 if is_ignored else max(time.time(), last + 1)
        self._dates[path] = int(date)
        return date


@contextmanager
def _writable_directory(root: int, path: bytes) -> Iterator[int]:
    """Open a directory without following a symlink, and make it first if it is missing."""
    with ExitStack() as stack:
        try:
            directory = stack.enter_context(files.directory_at(root, path))
        except FileNotFoundError:
            above, name = split(path)
            with _writable_directory(root, above) as parent, suppress(FileExistsError):
                os.mkdir(name, dir_fd=parent)
            directory = stack.enter_context(files.directory_at(root, path))
        if ~(mode := stat.S_IMODE(os.fstat(directory).st_mode)) & 0o300:
            os.fchmod(directory, mode | 0o300)
            stack.callback(os.fchmod, directory, mode)
        yield directory
