"""Remembering the answers to requests that change something, for a client that never received one."""

from collections.abc import Awaitable, Callable

import trio
from starlette.responses import Response

from tm_plugin.dashboard.responses import refusal
from tmfs.errors import TmfsError

HEADER = "Idempotency-Key"
_MOST_KEPT = 200
_LONGEST_KEY = 200


class _Outcome:
    def __init__(self, request: object) -> None:
        self.request = request
        self.known = trio.Event()
        self.response = refusal(
            TmfsError(
                "REQUEST_NOT_FOUND",
                "tmfs has no answer for that key: the request never arrived, or tmfs has restarted since.",
                "Look at the history before you send it again, under a new key.",
            )
        )

    async def answer(self) -> Response:
        await self.known.wait()
        # A copy, because sending a response adds headers to it.
        return Response(self.response.body, self.response.status_code, media_type=self.response.media_type)


class Outcomes:
    """The latest answers, by the key that the client chose. A key runs at most one request."""

    def __init__(self) -> None:
        self._by_key: dict[str, _Outcome] = {}

    async def run_once(self, key: str, request: object, run: Callable[[], Awaitable[Response]]) -> Response:
        """Run a request, or repeat the answer that its key got before."""
        if earlier := self._by_key.get(key):
            if earlier.request not in (None, request):
                raise TmfsError(
                    "BAD_REQUEST", f"That {HEADER} was used for another request.", "Use a new one."
                )
            return await earlier.answer()
        outcome = self._add(key, request)
        # The client may hang up, and the answer is needed most when it does.
        with trio.CancelScope(shield=True):
            try:
                outcome.response = await run()
            except TmfsError as error:
                outcome.response = refusal(error)
            finally:
                outcome.known.set()
        return await outcome.answer()

    async def ask(self, key: str) -> Response:
        """Wait for a key's answer. An unknown key is closed, so that its request cannot still arrive and act."""
        if key not in self._by_key:
            self._add(key, None).known.set()
        return await self._by_key[key].answer()

    def _add(self, key: str, request: object) -> _Outcome:
        if not 0 < len(key) <= _LONGEST_KEY:
            raise TmfsError(
                "BAD_REQUEST", f"A key has 1 to {_LONGEST_KEY} characters.", "A random UUID will do."
            )
        finished = [old for old, outcome in self._by_key.items() if outcome.known.is_set()]
        for old in finished[:-_MOST_KEPT]:
            del self._by_key[old]
        self._by_key[key] = _Outcome(request)
        return self._by_key[key]
