"""The ASGI application, and running it on the orchestrator's port."""

import json
import logging
import os
import socket
from pathlib import Path
from typing import Any

import hypercorn.trio
import trio
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.routing import Route

from tm_plugin.dashboard import openapi, outcomes, routes
from tm_plugin.dashboard.guard import Guard, Tickets
from tm_plugin.dashboard.responses import json_response, refusal
from tmfs.commands import compatibility
from tmfs.daemon.web import Web
from tmfs.errors import TmfsError
from tmfs.state import MAIN

_PAGE = Path(__file__).with_name("page")
# The system's own table is not used, because it may give scripts a type that browsers refuse.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_LONGEST_WAIT_SECONDS = 50

log = logging.getLogger(__name__)
log.setLevel(logging.WARNING)


async def serve(web: Web, listener: socket.socket) -> None:
    config = hypercorn.Config()
    config.bind = [f"fd://{os.dup(listener.fileno())}"]
    config.errorlog = log
    config.include_server_header = False
    config.graceful_timeout = 0
    await hypercorn.trio.serve(Dashboard(web).application(), config)  # type: ignore[arg-type]


class Dashboard:
    """The routes of the page and of the HTTP API."""

    def __init__(self, web: Web) -> None:
        self._web = web
        self._tickets = Tickets()
        self._outcomes = outcomes.Outcomes()
        self._files = {file.name: file for file in _PAGE.iterdir() if file.suffix in _MEDIA_TYPES}

    def application(self) -> Starlette:
        return Starlette(
            routes=[
                Route("/api/openapi.json", lambda request: json_response(openapi.describe())),
                Route("/api/activity", self._activity),
                Route("/api/outcome", self._outcome),
                Route("/api/{route:path}", self._command, methods=["GET", "POST"]),
                Route("/open", self._open),
                Route("/{name:path}", self._file),
            ],
            middleware=[Middleware(Guard, self._web)],
            exception_handlers={TmfsError: _refuse, HTTPException: _refuse, ClientDisconnect: _refuse},
        )

    async def _file(self, request: Request) -> Response:
        if file := self._files.get(request.path_params["name"] or "index.html"):
            return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix])
        raise HTTPException(404)

    async def _open(self, request: Request) -> Response:
        """Where `tmfs ui` sends the browser. A stale ticket gets the page, but no token."""
        query = {"workspace": request.query_params.get("workspace", MAIN)}
        if self._tickets.redeem(request.query_params.get("ticket", ""), self._web.token):
            query["token"] = self._web.token
        return RedirectResponse(request.url.replace(path="/").replace_query_params(**query), 303)

    async def _activity(self, request: Request) -> Response:
        known = request.query_params.get("revision", "")
        with trio.move_on_after(_LONGEST_WAIT_SECONDS):
            if known == str(self._web.revision):
                await self._web.next_revision()
        return json_response({"revision": self._web.revision})

    async def _command(self, request: Request) -> Response:
        name, posted = request.path_params["route"], request.method == "POST"
        command = routes.find(compatibility.command_name(name, posted), posted)
        fields = await _read_body(request) if posted else routes.query_fields(command, request.query_params)
        fields = compatibility.translate_fields(name, command.name, fields)
        workspace, session = (routes.take_text(fields, field) for field in ("workspace", "session"))

        async def run() -> Response:
            data = await self._web.run(
                command, fields, workspace or MAIN, session, changes_history=not routes.is_question(command)
            )
            status = 201 if command.name == "external-record" else 200
            return json_response(compatibility.extend_reply(command.name, fields, data), status)

        if (key := request.headers.get(outcomes.HEADER)) is None:
            return await run()
        return await self._outcomes.run_once(key, (command.name, fields, workspace, session), run)

    async def _outcome(self, request: Request) -> Response:
        return await self._outcomes.ask(request.query_params.get("key", ""))


async def _read_body(request: Request) -> dict[str, Any]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > routes.LARGEST_BODY:
            raise TmfsError(
                "BODY_TOO_LARGE", f"A body has at most {routes.LARGEST_BODY:,} bytes.", "Send less at a time."
            )
    try:
        fields = json.loads(body or b"{}")
        # This raises for half a surrogate pair, which stands for neither a character nor a byte.
        os.fsencode(json.dumps(fields, ensure_ascii=False))
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise TmfsError(
            "BAD_REQUEST", "The body must be one JSON object of valid text.", routes.SEE_DESCRIPTION
        )
    return fields


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal(error if isinstance(error, TmfsError) else routes.no_route(request.url.path))
