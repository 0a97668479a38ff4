"""Showing files' contents, except an ignored file's where the output is logged."""

from tmfs.commands.context import Context
from tmfs.commands.render.changes import Sides, text_diff
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.paths import printable
from tmfs.store.engine import Engine
from tmfs.workspace.private_files import PrivateFiles

WITHHELD = (
    "The contents of ignored files are not shown here, since the agent logs this. A terminal shows them."
)


class Contents:
    """The diffs of one set of changes. Every command that an agent offers gets its diffs here."""

    def __init__(self, context: Context, found: list[Sides], checkpoints: list[Checkpoint]) -> None:
        """`checkpoints` are those that the changes lead from or to, besides the live files."""
        self._private: set[bytes] = set()
        if context.logged:
            paths = [sides.path for sides in found]
            private = PrivateFiles(context.project).among_live(paths, checkpoints, context.workspace)
            # The same bytes under another name, as after `cp .env env.old`, are no less secret.
            ids = {sides.path: _ids(context.workspace.engine, sides) for sides in found}
            secret = {id for path in private for id in ids[path]}
            self._private = {path for path in ids if not secret.isdisjoint(ids[path])}

    def withholds(self, path: bytes) -> bool:
        return path in self._private

    def diff(self, sides: Sides) -> str:
        if sides.path not in self._private:
            return text_diff(sides)
        name = printable(sides.path)
        return f"diff --git a/{name} b/{name}\n{WITHHELD}\n"


def _ids(engine: Engine, sides: Sides) -> list[bytes]:
    """A diff shows no line of a large file, so that needs no hashing."""
    contents = [] if sides.is_too_large else [file.content for file in sides.files if file]
    return [content.stored_id or engine.hash(content.size, content.chunks()) for content in contents]
