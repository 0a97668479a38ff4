"""The list that `recover --list` prints."""

import itertools
import os
import shlex

from tmfs.agents.authors import Authors
from tmfs.commands.context import Context
from tmfs.commands.render.text import CYAN, DIM, YELLOW, Reply, Styled, clock, plural, size
from tmfs.ledger.ledger import Ledger
from tmfs.protocol.replies.restoring import VersionFacts, VersionsReply
from tmfs.restore.planning.recover import OldVersion, Versions
from tmfs.restore.versions.versions import File, is_directory

_MOST_VERSIONS = 1000
_MOST_LISTED = 50


def _facts(ledger: Ledger, authors: Authors, version: OldVersion) -> VersionFacts:
    row, lost = version.ended_by, version.lost
    files = [file for file in version.files.values() if isinstance(file, File) and not is_directory(file)]
    checkpoint = ledger.checkpoints.last_before(row.id)
    is_in_it = checkpoint and ledger.writes.next_on_path(row.path, checkpoint.captured) == row
    return {
        "id": version.name,
        "time": row.time,
        "checkpoint": checkpoint.name if checkpoint and is_in_it else None,
        "size": sum(file.content.size for file in files),
        "files": len(files),
        "kept": lost is None,
        "reason": lost and lost.reason,
        "endedBy": authors.describe(row),
    }


def listed(context: Context, path: bytes, versions: Versions) -> Reply[VersionsReply]:
    authors, found = (
        Authors(context.ledger),
        list(itertools.islice(versions.newest_first(), _MOST_VERSIONS + 1)),
    )
    facts = [_facts(context.ledger, authors, version) for version in found[:_MOST_VERSIONS]]
    reply = Reply(VersionsReply(path=os.fsdecode(path), versions=facts, more=len(found) > _MOST_VERSIONS))
    if not facts:
        return reply.line("tmfs has no earlier version of ", path or b".", ".")
    reply.line(f"{plural(len(facts), 'earlier version')} of ", path or b".", ", newest first:")
    reply.table(
        (
            Styled(CYAN, each["id"]),
            Styled(DIM, each["checkpoint"] or ""),
            plural(each["files"], "file") if each["files"] > 1 else "",
            size(each["size"]) if each["kept"] else Styled(YELLOW, f"not kept: {each['reason']}"),
            Styled(DIM, f"until {clock(each['time'])}, {each['endedBy']}"),
        )
        for each in facts[:_MOST_LISTED]
    )
    if len(facts) > _MOST_LISTED:
        reply.line(Styled(DIM, f"and {len(facts) - _MOST_LISTED:,} more; --json lists them"))
    how = context.spell(f"recover {shlex.quote(context.typed_path(path))} --at ID")
    return reply.line(Styled(DIM, f"`{how}` brings one back. A checkpoint's id works too."))
