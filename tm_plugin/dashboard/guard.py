"""Keeping out other users of the machine, and other web pages."""

import hmac
import time

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tm_plugin.dashboard.responses import refusal
from tmfs.cli import ui
from tmfs.daemon.web import Web
from tmfs.errors import TmfsError

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    # Trusted types with no policy: the browser itself refuses to turn any string into markup.
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "object-src 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
}
_CROSS_ORIGIN = {
    "Access-Control-Allow-Methods": "GET, POST, OPTIONS",
    "Access-Control-Allow-Headers": "authorization, content-type, idempotency-key",
    "Vary": "Origin",
}


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


class Guard:
    """Middleware that checks the host, the origin and the token, and adds the security headers."""

    def __init__(self, app: ASGIApp, web: Web) -> None:
        self._app = app
        self._web = web

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        origin = request.headers.get("origin")
        listed = origin is not None and origin in self._web.settings.web_allowed_origins
        headers = _HEADERS | (_CROSS_ORIGIN | {"Access-Control-Allow-Origin": str(origin)} if listed else {})

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(headers)
            await send(message)

        try:
            _check_source(request, listed)
            answer: ASGIApp = Response(status_code=204) if request.method == "OPTIONS" else self._app
            if request.method != "OPTIONS" and scope["path"].startswith("/api/"):
                self._check_token(request)
        except TmfsError as error:
            answer = refusal(error)
        return await answer(scope, receive, send_with_headers)

    def _check_token(self, request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        given = given if scheme.lower() == "bearer" else request.query_params.get("token", "")
        if not _same(given, self._web.token):
            raise TmfsError(
                "UNAUTHORIZED",
                "The token is missing or wrong.",
                "`tmfs ui --no-open` prints the address with it. Send it as `Authorization: Bearer TOKEN`.",
            )


def _check_source(request: Request, listed: bool) -> None:
    host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
    # Any port is accepted, because a forwarded one (ssh -L) differs from the one that is bound.
    name, colon, port = host.rpartition(":")
    if (name if colon and port.isdecimal() else host) not in _LOOPBACK:
        raise TmfsError(
            "FORBIDDEN", f"The dashboard does not answer to {host!r}.", "Use 127.0.0.1 or localhost."
        )
    # A link from elsewhere may open the page, which holds no data, but not the API.
    cross_site = request.headers.get("sec-fetch-site") == "cross-site" and request.scope["path"].startswith(
        "/api/"
    )
    if not listed and (cross_site or origin not in (None, f"http://{host}")):
        raise TmfsError(
            "FORBIDDEN",
            "Pages of other origins may not call this API.",
            "To allow one, add it to the setting webAllowedOrigins.",
        )


class Tickets:
    """Checks the tickets that `tmfs ui` gives a browser. Each works once, and only while it is fresh."""

    def __init__(self) -> None:
        self._last_issued = 0

    def redeem(self, given: str, token: str) -> bool:
        digits = given.partition(".")[0]
        issued = int(digits) if digits.isdecimal() and len(digits) < 30 else 0
        oldest = max(self._last_issued, time.time_ns() - ui.TICKET_SECONDS * 10**9)
        if issued <= oldest or not _same(given, ui.ticket(token, issued)):
            return False
        self._last_issued = issued
        return True
