"""Which paths a set of writes left changed. This is what a turn's or a call's file count means."""

from collections.abc import Callable, Iterable

from tmfs.ledger.events import REMOVALS, Op, Was
from tmfs.ledger.writes import WriteRow
from tmfs.paths import ancestors, in_git_directory, split
from tmfs.settings import PreservedPaths
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, Kind

# Gives the entry of a path in one tree, as `trees.lookup` does.
Lookup = Callable[[bytes], Entry | None]


def between(
    engine: Engine, old: bytes, new: bytes, rows: Iterable[WriteRow], preserved: PreservedPaths
) -> set[bytes]:
    """`net_changes` for writes that were made between the captures of two trees."""
    return net_changes(
        rows,
        lambda path: trees.lookup(engine, old, path),
        lambda path: trees.lookup(engine, new, path),
        preserved,
    )


def net_changes(rows: Iterable[WriteRow], old: Lookup, new: Lookup, preserved: PreservedPaths) -> set[bytes]:
    """The files that one author's `rows` added, changed or removed, ignored ones included.

    A dependency directory counts as one path, and so does a `.git` that came or went. Other directories,
    caches and files that were made and removed again do not count.
    """
    histories: dict[bytes, list[WriteRow]] = {}
    for row in rows:
        if row.op is not Op.TOUCH and (not in_git_directory(row.path) or split(row.path)[1] == b".git"):
            histories.setdefault(row.path, []).append(row)
    directories = {
        above for parent in {split(path)[0] for path in histories} for above in (parent, *ancestors(parent))
    }
    changed = set()
    for path, history in histories.items():
        if not path or _cancels_out(history):
            continue
        before, after = old(path), new(path)
        entries = [entry for entry in (before, after) if entry]
        if in_git_directory(path):
            if len(entries) == 1:
                changed.add(path)
        elif entries and not any(entry.is_left_out for entry in entries):
            if before != after and any(entry.has_content for entry in entries):
                changed.add(path)
        elif entries and not preserved.is_cache(path):
            # No checkpoint has its content, so the rows are all that there is to go by.
            ignored = any(entry.kind is Kind.IGNORED for entry in entries)
            if ignored and (root := preserved.dependency_root(path)):
                changed.add(root)
            elif path not in directories and not _is_directory(history):
                changed.add(path)
    return changed


def _cancels_out(history: list[WriteRow]) -> bool:
    return history[-1].op in REMOVALS and history[0].before.was is Was.ABSENT


def _is_directory(history: list[WriteRow]) -> bool:
    return all(row.op is Op.MKDIR or row.before.was is Was.DIRECTORY for row in history)
