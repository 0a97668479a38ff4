"""`tmfs run`: any command as one turn."""

import os
import shlex
import sys

from tmfs import client
from tmfs.cli.child import Child
from tmfs.cli.terminal import Answer, Terminal
from tmfs.errors import TmfsError
from tmfs.system.stamps import RUN_VARIABLE

_DEFAULT_SESSION = "run"


def run(terminal: Terminal, words: list[str]) -> Answer:
    if not words:
        raise TmfsError("BAD_REQUEST", "There is no command to run.", "For example: tmfs run -- make format")
    cwd = terminal.command("attach").data["cwd"]
    _, location = terminal.locate()
    line, named = shlex.join(words), terminal.request.session
    with client.Connection(location) as connection:
        session, turn = _begin_turn(connection, named, line)
        call = {"name": f"run_{turn}", "tool": "run", "summary": _encodable(line)}
        stamp = connection.call("begin_call", turn=turn, call=call, checkpoint=False)

    outcome, problem = "failed", None
    try:
        # Standard output is to be one JSON object, so the command's own goes to standard error.
        status = Child(
            words, cwd, {RUN_VARIABLE: stamp}, sys.stderr if terminal.request.json else None
        ).wait()
        outcome = "success" if status == 0 else "aborted" if status < 0 else "failed"
        problem = f"exit status {status}" if status > 0 else None
    finally:
        os.chdir("/")
        with client.Connection(location) as connection:
            connection.call("end_call", stamp=stamp, outcome=outcome, error=problem)
            connection.call("end_turn", turn=turn, outcome=outcome, error=problem)
    return Answer({"session": session, "status": status}, status=status)


def _encodable(text: str) -> str:
    return os.fsencode(text).decode(errors="replace")


def _begin_turn(connection: client.Connection, named: str | None, line: str) -> tuple[str, int]:
    """Runs share one session, so that `undo 2` covers two. One that overlaps another gets its own."""
    session, attempt = _encodable(named or _DEFAULT_SESSION).strip(), 1
    while True:
        try:
            info = {"id": session, "agent": "run"}
            return session, connection.call("begin_turn", session=info, prompt=_encodable(line))["turn"]
        except TmfsError as error:
            if named or error.code not in ("SESSION_BUSY", "WORKSPACE_ROUTE_MISMATCH"):
                raise
            attempt += 1
            session = f"{_DEFAULT_SESSION}-{attempt}"
