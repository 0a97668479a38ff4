"""`shadowStore = false`: each checkpoint as a commit in the project's own repository.

The shadow store keeps its copy, so the history outlives `rm -rf .git`. The commits have no parents,
so that `git gc` can free those that were pruned.
"""

import logging
import shutil

import pygit2

from tmfs.errors import TmfsError
from tmfs.git.program import GitFailed
from tmfs.git.repository import UNREADABLE, Repository
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.store.git import ID_BYTES, GitEngine
from tmfs.system import files

log = logging.getLogger(__name__)


class Mirror:
    """Copies checkpoints to a repository, and takes them out again."""

    def __init__(self, engine: GitEngine, repository: Repository) -> None:
        self._engine = engine
        self._repository = repository
        self._git = repository.git

    def add(self, checkpoint: Checkpoint) -> None:
        tree, written = checkpoint.tree[:ID_BYTES], list[str]()
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{int(checkpoint.time)} +0000")
        try:
            if self._git.read("rev-parse", "--show-object-format") != b"sha1\n":
                raise GitFailed(self._git.directory, "its objects are not named by SHA-1, as the store's are")
            # The objects are the same files whatever the format of the refs, so libgit2 can open them alone.
            self._copy(pygit2.Odb(self._repository.common_directory() / "objects"), tree, True, written)
            files.sync(written)
            message = f"{checkpoint.name} {checkpoint.kind}"
            commit = self._git.write(
                "commit-tree", "--no-gpg-sign", "-m", message, tree.hex(), variables=dates
            )
            self._git.write("update-ref", self._name(checkpoint), commit.strip())
        except (*UNREADABLE, TmfsError) as error:
            log.warning("could not copy %s to the project's repository: %s", checkpoint.name, error)

    def remove(self, checkpoints: list[Checkpoint]) -> None:
        if not checkpoints:
            return
        commands = "".join(f"delete {self._name(checkpoint)}\n" for checkpoint in checkpoints)
        try:
            self._git.write("update-ref", "--stdin", input=commands.encode())
        except GitFailed as failure:
            log.info("could not remove checkpoints from the project's repository: %s", failure.problem)

    def _name(self, checkpoint: Checkpoint) -> str:
        return f"{self._engine.ref_prefix}/checkpoints/{checkpoint.name}"

    def _copy(self, odb: pygit2.Odb, id: bytes, is_tree: bool, written: list[str]) -> None:
        if odb.exists(id.hex()):
            return
        for entry in self._engine.listing(id).values() if is_tree else ():
            self._copy(odb, entry.id, entry.is_directory, written)
        target = self._repository.common_directory() / "objects" / id.hex()[:2] / id.hex()[2:]
        if loose := self._engine.loose_file(id):
            target.parent.mkdir(exist_ok=True)
            partial = shutil.copyfile(loose, target.with_name("tmp_obj_tmfs"))
            partial.chmod(0o444)
            written.append(str(partial.rename(target)))
        else:
            kind = pygit2.enums.ObjectType.TREE if is_tree else pygit2.enums.ObjectType.BLOB
            odb.write(kind, self._engine.read(id, b"tree" if is_tree else b"blob"))
