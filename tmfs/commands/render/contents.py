"""Showing files' contents, except an ignored file's where the output is logged."""

from tmfs.commands.context import Context
from tmfs.commands.render import changes
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.paths import printable
from tmfs.store.trees import Change
from tmfs.workspace.private_files import PrivateFiles

_WITHHELD = (
    "The contents of ignored files are not shown here, since the agent logs this. A terminal shows them."
)


class Contents:
    """The diffs of one set of changes. Every command that an agent offers gets its diffs here."""

    def __init__(self, context: Context, found: list[Change], checkpoints: list[Checkpoint]) -> None:
        """`checkpoints` are those that the changes lead from or to, besides the live files."""
        self._engine = context.workspace.engine
        self._private: set[bytes] = set()
        if context.logged:
            files = [change for change in found if change.is_of_file]
            known = [*checkpoints, *filter(None, [context.ledger.checkpoints.latest()])]
            live = context.workspace.capture().tree
            private = PrivateFiles(context.project).among((change.path for change in files), known, live)
            # The same bytes under another name, as after `mv .env env.old`, are no less secret.
            ids = {id for change in files if change.path in private for id in _ids(change)}
            self._private = {change.path for change in files if not ids.isdisjoint(_ids(change))}

    def diff(self, change: Change) -> str:
        if change.path not in self._private:
            return changes.text_diff(self._engine, change)
        name = printable(change.path)
        return f"diff --git a/{name} b/{name}\n{_WITHHELD}\n"


def _ids(change: Change) -> list[bytes]:
    return [entry.id for entry in (change.before, change.after) if entry and entry.has_content]
