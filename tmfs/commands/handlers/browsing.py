"""Looking into checkpoints: what changed and by whom, one file's diff, and the files themselves."""

import os
from collections import defaultdict
from typing import Any, NamedTuple

from tmfs.agents.authors import Authors
from tmfs.commands.context import Context
from tmfs.commands.render import changes
from tmfs.commands.render.text import Reply, plural
from tmfs.errors import TmfsError
from tmfs.ledger.writes import Author, WriteRow
from tmfs.paths import ancestors, in_git_directory
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, shallow
from tmfs.store.trees import Change
from tmfs.workspace.workspace import Workspace

_LARGEST_SHOWN_FILE = 2 << 20


class _Side(NamedTuple):
    tree: bytes | None
    workspace: str
    # The last write that it includes.
    position: int


def _side(workspace: Workspace, name: str | None) -> _Side:
    if name is None:
        live = workspace.capture()
        return _Side(live.tree, workspace.name, live.position)
    checkpoint = workspace.ledger.checkpoints.resolve(name)
    return _Side(checkpoint.tree, checkpoint.workspace, checkpoint.captured)


def _sides(workspace: Workspace, old: str | None, new: str | None) -> tuple[_Side, _Side]:
    after = _side(workspace, new)
    return after._replace(tree=None) if old is None else _side(workspace, old), after


def _entry(engine: Engine, side: _Side, path: bytes) -> Entry | None:
    return shallow(trees.lookup(engine, side.tree, path)) if side.tree else None


def _stored_path(given: str) -> bytes:
    """Not resolved against the disk, where a directory of the past may be a symlink now."""
    return b"/".join(name for name in os.fsencode(given).split(b"/") if name not in (b"", b"."))


def _not_found(path: str) -> TmfsError:
    return TmfsError("PATH_NOT_FOUND", f"There is no {path!r} at that point.", "Check the name.", [path])


def _writes_between(workspace: Workspace, before: _Side, after: _Side) -> list[WriteRow]:
    """Between two workspaces, these are the writes of the later side's."""
    first, last = sorted((before, after), key=lambda side: side.position)
    rows = workspace.ledger.of(last.workspace).writes.between(first.position, last.position)
    return [row for row in rows if not in_git_directory(row.path)]


def list_changes(context: Context, old: str | None = None, new: str | None = None) -> Reply:
    workspace, engine = context.workspace, context.workspace.engine
    before, after = _sides(workspace, old, new)
    found = {change.path: change for change in trees.diff(engine, before.tree, after.tree)}
    authors, numbers = Authors(workspace.ledger), dict[Author, int]()
    reply = Reply(authors=[], changes=[])
    written: dict[bytes, set[int]] = defaultdict(set)
    for row in _writes_between(workspace, before, after):
        path = row.path
        if path not in found:
            # A checkpoint holds only the name of what is ignored, so the ledger alone knows of such a write.
            mark = _left_out_mark(engine, before, after, path)
            if mark is None:
                continue
            path = found.setdefault(mark.path, mark).path
        if (author := row.author) not in numbers:
            numbers[author] = len(numbers)
            facts = {k: v for k, v in authors.to_json(row).items() if k not in ("op", "path", "other")}
            reply.data["authors"].append(facts | {"foreign": row.is_foreign})
        written[path].add(numbers[author])
    for change in changes.worth_showing([found[path] for path in sorted(found)]):
        reply.data["changes"].append(changes.to_json(change) | {"authors": sorted(written[change.path])})
    return reply.line(plural(len(reply.data["changes"]), "change"))


def _left_out_mark(engine: Engine, before: _Side, after: _Side, path: bytes) -> Change | None:
    for step in reversed([path, *ancestors(path)][:-1]):
        change = Change(step, _entry(engine, before, step), _entry(engine, after, step))
        if change.is_left_out:
            return change
    return None


def file_diff(context: Context, path: str, old: str | None = None, new: str | None = None) -> Reply:
    engine, subject = context.workspace.engine, _stored_path(path)
    change = Change(subject, *(_entry(engine, side, subject) for side in _sides(context.workspace, old, new)))
    if change.before is None and change.after is None:
        raise _not_found(path)
    diff = changes.text_diff(engine, change) if change.is_of_file and not change.is_left_out else None
    reply = Reply(**changes.to_json(change), diff=diff)
    changes.show_diff(reply, diff or "")
    return reply


def browse(context: Context, path: str = "", checkpoint: str | None = None) -> Reply:
    engine, subject = context.workspace.engine, _stored_path(path)
    tree = _side(context.workspace, checkpoint).tree
    entry = trees.lookup(engine, tree, subject) if tree else None
    if entry is None:
        raise _not_found(path)
    reply = Reply(path=os.fsdecode(subject), **_entry_json(entry))
    if entry.is_directory:
        listing = sorted(
            engine.listing(entry.id).items(), key=lambda item: (not item[1].is_directory, item[0])
        )
        reply.data["entries"] = [{"name": os.fsdecode(name), **_entry_json(each)} for name, each in listing]
        reply.table((each.kind.name.lower(), name) for name, each in listing)
    elif entry.has_content:
        size = engine.size(entry.id)
        content = engine.read(entry.id) if size <= _LARGEST_SHOWN_FILE else None
        binary = content is not None and b"\0" in content
        text = None if content is None or binary else content.decode(errors="replace")
        reply.data |= {"size": size, "binary": binary, "text": text}
        reply.line(subject, f": {plural(size, 'byte')}")
    return reply


def _entry_json(entry: Entry) -> dict[str, Any]:
    return {"type": entry.kind.name.lower(), "mode": f"{entry.mode:o}"}
