"""Which files' contents must stay on this machine.

People keep secrets in ignored files. A checkpoint leaves those out, but only by the rules of that moment: once a
turn overwrites `.gitignore`, the next checkpoint holds `.env`. Such a file is *exposed*. It can be restored like
any other, and it is treated as still ignored by whatever leaves the machine.
"""

import functools
from collections.abc import Iterable

from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.ledger import Ledger
from tmfs.paths import within
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Kind
from tmfs.workspace.project import Project

# Each other kind follows an agent's work or a restore. The kind still says so when the writes have been pruned.
_AFTER_USERS_WORK = (
    CheckpointKind.MOUNT,
    CheckpointKind.MANUAL,
    CheckpointKind.TURN_START,
    CheckpointKind.RESCUE,
    CheckpointKind.DROP,
)


class PrivateFiles:
    """Answers from the history of one project. Make a new one for each command."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._exposed: dict[int | None, frozenset[bytes]] = {}

    def exposed(self, checkpoint: Checkpoint) -> frozenset[bytes]:
        """Return the files and directories that were ignored until an agent made them visible.

        One stops being exposed when it is ignored again. It is then the user's to make visible.
        """
        pending: list[Checkpoint] = []
        for older in self._project.ledger.checkpoints.lineage(checkpoint):
            pending.append(older)
            if older.id in self._exposed:
                break
        parent = pending.pop()
        self._exposed.setdefault(parent.id, frozenset())
        for child in reversed(pending):
            shown, hidden = _visibility_changes(self._project.engine, parent.tree, child.tree)
            by_agent = shown if shown and not self._by_user(parent, child) else frozenset()
            self._exposed[child.id] = (self._exposed[parent.id] - hidden) | by_agent
            parent = child
        return self._exposed[checkpoint.id]

    def among(self, paths: Iterable[bytes], checkpoints: list[Checkpoint], live: bytes) -> set[bytes]:
        """Return those of `paths` that are ignored or exposed, in any of the checkpoints or in the tree `live`.

        A path that none of them holds is private too, since nothing shows that it was ever visible.
        """
        exposed = frozenset().union(*map(self.exposed, checkpoints))
        roots = {live, *(checkpoint.tree for checkpoint in checkpoints)}

        def is_private(path: bytes) -> bool:
            entries = list(filter(None, (trees.lookup(self._project.engine, root, path) for root in roots)))
            visible = any(entry.has_content for entry in entries)
            ignored = any(entry.kind is Kind.IGNORED for entry in entries)
            return ignored or not visible or any(within(path, top) for top in exposed)

        return set(filter(is_private, paths))

    def _by_user(self, parent: Checkpoint, child: Checkpoint) -> bool:
        if child.kind not in _AFTER_USERS_WORK:
            return False
        writes = Ledger(self._project.database, child.workspace).writes.between(
            parent.captured, child.captured
        )
        return all(write.is_foreign and write.call is None for write in writes)


@functools.lru_cache(1 << 14)
def _visibility_changes(engine: Engine, old: bytes, new: bytes) -> tuple[frozenset[bytes], frozenset[bytes]]:
    """Return the paths that stop being ignored from one tree to the next, and those that start."""
    shown, hidden = set(), set()
    for path, before, after in trees.diff(engine, old, new):
        if after and after.kind is Kind.IGNORED:
            hidden.add(path)
        elif after and before and before.kind is Kind.IGNORED:
            shown.add(path)
    return frozenset(shown), frozenset(hidden)
