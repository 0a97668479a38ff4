"""`try`: one command in several forks at once, each as a turn, and then a check of each."""

import os
import shlex
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any, Protocol

from tmfs import client
from tmfs.protocol.replies.attempts import AttemptPlace, AttemptsReply, Stage, TryBegunReply
from tmfs.running.environment import Invocation, Relocation, check_command, status_of
from tmfs.running.trials import Trials
from tmfs.state import Location

_REFRESH_SECONDS = 0.1
# A command that is asked to stop is killed after this long.
_GRACE_SECONDS = 5


class _Turn(Protocol):
    @property
    def variables(self) -> dict[str, str]: ...
    def fail(self, error: str) -> None: ...
    def abort(self) -> None: ...


# It is `tmfs.api.running_turn`, which lies above this module.
OpenTurn = Callable[[Location, str, str, str], AbstractContextManager[_Turn]]


class Attempt:
    """One attempt, as the thread that runs it and the one that watches it share it."""

    def __init__(self, place: AttemptPlace, number: int, port: int) -> None:
        self.place = place
        self.variables = {"TMFS_ATTEMPT": str(number), "PORT": str(port)}
        self.stage = Stage.RUNNING
        self.stopping = threading.Event()

    def run(self, invocation: Invocation) -> int:
        """Run a command to its end, and then kill what it left running, which could hold the port."""
        with open(self.place["log"], "ab") as log:
            try:
                process = subprocess.Popen(
                    invocation.words,
                    cwd=invocation.cwd,
                    env=invocation.variables | self.variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                log.write(os.fsencode(f"tmfs: cannot run {invocation.words[0]}: {error.strerror}\n"))
                return status_of(error)
        while process.poll() is None and not self.stopping.is_set():
            with suppress(subprocess.TimeoutExpired):
                process.wait(_REFRESH_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            os.killpg(process.pid, signal.SIGKILL)
        return process.wait()


class Try:
    """Makes the forks at once. They stay until they are dropped, whatever happens to the commands."""

    def __init__(
        self, location: Location, directory: str, words: list[str], count: int, check: str | None
    ) -> None:
        check_command(words, "tmfs try -n 3 --check 'pytest -q' -- ./agent.sh")
        self._location = location
        self._directory = directory
        self._words = words
        self._check = check
        self.begun: TryBegunReply = self._ask("try-begin", count=count)["data"]
        places = zip(self.begun["places"], _free_ports(count), strict=True)
        self.attempts = [Attempt(place, number, port) for number, (place, port) in enumerate(places, 1)]

    def run(self, open_turn: OpenTurn, refresh: Callable[[], None] = lambda: None) -> None:
        """Any exception here, such as KeyboardInterrupt, stops the attempts before it goes on."""
        from concurrent import futures  # It is slow to import, and `tmfs run` loads this module.

        with futures.ThreadPoolExecutor(len(self.attempts)) as pool:
            try:
                running = [pool.submit(self._attempt, attempt, open_turn) for attempt in self.attempts]
                while futures.wait(running, _REFRESH_SECONDS).not_done:
                    refresh()
            finally:
                for attempt in self.attempts:
                    attempt.stopping.set()
        for each in running:
            each.result()

    def result(self, *, color: bool = False) -> tuple[AttemptsReply, str]:
        reply = self._ask("attempts", color, name=self.begun["name"])
        return reply["data"], reply["text"]

    def _attempt(self, attempt: Attempt, open_turn: OpenTurn) -> None:
        try:
            status, milliseconds = self._work(attempt, open_turn)
            figures = {"milliseconds": milliseconds}
            if not attempt.stopping.is_set():
                figures["status"] = status
                if self._check is not None:
                    self._record(attempt, Stage.CHECKING, **figures)
                    figures["check"] = self._run_check(attempt, self._check)
        except BaseException:
            self._record(attempt, Stage.STOPPED)
            raise
        if attempt.stopping.is_set():
            self._record(attempt, Stage.STOPPED, milliseconds=milliseconds)
        else:
            self._record(attempt, Stage.DONE, **figures)

    def _work(self, attempt: Attempt, open_turn: OpenTurn) -> tuple[int, int]:
        """Return the command's exit status, and how many milliseconds it took."""
        place, begun = attempt.place, self.begun
        relocation = Relocation(begun["knownAs"], place["path"])
        invocation = relocation.invocation(self._words, place["cwd"], begun["keyVariables"])
        fork = Location(self._location.state, place["branch"], place["path"], None)
        with open_turn(fork, "run", place["branch"], shlex.join(self._words)) as turn:
            invocation.variables.update(turn.variables)
            began = time.monotonic()
            status = attempt.run(invocation)
            milliseconds = round((time.monotonic() - began) * 1000)
            if status < 0 or attempt.stopping.is_set():
                turn.abort()
            elif status:
                turn.fail(f"exit status {status}")
        return status, milliseconds

    def _run_check(self, attempt: Attempt, line: str) -> int:
        """It runs in a throwaway fork of the attempt, so that what it writes is never adopted."""
        trials = Trials(self._location, self._directory, lambda invocation, _: attempt.run(invocation))
        return trials.execute(attempt.place["branch"], ["sh", "-c", line])["status"]

    def _record(self, attempt: Attempt, stage: Stage, **figures: int) -> None:
        attempt.stage = stage
        self._ask("try-record", branch=attempt.place["branch"], stage=stage, **figures)

    def _ask(self, command: str, color: bool = False, /, **arguments: object) -> Any:
        with client.Connection(self._location) as connection:
            return connection.call(
                "command", name=command, arguments=arguments, cwd=self._directory, color=color
            )


def _free_ports(count: int) -> list[int]:
    """They are held together, so that no two are the same."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]
