"""Showing a set of changes: as JSON, as a list, and as text diffs."""

import os
from typing import NamedTuple

import pygit2

from tmfs.commands.render.text import BOLD, CYAN, DIM, GREEN, RED, STATUS_STYLES, Reply, Styled
from tmfs.paths import printable
from tmfs.protocol.replies.common import ChangeFacts
from tmfs.restore.versions.sources import Stored
from tmfs.restore.versions.versions import File, is_directory
from tmfs.store.engine import Engine
from tmfs.store.entry import Kind
from tmfs.store.trees import Change

_LARGEST_DIFFED_FILE = 4 << 20
_LINE_STYLES = {"+": GREEN, "-": RED, "@": CYAN}


def worth_showing(changes: list[Change]) -> list[Change]:
    """Leave out the directories that come or go only because their contents do."""
    parents = {change.path.rpartition(b"/")[0] for change in changes}
    return [c for c in changes if c.is_of_file or c.status == "modified" or c.path not in parents]


def display_path(change: Change) -> bytes:
    return change.path if change.is_of_file else change.path + b"/"


def to_json(change: Change) -> ChangeFacts:
    entry = change.after or change.before
    assert entry is not None
    return {"path": os.fsdecode(change.path), "status": change.status, "type": entry.kind.name.lower()}


def list_changes(reply: Reply[object], changes: list[Change], most: int | None = None) -> None:
    reply.table([(Styled(STATUS_STYLES[c.status], c.status), display_path(c)) for c in changes[:most]], "  ")
    if most is not None and len(changes) > most:
        reply.line(Styled(DIM, f"  and {len(changes) - most:,} more"))


class Sides(NamedTuple):
    """The two versions of a path that a diff compares."""

    path: bytes
    old: File | None
    new: File | None

    @classmethod
    def of(cls, engine: Engine, change: Change) -> "Sides":
        old, new = (
            File(entry.kind, entry.mode, Stored(engine, entry.id)) if entry and entry.has_content else None
            for entry in change[1:]
        )
        return cls(change.path, old, new)

    @property
    def files(self) -> tuple[File | None, File | None]:
        """A directory has no lines, so it counts as nothing."""
        return None if is_directory(self.old) else self.old, None if is_directory(self.new) else self.new

    @property
    def is_too_large(self) -> bool:
        return any(file and file.content.size > _LARGEST_DIFFED_FILE for file in self.files)


def _git_mode(file: File) -> str:
    return "120000" if file.kind is Kind.LINK else f"{0o100000 | file.mode:o}"


def text_diff(sides: Sides) -> str:
    """A unified diff. Bytes that are not UTF-8 are held as surrogates."""
    (old, new), name = sides.files, printable(sides.path)
    head = [f"diff --git a/{name} b/{name}"]
    if old and new and _git_mode(old) != _git_mode(new):
        head += [f"old mode {_git_mode(old)}", f"new mode {_git_mode(new)}"]
    elif only := (None if old and new else old or new):
        head.append(f"{'new' if new else 'deleted'} file mode {_git_mode(only)}")
    if sides.is_too_large:
        return "\n".join([*head, "Large files differ", ""])
    patch = pygit2.Patch.create_from(old.content.whole() if old else b"", new.content.whole() if new else b"")
    _, at, hunks = patch.data.partition(b"\n@@")
    if not at:
        return "\n".join([*head, *(["Binary files differ"] if patch.delta.is_binary else []), ""])
    head += [f"--- a/{name}" if old else "--- /dev/null", f"+++ b/{name}" if new else "+++ /dev/null"]
    return "\n".join(head) + os.fsdecode(at + hunks)


def show_diff(reply: Reply[object], diff: str, most_lines: int | None = None) -> None:
    lines, in_hunks = diff.split("\n")[:-1], False
    for line in lines[:most_lines]:
        in_hunks = in_hunks or line.startswith("@@")
        reply.verbatim(_LINE_STYLES.get(line[:1], "") if in_hunks else BOLD, line)
    if most_lines is not None and len(lines) > most_lines:
        reply.line(Styled(DIM, f"… {len(lines) - most_lines:,} more lines"))
