"""Showing an agent's own changes: a diff whose hunks have ids."""

import os
import re
from typing import NamedTuple

from tmfs.commands.context import Context
from tmfs.commands.render.changes import Sides, show_diff
from tmfs.commands.render.contents import Contents
from tmfs.commands.render.text import Reply
from tmfs.paths import printable, within
from tmfs.protocol.replies.common import ChangeFacts
from tmfs.protocol.replies.review import HunkFacts
from tmfs.restore.planning.changes import Status
from tmfs.review.hunks import Hunk, hunks_of, line_counts
from tmfs.review.own_changes import OwnChange, OwnWork

_HUNK_START = re.compile(r"^(?=@@ )", re.MULTILINE)


class FileDiff(NamedTuple):
    """One change as text: the diff's `head`, and the text of each hunk. A withheld file has no hunks."""

    change: OwnChange
    head: str
    hunks: dict[Hunk, str]

    def facts(self) -> ChangeFacts:
        path, old_path, old, new, _ = self.change
        file, (added, removed) = new or old, line_counts(old, new)
        assert file is not None
        status = Status.MODIFIED if old and new else Status.ADDED if new else Status.DELETED
        facts = ChangeFacts(
            path=os.fsdecode(path), status=status, type=file.kind.name.lower(), added=added, removed=removed
        )
        if path != old_path:
            facts.update({"status": Status.RENAMED, "renamedFrom": os.fsdecode(old_path)})
        return facts

    def hunk_facts(self) -> list[HunkFacts]:
        path = os.fsdecode(self.change.path)
        return [HunkFacts(id=hunk.id, path=path, patch=self.head + text) for hunk, text in self.hunks.items()]

    def show(self, reply: Reply[object]) -> None:
        """Each hunk's id is at the end of its first line, where `git apply` and `patch` pass over it."""
        lines = self.head.split("\n")[:-1]
        if (change := self.change).path != change.old_path:
            old, new = printable(change.old_path), printable(change.path)
            rest = [f"--- a/{old}" if line.startswith("--- ") else line for line in lines[1:]]
            lines = [f"diff --git a/{old} b/{new}", f"rename from {old}", f"rename to {new}", *rest]
        for hunk, text in self.hunks.items():
            first, *rest = text.split("\n")[:-1] or [""]
            lines += [f"{first} [hunk {hunk.id}]".lstrip(), *rest]
        show_diff(reply, "\n".join([*lines, ""]))


def is_named(change: OwnChange, paths: tuple[bytes, ...]) -> bool:
    return not paths or any(within(name, path) for name in change[:2] for path in paths)


def file_diffs(context: Context, work: OwnWork, changes: list[OwnChange]) -> list[FileDiff]:
    """Give it all of the work's changes, since a file that is withheld may have been copied to another."""
    known = [change for change in changes if change.problem is None]
    ignored = work.changes(ignored=True) if context.logged else []
    named = [Sides(name, c.old, c.new) for c in (*known, *ignored) for name in {c.path, c.old_path}]
    contents, diffs = Contents(context, named, [work.base, *filter(None, [work.end])]), []
    for change in known:
        head, *texts = _HUNK_START.split(contents.diff(Sides(change.path, change.old, change.new)))
        hunks = [] if contents.withholds(change.path) else hunks_of(change)
        texts = texts if len(texts) == len(hunks) else ["".join(texts)] * len(hunks)
        diffs.append(FileDiff(change, head, dict(zip(hunks, texts, strict=True))))
    return diffs
