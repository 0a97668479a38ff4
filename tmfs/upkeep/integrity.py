"""Reading back all that the ledger promises."""

import os
from contextlib import closing, suppress

import apsw
import msgspec

from tmfs.capture.live_files import read_path
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoints
from tmfs.ledger.database import Database
from tmfs.ledger.events import Before, Was
from tmfs.paths import join, printable
from tmfs.state import MAIN
from tmfs.store.quarantine import NotKept
from tmfs.workspace.project import Project


def ledger_problem(project: Project) -> str | None:
    try:
        # A connection of its own, since a warm cache would hide damage on the disk.
        with closing(Database(project.state, project.keys.state)) as database:
            verdict = str(database.value("PRAGMA integrity_check(1)"))
    except (apsw.CorruptError, apsw.NotADBError) as error:
        return str(error)
    return None if verdict == "ok" else " ".join(verdict.split())


class Inspection:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._whole: dict[bytes, bool] = {}
        self.damaged_paths: set[str] = set()
        self.problems: list[str] = []
        project.engine.forget_listings()
        checkpoints = Checkpoints(project.database, MAIN).all()
        self.checkpoints = len(checkpoints)
        self.damaged_checkpoints = [c.name for c in checkpoints if not self._check_tree(c.tree, b"")]
        self._check_kept()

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

    def _check_kept(self) -> None:
        decode = msgspec.msgpack.Decoder(Before).decode
        for path, encoded in self._project.database.run("SELECT path, before FROM writes"):
            before = decode(encoded)
            if before.was is Was.STORED:
                self._check_file(before.data, path)
            elif before.was is Was.KEPT:
                try:
                    for _ in self._project.quarantine.chunks(before.data, before.size):
                        pass
                except NotKept as reason:
                    self._report(path, f"an old version is lost: {reason}")


def repair(project: Project, inspection: Inspection) -> None:
    """Write anew every object that the live files give. A name stands for its content, so this mends all that shared it."""
    with project.exclusive():
        for workspace in project.workspaces.values():
            if workspace.name == MAIN:
                workspace.capturer.rescan(reread=True)
                workspace.capture()
            for path in inspection.damaged_paths:  # an ignored file, or one in a fork
                with suppress(TmfsError, OSError):
                    project.engine.distrust()
                    read_path(workspace.root, os.fsencode(path), project.engine.put_stream)
        project.engine.flush()
