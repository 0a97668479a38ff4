"""Carrying out a restore's steps under Git's own locks, so that they can be rolled back from any point.

Each step looks at what is there before it acts. Going forward, it stops at a part that someone has
changed since the plan. Going back, it passes over such a part, and over one that it never reached.
"""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from tmfs.errors import TmfsError
from tmfs.git import layout, objects, reading, vault
from tmfs.git.index import Index
from tmfs.git.program import Git
from tmfs.git.steps import Steps
from tmfs.git.survey import Site
from tmfs.git.swapping import Changed, Swapper
from tmfs.ledger.git_history import GitChange, PartKind
from tmfs.paths import join, printable, within
from tmfs.system import files
from tmfs.system.fault_points import Point, reach

# What tmfs writes in a lock, so that it knows its own after a crash.
_MARK = b"tmfs is restoring this repository. If tmfs was killed, run `tmfs status` to finish.\n"
_LOCK_PATIENCE_SECONDS = 3


class GitApplier:
    """One restore's work on the repositories. `site.path` must be the path that users write through."""

    def __init__(self, site: Site, steps: Steps, message: str) -> None:
        """`message` goes in the reflogs."""
        self._site = site
        self._steps = steps
        self._message = message
        self._swapper = Swapper(site, steps)

    def prepare(self) -> None:
        """Before the files change: write out the Git directories that come, and set aside those that go."""
        self._swapper.stage()
        self._swapper.take_away()

    def apply(self, when_locked: Callable[[], None]) -> None:
        """After the files have changed, so that each Git directory has a place to be in."""
        self._swapper.put_in_place()
        self._set_modes(self._changes(forward=True))
        for step in self._steps.objects:
            git = self._site.git(step.directory)
            objects.bring_back(self._site.vault, git.directory, step.always)
            if step.needed and not objects.are_whole(git, step.needed):
                objects.bring_back(self._site.vault, git.directory, step.if_missing)
                if not objects.are_whole(git, step.needed):
                    cause = f"{printable(step.directory)} lacks commits that it had, and tmfs has no copy of them."
                    raise TmfsError("GIT_FAILED", cause, "Add --keep-git to restore only the files.")
            reach(Point.GIT_STEP)
        self._move(forward=True, when_locked=when_locked)

    def roll_back(self) -> None:
        """Undo `apply`, before the files go back. Objects that came back do no harm, and stay."""
        self._clear_leftovers()
        if self._steps.has_begun:
            self._move(forward=False)
        self._set_modes(self._changes(forward=False))
        self._swapper.take_out_again()

    def clean_up(self, *, committed: bool) -> None:
        """Once the files are as they will stay."""
        self._swapper.clean_up(committed=committed)

    def _changes(self, *, forward: bool) -> list[GitChange]:
        changes = [
            c for c in self._steps.changes if c.before != c.after and self._reaches(c.part.directory, forward)
        ]
        return changes if forward else [c._replace(before=c.after, after=c.before) for c in changes]

    def _reaches(self, directory: bytes, forward: bool) -> bool:
        """A directory that was swapped in is rolled back by swapping it out."""
        swapped = any(within(directory, swap.directory) for swap in self._steps.swaps)
        return forward or (not swapped and os.path.isdir(self._site.git(directory).directory))

    def _move(self, *, forward: bool, when_locked: Callable[[], None] = lambda: None) -> None:
        changes = [
            c
            for c in self._changes(forward=forward)
            if c.part.kind not in (PartKind.DIRECTORY, PartKind.MODE)
        ]
        indexes = [step for step in self._steps.indexes if self._reaches(step.directory, forward)]
        directories = sorted({*(c.part.directory for c in changes), *(step.directory for step in indexes)})
        with ExitStack() as locks:
            # No commit, switch or stash can run without the index's lock.
            for directory in directories:
                locks.enter_context(self._locked(directory, layout.INDEX))
            when_locked()
            reach(Point.GIT_STEP)
            for directory in directories:
                own = [change for change in changes if change.part.directory == directory]
                git = self._site.git(directory)
                self._move_refs(git, [c for c in own if c.part.kind is PartKind.REF], forward)
                for change in sorted(
                    own, key=lambda change: change.after is not None
                ):  # names are freed first
                    if change.part.kind is PartKind.STASH:
                        self._move_stash(git, change)
                    elif change.part.kind is PartKind.SETTING:
                        self._move_setting(git, change, forward)
            for directory, before, after in indexes:
                index = Index(self._site.git(directory), self._site.vault)
                source, target = (before, after) if forward else (after, before)
                if source is None:
                    index.discard_if_damaged()
                if target and (source is None or index.is_at(source)):
                    index.become(target)
                elif forward:
                    raise Changed(join(directory, layout.INDEX))
                reach(Point.GIT_STEP)
            files.sync([self._site.git(directory).directory for directory in directories])

    def _move_refs(self, git: Git, changes: list[GitChange], forward: bool) -> None:
        now = reading.references(git) if changes else {}
        if forward and (moved := next((c for c in changes if now.get(c.part.name) != c.before), None)):
            raise Changed(join(moved.part.directory, moved.part.name))
        changes = [change for change in changes if now.get(change.part.name) == change.before]
        head = next((change for change in changes if change.part.name == layout.HEAD), None)
        if head and not forward and not self._has_gone_on(git, head.part.directory):
            self._point(git, head)
        deleting, updating = [], []
        for change in changes:
            name, old = change.part.name, change.before if reading.is_id(change.before) else b""
            if change.after is None:
                deleting.append(b"delete %s\0%s\0" % (name, old))
            elif reading.is_id(change.after) and change.before is None:
                updating.append(b"create %s\0%s\0" % (name, change.after))
            elif reading.is_id(change.after) and change is not head:
                updating.append(b"update %s\0%s\0%s\0" % (name, change.after, old))
        # Two transactions, because the name `a` is not free for `a/b` until the one that deletes it has ended.
        for commands in filter(None, (deleting, updating)):
            script = b"start\0" + b"".join(commands) + b"commit\0"
            git.write("update-ref", "-m", self._message, "--no-deref", "-z", "--stdin", input=script)
            reach(Point.GIT_STEP)
        for change in changes:
            if forward if change is head else reading.branch_of(change.after):
                self._point(git, change)

    def _has_gone_on(self, git: Git, directory: bytes) -> bool:
        """Whether the user has committed on the branch that a killed restore left them on."""
        commits = {step.after.commit for step in self._steps.indexes if step.directory == directory}
        return reading.head_commit(git) not in commits

    def _point(self, git: Git, change: GitChange) -> None:
        """Move HEAD or another symbolic ref, which older versions of Git cannot do in a transaction."""
        if branch := reading.branch_of(change.after):
            git.write("symbolic-ref", "-m", self._message, change.part.name, branch)
        elif change.after:
            git.write("update-ref", "-m", self._message, "--no-deref", change.part.name, change.after)
        reach(Point.GIT_STEP)

    def _move_stash(self, git: Git, change: GitChange) -> None:
        """Take entries off the top until the rest are right, then put the wanted ones on."""
        source, target, now = (
            reading.decode_stash(change.before),
            reading.decode_stash(change.after),
            reading.stash(git),
        )
        target += [entry for entry in now if entry not in source and entry not in target]
        while now != target[: len(now)]:
            now.pop()
            if now:
                git.write("reflog", "delete", "--updateref", "--rewrite", "refs/stash@{0}")
                reach(Point.GIT_STEP)
        if not now:  # the ref outlives its expired entries
            git.write("update-ref", "-d", layout.STASH)
            reach(Point.GIT_STEP)
        for entry in target[len(now) :]:
            who = {
                "GIT_COMMITTER_NAME": entry.name,
                "GIT_COMMITTER_EMAIL": entry.email,
                "GIT_COMMITTER_DATE": entry.date,
            }
            message = ("-m", entry.message) if entry.message else ()
            git.write("update-ref", "--create-reflog", *message, layout.STASH, entry.commit, variables=who)
            reach(Point.GIT_STEP)

    def _move_setting(self, git: Git, change: GitChange, forward: bool) -> None:
        directory, _, name = change.part
        path = f"{git.directory}/{os.fsdecode(name)}"
        with ExitStack() as lock:
            if name in layout.CONFIGS:
                lock.enter_context(self._locked(directory, name))
            if os.path.isdir(path) and not os.path.islink(path) and not os.listdir(path):
                os.rmdir(path)  # `hooks` may have been a symlink
            if not self._holds(path, change.before):
                if forward:
                    raise Changed(join(directory, name))
                return
            if change.after is not None:
                objects.replace_file(self._site.vault, change.after, git.directory, name)
            else:
                os.unlink(path)
                # Git takes even an empty `rebase-merge` for a rebase in progress.
                while layout.is_of_operation(name) and (path := os.path.dirname(path)) != git.directory:
                    if os.listdir(path):
                        break
                    os.rmdir(path)
        reach(Point.GIT_STEP)

    def _holds(self, path: str, value: bytes | None) -> bool:
        status = files.lstat_or_none(path)
        if status is None or value is None:
            return status is None and value is None
        content = os.readlink(os.fsencode(path)) if stat.S_ISLNK(status.st_mode) else layout.read_file(path)
        return self._site.vault.describe(content).data == vault.decode(value).data

    def _set_modes(self, changes: list[GitChange]) -> None:
        for change in changes:
            if change.part.kind is PartKind.MODE and change.before and change.after:
                path = os.path.join(
                    self._site.git(change.part.directory).directory, os.fsdecode(change.part.name)
                )
                status = files.lstat_or_none(path.rstrip("/"))
                if (
                    status
                    and not stat.S_ISLNK(status.st_mode)
                    and stat.S_IMODE(status.st_mode) == int(change.before, 8)
                ):
                    os.chmod(path, int(change.after, 8))

    def _lock_path(self, directory: bytes, name: bytes) -> str:
        return f"{self._site.git(directory).directory}/{os.fsdecode(name)}.lock"

    @contextmanager
    def _locked(self, directory: bytes, name: bytes) -> Iterator[None]:
        path, deadline = self._lock_path(directory, name), time.monotonic() + _LOCK_PATIENCE_SECONDS
        while True:
            with suppress(FileExistsError), files.opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as lock:
                os.write(lock, _MARK)
                break
            if time.monotonic() > deadline:
                shown = printable(join(directory, name))
                hint = f"Try again when Git has finished. If no Git command is running, delete {shown}.lock."
                raise TmfsError("GIT_BUSY", f"Git holds the lock on {shown}, so nothing was changed.", hint)
            time.sleep(0.05)
        try:
            yield
        finally:
            os.unlink(path)

    def _clear_leftovers(self) -> None:
        """Remove the locks and drafts that a killed restore held."""
        steps = self._steps
        directories = {change.part.directory for change in steps.changes}
        directories |= {step.directory for step in steps.indexes} | {step.directory for step in steps.objects}
        for directory in directories:
            if not os.path.isdir(path := self._site.git(directory).directory):
                continue
            for name in (layout.INDEX, *layout.CONFIGS):
                if layout.read_file(lock := self._lock_path(directory, name)) == _MARK:
                    os.unlink(lock)
            for draft in (f"{path}/{name}" for name in os.listdir(path) if name.startswith("tmfs-")):
                (shutil.rmtree if os.path.isdir(draft) else os.unlink)(draft)
