"""Checking that everything the ledger refers to can be read back, and repairing what cannot."""

import os
from contextlib import suppress

from tmfs.capture.live_files import read_path
from tmfs.errors import TmfsError
from tmfs.git import vault
from tmfs.ledger.database import find_damage
from tmfs.ledger.events import Was
from tmfs.paths import join, printable
from tmfs.state import MAIN
from tmfs.store.quarantine import NotKept
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces


def ledger_problem(project: Project) -> str | None:
    return find_damage(project.state, project.keys.state)


class Inspection:
    """Reads back every checkpoint and kept file as it is constructed, and lists what is damaged."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._whole: dict[bytes, bool] = {}
        self.damaged_paths: set[str] = set()
        self.problems: list[str] = []
        project.engine.forget_listings()
        checkpoints = project.ledger.checkpoints.all()
        self.checkpoints = len(checkpoints)
        self.damaged_checkpoints = [c.name for c in checkpoints if not self._check_tree(c.tree, b"")]
        self._check_kept()
        self._check_repositories()

    @property
    def objects(self) -> int:
        return len(self._whole)

    def _report(self, path: bytes, problem: str) -> None:
        self.problems.append(f"{printable(path or b'.')}: {problem}")
        self.damaged_paths.add(os.fsdecode(path))

    def _check_tree(self, id: bytes, path: bytes) -> bool:
        if id not in self._whole:
            try:
                listing = self._project.engine.listing(id)
            except TmfsError as error:
                self._report(path, error.cause)
                self._whole[id] = False
                return False
            results = [
                (self._check_tree if entry.is_directory else self._check_file)(entry.id, join(path, name))
                for name, entry in listing.items()
                if not entry.is_left_out
            ]
            self._whole[id] = all(results)
        return self._whole[id]

    def _check_file(self, id: bytes, path: bytes) -> bool:
        if id not in self._whole:
            self._whole[id] = self._project.engine.is_whole(id)
            if not self._whole[id]:
                self._report(path, f"its stored content {id.hex()} is missing or damaged")
        return self._whole[id]

    def _check_repositories(self) -> None:
        for path, value in self._project.ledger.git.kept_files():
            if (kept := vault.decode(value)).place is vault.Place.STORED:
                self._check_file(kept.data, path)
            elif self._project.vault.has_lost(kept):
                self._report(path, "its link in the vault is missing")

    def _check_kept(self) -> None:
        quarantine = self._project.quarantine
        for row in self._project.ledger.maintenance.references():
            before = row.before
            try:
                if before.was is Was.STORED:
                    self._check_file(before.data, row.path)
                elif before.was is Was.PATCHED:
                    quarantine.ranges(before.data)
                else:
                    quarantine.check(before.data, before.size)
            except NotKept as reason:
                if not quarantine.was_given_up(before.data):
                    self._report(row.path, f"an old version is lost: {reason}")


def repair(project: Project, workspaces: Workspaces, inspection: Inspection) -> None:
    """Store the live files again. Objects are named by content, so this mends every checkpoint that shares one."""
    with project.exclusive():
        for workspace in workspaces:
            if workspace.name == MAIN:
                workspace.capturer.rescan(reread=True)
                workspace.capture()
            for path in inspection.damaged_paths:  # an ignored file, or one in a fork
                with suppress(TmfsError, OSError):
                    project.engine.distrust()
                    read_path(workspace.root, os.fsencode(path), project.engine.put_stream)
        project.engine.flush()
