"""How synchronous views get slow work off the serving loop."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Result = TypeVar("Result")


class Deferred(Exception):
    """Run `job` in a thread, then make the same request again.

    A view raises this before it changes anything, and the second attempt sees fresh paths.
    """

    def __init__(self, job: Callable[[], object]) -> None:
        self.job = job


class Slow(Generic[Result]):
    """Work that is done once in a thread, however many requests wait for it."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._results: list[Result] = []

    def result(self) -> Result:
        if not self._results:
            raise Deferred(self.run)
        return self._results[0]

    def run(self) -> None:
        with self._lock:
            if not self._results:
                self._results.append(self._work())
