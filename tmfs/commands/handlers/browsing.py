"""Looking into checkpoints: what changed and by whom, one file's diff, and the files themselves."""

import os
from collections import defaultdict

from tmfs.agents.authors import Authors
from tmfs.commands import comparison
from tmfs.commands.comparison import Side
from tmfs.commands.context import Context
from tmfs.commands.render import changes
from tmfs.commands.render.text import Reply, plural
from tmfs.errors import TmfsError
from tmfs.ledger.writes import Author
from tmfs.paths import ancestors, in_git_directory
from tmfs.protocol.replies.browsing import (
    AuthoredChange,
    BrowseReply,
    ChangeAuthor,
    ChangesReply,
    EntryFacts,
    FileDiffReply,
    SideFacts,
)
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, shallow
from tmfs.store.trees import Change

_LARGEST_SHOWN_FILE = 2 << 20


def _sides(context: Context, old: str | None, new: str | None) -> tuple[Side | None, Side]:
    """With no `old`, every file is new."""
    return (None, comparison.side(context, new)) if old is None else comparison.sides(context, old, new)


def _side_json(side: Side) -> SideFacts:
    return {"workspace": side.workspace, "checkpoint": side.checkpoint and side.checkpoint.name}


def _entry(engine: Engine, side: Side | None, path: bytes) -> Entry | None:
    return shallow(trees.lookup(engine, side.tree, path)) if side else None


def _stored_path(given: str) -> bytes:
    """The path is not resolved against the disk, where a directory of the past may be a symlink now."""
    return b"/".join(name for name in os.fsencode(given).split(b"/") if name not in (b"", b"."))


def _not_found(path: str) -> TmfsError:
    return TmfsError("PATH_NOT_FOUND", f"There is no {path!r} at that point.", "Check the name.", [path])


def list_changes(context: Context, old: str | None = None, new: str | None = None) -> Reply[ChangesReply]:
    engine, (before, after) = context.workspace.engine, _sides(context, old, new)
    found = {change.path: change for change in trees.diff(engine, before and before.tree, after.tree)}
    describe, numbers, authors = (
        Authors(context.ledger).facts,
        dict[tuple[str, Author], int](),
        list[ChangeAuthor](),
    )
    written: dict[bytes, set[int]] = defaultdict(set)
    for workspace, row in comparison.writes_between(context.ledger, before, after) if before else ():
        path = row.path
        if in_git_directory(path):
            continue
        if path not in found:
            # A checkpoint holds only the name of what is ignored, so the ledger alone knows of such a write.
            mark = _left_out_mark(engine, before, after, path)
            if mark is None:
                continue
            path = found.setdefault(mark.path, mark).path
        number = numbers.setdefault((workspace, row.author), len(numbers))
        if number == len(authors):
            authors.append(
                {**describe(row.author), "time": row.time, "foreign": row.is_foreign, "workspace": workspace}
            )
        written[path].add(number)
    shown: list[AuthoredChange] = [
        {**changes.to_json(change), "authors": sorted(written[change.path])}
        for change in changes.worth_showing([found[path] for path in sorted(found)])
    ]
    data = ChangesReply(
        old=before and _side_json(before), new=_side_json(after), authors=authors, changes=shown
    )
    return Reply(data).line(plural(len(shown), "change"))


def _left_out_mark(engine: Engine, before: Side | None, after: Side, path: bytes) -> Change | None:
    for step in reversed([path, *ancestors(path)][:-1]):
        change = Change(step, _entry(engine, before, step), _entry(engine, after, step))
        if change.is_left_out:
            return change
    return None


def file_diff(
    context: Context, path: str, old: str | None = None, new: str | None = None
) -> Reply[FileDiffReply]:
    engine, subject = context.workspace.engine, _stored_path(path)
    change = Change(subject, *(_entry(engine, side, subject) for side in _sides(context, old, new)))
    if change.before is None and change.after is None:
        raise _not_found(path)
    diff = (
        changes.text_diff(changes.Sides.of(engine, change))
        if change.is_of_file and not change.is_left_out
        else None
    )
    facts = changes.to_json(change)
    reply = Reply(FileDiffReply(path=facts["path"], status=facts["status"], type=facts["type"], diff=diff))
    changes.show_diff(reply, diff or "")
    return reply


def browse(context: Context, path: str = "", checkpoint: str | None = None) -> Reply[BrowseReply]:
    engine, subject = context.workspace.engine, _stored_path(path)
    entry = trees.lookup(engine, comparison.side(context, checkpoint).tree, subject)
    if entry is None:
        raise _not_found(path)
    reply = Reply(
        BrowseReply(path=os.fsdecode(subject), type=entry.kind.name.lower(), mode=f"{entry.mode:o}")
    )
    if entry.is_directory:
        listing = sorted(
            engine.listing(entry.id).items(), key=lambda item: (not item[1].is_directory, item[0])
        )
        reply.data["entries"] = [_entry_json(name, each) for name, each in listing]
        reply.table((each.kind.name.lower(), name) for name, each in listing)
    elif entry.has_content:
        size = engine.size(entry.id)
        content = engine.read(entry.id) if size <= _LARGEST_SHOWN_FILE else None
        binary = content is not None and b"\0" in content
        text = None if content is None or binary else content.decode(errors="replace")
        reply.data |= {"size": size, "binary": binary, "text": text}
        reply.line(subject, f": {plural(size, 'byte')}")
    return reply


def _entry_json(name: bytes, entry: Entry) -> EntryFacts:
    return {"name": os.fsdecode(name), "type": entry.kind.name.lower(), "mode": f"{entry.mode:o}"}
