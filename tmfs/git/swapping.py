"""Putting a whole Git directory in place, or taking one away, by renames that can be reversed."""

import os
import shutil
from collections.abc import Collection
from contextlib import suppress

from tmfs.errors import TmfsError
from tmfs.git import layout, objects
from tmfs.git.steps import Steps, Swap
from tmfs.git.survey import Site
from tmfs.paths import printable
from tmfs.system import files
from tmfs.system.fault_points import Point, reach

# Git wants the first two even when they are empty, and other tools expect the rest.
_SKELETON = ("objects", "refs", "objects/info", "objects/pack", "refs/heads", "refs/tags", "hooks", "info")


class Changed(Exception):
    """Someone changed the part of a repository that is the argument while the restore ran."""


class Swapper:
    """The swaps of one restore.

    In the staging directory, the Nth has `N.new` until it is put in place, and `N.old` for what it
    displaced. `N.placed` is made just before `N.new` goes.
    """

    def __init__(self, site: Site, steps: Steps) -> None:
        self._site = site
        self._steps = steps
        self._staging = os.path.join(site.path, os.fsdecode(steps.staging))
        self._swaps = [
            (swap, site.git(swap.directory).directory, f"{self._staging}/{number}")
            for number, swap in enumerate(steps.swaps)
        ]

    def stage(self) -> None:
        if self._swaps:
            os.mkdir(self._staging, 0o700)
        for swap, _, slot in self._swaps:
            for name, value in (swap.files or {}).items():
                objects.write_file(self._site.vault, value, f"{slot}.new/{os.fsdecode(name)}".rstrip("/"))
            for name in swap.files or ():
                directory, _, last = (b"/" + name).rpartition(b"/")
                if last == b"commondir" or (last == b"config" and _is_repository(swap, directory)):
                    for each in _SKELETON if last == b"config" else ("refs",):
                        with suppress(FileExistsError):  # beside a reftable, `refs/heads` is a file
                            os.makedirs(f"{slot}.new{os.fsdecode(directory)}/{each}")
            files.sync([self._staging, *(directory for directory, _, _ in os.walk(f"{slot}.new"))])
            reach(Point.GIT_STEP)

    def take_away(self) -> None:
        for swap, live, slot in self._swaps:
            if os.path.lexists(live):
                _move(live, f"{slot}.old")
                if _has_other_objects(f"{slot}.old", swap.objects):
                    raise Changed(swap.directory)
                reach(Point.GIT_STEP)

    def put_in_place(self) -> None:
        for swap, live, slot in self._swaps:
            if not swap.files:
                continue
            if os.path.lexists(live):
                raise Changed(swap.directory)
            os.makedirs(os.path.dirname(live), exist_ok=True)
            os.mkdir(f"{slot}.placed")
            _move(f"{slot}.new", live)
            reach(Point.GIT_STEP)

    def take_out_again(self) -> None:
        """One that has gained objects since a crash is in use, and stays."""
        for swap, live, slot in self._swaps:
            is_ours = os.path.exists(f"{slot}.placed") and not os.path.lexists(f"{slot}.new")
            returned = [name for step in self._steps.objects for name in (*step.always, *step.if_missing)]
            if (
                is_ours
                and os.path.lexists(live)
                and not _has_other_objects(live, [*(swap.files or ()), *returned])
            ):
                _move(live, f"{slot}.new")
            if os.path.exists(f"{slot}.placed"):
                os.rmdir(f"{slot}.placed")

    def clean_up(self, *, committed: bool) -> None:
        for swap, live, slot in () if committed else self._swaps:
            if not os.path.lexists(f"{slot}.old"):
                continue
            if os.path.lexists(live):
                cause = f"What was at {printable(swap.directory)} is now at {printable(slot)}.old, and its place is taken."
                hint = "Move it out of that directory, then run any tmfs command to finish."
                raise TmfsError("RESTORE_INCOMPLETE", cause, hint)
            os.makedirs(os.path.dirname(live), exist_ok=True)
            _move(f"{slot}.old", live)
        if self._swaps and os.path.lexists(self._staging):
            _remove(self._staging)


def _is_repository(swap: Swap, directory: bytes) -> bool:
    """Whether a directory that has a `config` is a Git directory, and not a branch's name."""
    return not directory or (
        directory.startswith(b"/modules/") and directory[1:] + b"/HEAD" in (swap.files or ())
    )


def _move(source: str, target: str) -> None:
    if os.path.isdir(source) and not os.path.islink(source) and not os.access(source, os.W_OK):
        os.chmod(source, os.stat(source).st_mode | 0o700)  # moving a directory rewrites its `..`
    os.rename(source, target)
    files.sync([os.path.dirname(source), os.path.dirname(target)])


def _has_other_objects(top: str, known: Collection[bytes]) -> bool:
    found = {
        os.fsencode(os.path.relpath(f"{directory}/{name}", top))
        for directory, _, names in os.walk(top)
        for name in names
    }
    return any(map(layout.is_any_object, found.difference(known)))


def _remove(top: str) -> None:
    for directory, below, _ in os.walk(top):
        for path in (f"{directory}/{name}" for name in below):
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(path, 0o700)
    shutil.rmtree(top)
