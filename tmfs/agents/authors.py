"""Saying who made a write, for people and for JSON."""

import functools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from tmfs.ledger.ledger import Ledger
from tmfs.ledger.turns import RUN, program_of, programs_only
from tmfs.ledger.writes import Author, Evidence, WriteRow
from tmfs.protocol.replies.common import AuthorFacts
from tmfs.protocol.replies.history import WriteFacts

_LONGEST_COMMAND = 60


@contextmanager
def naming_programs_only() -> Iterator[None]:
    """In this thread, leave out the arguments of commands that were no agent's, those of `tmfs run` too.

    This is for text that may leave the machine. The user's `sed -i s/old/NEW-KEY/ .env` would tell what is in the file.
    """
    token = programs_only.set(True)
    try:
        yield
    finally:
        programs_only.reset(token)


def shorten(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 1] + "…"


def short_session(id: str) -> str:
    """Enough of a session's id for --session, where the id is a UUID."""
    return re.sub(r"(?<=[0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z", "", id)


def _without_directory(command: str) -> str:
    return re.sub(r"\A/\S*/", "", command)


class Authors:
    """Describes the authors of writes, looking each one up only once."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.facts = functools.cache(self._look_up)
        self.turn = functools.cache(ledger.turns.turn)

    def to_json(self, row: WriteRow) -> WriteFacts:
        other = os.fsdecode(row.other) if row.other else None
        facts, turn, path = self.facts(row.author), self.turn(row.turn), os.fsdecode(row.path)
        prompt = turn and turn.prompt
        return {"op": row.op, "path": path, "other": other, "time": row.time, "prompt": prompt, **facts}

    def describe(self, row: WriteRow) -> str:
        facts = self.facts(row.author)
        process = (
            facts["command"]
            and f"{shorten(_without_directory(facts['command']), _LONGEST_COMMAND)} (pid {facts['pid']})"
        )
        if row.restore is not None:
            adopted = (
                f", from {short_session(facts['session'])} turn {facts['turn']}" if facts["session"] else ""
            )
            return f"{facts['command']}{adopted}"
        if row.turn is not None:
            call = f", {facts['tool']} {facts['call']}" if facts["call"] and facts["tool"] != RUN else ""
            return f"{short_session(facts['session'] or '')} turn {facts['turn']}{call}" + (
                f": {process}" if process else ""
            )
        if row.evidence == Evidence.OUTLIVED:
            return f"{process}, left running by an earlier tool call"
        return str(process or "someone tmfs could not see")

    def _look_up(self, author: Author) -> AuthorFacts:
        pid, command = self._ledger.writes.process(author.writer)
        if command and self._ledger.turns.hides_arguments(author.turn):
            command = program_of(command)
        if restore := self._ledger.restores.find(author.restore):
            command = f"tmfs {restore.command}"
        turn = self.turn(author.turn)
        call = self._ledger.turns.call(author.call) if turn else None
        return {
            "pid": pid,
            "command": command,
            "session": turn and turn.session,
            "turn": turn and turn.number,
            "call": call and call.name,
            "tool": call and call.tool,
            "evidence": str(author.evidence),
        }
