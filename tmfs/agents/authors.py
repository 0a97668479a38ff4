"""Saying who made a write, for people and for JSON."""

import functools
import os
import re
from typing import Any

from tmfs.ledger.writes import Author, Evidence, WriteRow
from tmfs.workspace.workspace import Workspace

_LONGEST_COMMAND = 60


def shorten(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


def short_session(id: str) -> str:
    """Enough of a session's id for --session, where the id is a UUID."""
    return re.sub(r"(?<=[0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z", "", id)


def _without_directory(command: str) -> str:
    return re.sub(r"\A/\S*/", "", command)


class Authors:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._facts = functools.cache(self._look_up)

    def to_json(self, row: WriteRow) -> dict[str, Any]:
        other = row.other and os.fsdecode(row.other)
        facts = self._facts(row.author)
        return {"op": row.op, "path": os.fsdecode(row.path), "other": other, "time": row.time, **facts}

    def describe(self, row: WriteRow) -> str:
        facts = self._facts(row.author)
        process = (
            facts["command"]
            and f"{shorten(_without_directory(facts['command']), _LONGEST_COMMAND)} (pid {facts['pid']})"
        )
        if row.restore is not None:
            return str(facts["command"])
        if row.turn is not None:
            call = f", {facts['tool']} {facts['call']}" if facts["call"] and facts["tool"] != "run" else ""
            return f"{short_session(facts['session'])} turn {facts['turn']}{call}" + (
                f": {process}" if process else ""
            )
        if row.evidence == Evidence.OUTLIVED:
            return f"{process}, left running by an earlier tool call"
        return str(process or "someone tmfs could not see")

    def _look_up(self, author: Author) -> dict[str, Any]:
        workspace = self._workspace
        pid, command = workspace.writes.process(author.writer)
        if author.restore is not None:
            command = "tmfs " + workspace.database.value(
                "SELECT command FROM restores WHERE id = ?", author.restore
            )
        turn = workspace.turns.turn(author.turn)
        call = workspace.turns.call(author.call) if turn else None
        return {
            "pid": pid,
            "command": command,
            "session": turn and turn.session,
            "turn": turn and turn.number,
            "call": call and call.name,
            "tool": call and call.tool,
            "evidence": str(author.evidence),
        }
