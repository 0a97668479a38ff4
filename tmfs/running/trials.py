"""`exec` and `bisect`: the orchestrator gets a throwaway fork ready, and the caller runs the command in it."""

import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tmfs import client
from tmfs.errors import TmfsError
from tmfs.protocol.replies.trials import BisectReply, ExecReply, Place
from tmfs.protocol.verdicts import Verdict
from tmfs.running.environment import NOT_FOUND, NOT_RUNNABLE, Invocation, Relocation, check_command, status_of
from tmfs.state import Location
from tmfs.system.stamps import THROWAWAY_VARIABLE

_SKIP = 125
_COULD_NOT_START = (NOT_FOUND, NOT_RUNNABLE)

# It returns the exit status, which is negative for a signal.
Runner = Callable[[Invocation, Place], int]


def run_plainly(invocation: Invocation, place: Place) -> int:
    try:
        return subprocess.run(invocation.words, cwd=invocation.cwd, env=invocation.variables).returncode
    except OSError as error:
        return status_of(error)


class Trials:
    """Runs commands in throwaway forks of the workspace at `location`, from their copy of `directory`."""

    def __init__(self, location: Location, directory: str, run: Runner = run_plainly, *, color: bool = False):
        self._location = location
        self._directory = directory
        self._run = run
        self._color = color

    def execute(self, checkpoint: str, words: list[str]) -> ExecReply:
        check_command(words, "tmfs exec c4 -- pytest")
        with self._trial("exec-begin", checkpoint=checkpoint) as (_, begun):
            place: Place = begun["place"]
            if (status := self._run_in(begun, words)) is None:
                cause = f"{self._directory} is not in {place['moment']}."
                raise TmfsError("PATH_NOT_FOUND", cause, "Run it from a directory that was there then.")
        return ExecReply(checkpoint=place["checkpoint"], status=status)

    def bisect(self, words: list[str], good: str | None) -> tuple[BisectReply, str]:
        """Return the result, and the same in words."""
        check_command(words, "tmfs bisect -- pytest")
        with self._trial("bisect-begin", **({} if good is None else {"good": good})) as (connection, step):
            now = status = self._run_in(step, words)
            while True:
                reply = self._ask(
                    connection, "bisect-next", token=step["token"], verdict=_verdict(status, now)
                )
                if (step := reply["data"])["result"]:
                    return step["result"], reply["text"]
                status = self._run_in(step, words)

    def _run_in(self, step: dict[str, Any], words: list[str]) -> int | None:
        """None if the moment lacks the directory to run in."""
        place: Place = step["place"]
        if place["cwd"] is None:
            return None
        invocation = Relocation(place["knownAs"], place["path"]).invocation(
            words, place["cwd"], step["keyVariables"]
        )
        invocation.variables[THROWAWAY_VARIABLE] = place["path"]
        return self._run(invocation, place)

    @contextmanager
    def _trial(self, name: str, **arguments: object) -> Iterator[tuple[client.Connection, dict[str, Any]]]:
        """The open connection keeps the orchestrator running, even for a workspace that is not mounted."""
        with client.Connection(self._location) as connection:
            begun = self._ask(connection, name, **arguments)["data"]
            try:
                yield connection, begun
            finally:
                # The first may be waiting for a reply, or lead to an orchestrator that has died.
                with client.Connection(self._location) as fresh:
                    self._ask(fresh, "trial-end", token=begun["token"])

    def _ask(self, connection: client.Connection, name: str, **arguments: object) -> Any:
        return connection.call(
            "command", name=name, arguments=arguments, cwd=self._directory, color=self._color
        )


def _verdict(status: int | None, now: int | None) -> Verdict:
    """A command that did not exist yet says nothing, unless it is its absence that is being traced."""
    if status is None or status == _SKIP or (status in _COULD_NOT_START and now not in _COULD_NOT_START):
        return Verdict.SKIP
    return Verdict.BAD if status else Verdict.GOOD
