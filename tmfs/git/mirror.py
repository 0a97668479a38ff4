"""`shadowStore = false`: each checkpoint as a commit in the project's own repository.

The shadow store keeps its copy, so the history outlives `rm -rf .git`. The commits have no parents,
so that `git gc` can free those that were pruned.
"""

import logging
import shutil
from contextlib import suppress

import pygit2

from tmfs.errors import TmfsError
from tmfs.git.repository import UNREADABLE, Repository
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.store.git import ID_BYTES, GitEngine
from tmfs.system import files

log = logging.getLogger(__name__)


class Mirror:
    def __init__(self, engine: GitEngine, repository: Repository) -> None:
        self._engine = engine
        self._repository = repository

    def add(self, checkpoint: Checkpoint) -> None:
        author, tree = (
            pygit2.Signature("tmfs", "tmfs@localhost", int(checkpoint.time), 0),
            checkpoint.tree[:ID_BYTES],
        )
        try:
            git, written = self._repository.git, list[str]()
            self._copy(tree, True, written)
            files.sync(written)
            commit = git.create_commit(
                None, author, author, f"{checkpoint.name} {checkpoint.kind}\n", tree.hex(), []
            )
            git.references.create(self._name(checkpoint), commit, force=True)
        except (*UNREADABLE, TmfsError) as error:
            log.warning("could not copy %s to the project's repository: %s", checkpoint.name, error)

    def remove(self, checkpoints: list[Checkpoint]) -> None:
        for checkpoint in checkpoints:
            with suppress(*UNREADABLE):
                self._repository.git.references.delete(self._name(checkpoint))

    def _name(self, checkpoint: Checkpoint) -> str:
        return f"{self._engine.ref_prefix}/checkpoints/{checkpoint.name}"

    def _copy(self, id: bytes, is_tree: bool, written: list[str]) -> None:
        odb = self._repository.git.odb
        if odb.exists(id.hex()):
            return
        for entry in self._engine.listing(id).values() if is_tree else ():
            self._copy(entry.id, entry.is_directory, written)
        target = self._repository.common_directory() / "objects" / id.hex()[:2] / id.hex()[2:]
        if loose := self._engine.loose_file(id):
            target.parent.mkdir(exist_ok=True)
            partial = shutil.copyfile(loose, target.with_name("tmp_obj_tmfs"))
            partial.chmod(0o444)
            written.append(str(partial.rename(target)))
        else:
            kind = pygit2.enums.ObjectType.TREE if is_tree else pygit2.enums.ObjectType.BLOB
            odb.write(kind, self._engine.read(id, b"tree" if is_tree else b"blob"))
