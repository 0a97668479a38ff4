"""The throwaway forks that are in use, each of which lasts no longer than the process that asked for it."""

import os
import threading

from tmfs.errors import TmfsError
from tmfs.review.bisection import Step, Testing
from tmfs.review.throwaway import Throwaway
from tmfs.system import processes

_LIVENESS_SECONDS = 0.2
_open: dict[str, "Trial"] = {}


class Trial:
    """One `exec` or `bisect`, between its requests. Hold `lock` while using it."""

    def __init__(self, fork: Throwaway, owner: int, testing: Testing[list[Step]] | None = None) -> None:
        self.token = os.urandom(8).hex()
        self.fork = fork
        self.testing = testing
        self.steps = 0
        self.lock = threading.RLock()
        self._ended = threading.Event()
        _open[self.token] = self
        threading.Thread(target=self._end_with, args=[processes.identify(owner)], daemon=True).start()

    def end(self) -> None:
        with self.lock:
            self._ended.set()
            self.fork.close()
            _open.pop(self.token, None)

    def check_open(self) -> None:
        if self._ended.is_set():
            raise _gone()

    def _end_with(self, owner: processes.Process) -> None:
        while not self._ended.wait(_LIVENESS_SECONDS):
            if not processes.is_running(owner):
                self.end()


def get(token: str) -> Trial | None:
    return _open.get(token)


def find(token: str) -> Trial:
    if trial := get(token):
        return trial
    raise _gone()


def _gone() -> TmfsError:
    return TmfsError("BAD_REQUEST", "That throwaway fork has been removed.", "Run the command again.")
