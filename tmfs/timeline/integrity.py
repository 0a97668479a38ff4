"""Reading back all that the ledger promises."""

import os

import msgspec

from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoints
from tmfs.ledger.events import Before, Was
from tmfs.paths import join, printable
from tmfs.state import MAIN
from tmfs.system import files
from tmfs.timeline.project import Project


class Inspection:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._whole: dict[bytes, bool] = {}
        self.damaged_paths: set[str] = set()
        self.problems = [
            f"ledger: {row}" for row in project.database.all(str, "PRAGMA integrity_check") if row != "ok"
        ]
        project.engine.listing.cache_clear()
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
                self._report(path, str(error).split("\n")[0])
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
                status = files.lstat_or_none(self._project.quarantine.path(before.data))
                if status is None or status.st_size < before.size:
                    self._report(path, "an old version is missing from the quarantine, or cut short")
