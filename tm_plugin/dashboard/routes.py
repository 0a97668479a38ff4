"""Which commands of the table are routes, and reading their arguments from a query."""

from typing import Any

from starlette.datastructures import QueryParams

from tmfs.commands import compatibility
from tmfs.commands.spec import Command, Takes
from tmfs.commands.table import BROWSING, COMMANDS
from tmfs.errors import TmfsError

LARGEST_BODY = 1 << 20
SEE_DESCRIPTION = "/api/openapi.json describes the routes."

# These read or write files outside the workspace, and a setting can name a program to run.
_TERMINAL_ONLY = {"export", "import", "config"}
# These change neither files nor history, so GET may ask them. Every other command needs POST.
_QUESTIONS = {
    *("status", "list", "tree", "diff", "blame", "log", "turns", "show", "preview", "doctor", "storage"),
    *("agent-writes", "unattributed", "tool-mutations", "reflection", "external-list", "attempts"),
    *(command.name for command in BROWSING),
}

EXPOSED = {
    name: command
    for name, command in COMMANDS.items()
    if (command.listed or command in BROWSING)
    and not (command.local or command.creates or name in _TERMINAL_ONLY)
}


def is_question(command: Command) -> bool:
    return command.name in _QUESTIONS


def no_route(name: str) -> TmfsError:
    return TmfsError("NOT_FOUND", f"There is no route {name!r} for this method.", SEE_DESCRIPTION)


def find(name: str, posted: bool) -> Command:
    if name not in EXPOSED:
        raise no_route(name)
    if not posted and not is_question(EXPOSED[name]):
        raise TmfsError("METHOD_NOT_ALLOWED", f"{name} changes files or history.", "Use POST.")
    return EXPOSED[name]


def take_text(fields: dict[str, Any], name: str) -> str | None:
    value = fields.pop(name, None)
    if value is not None and not isinstance(value, str):
        raise TmfsError("BAD_REQUEST", f"{name!r} must be a string.", SEE_DESCRIPTION)
    return value


def query_fields(command: Command, query: QueryParams) -> dict[str, Any]:
    """Read a query as if it were a JSON body. A value that does not fit stays text, and is refused later."""
    known = {parameter.name: parameter for parameter in command.parameters}
    fields: dict[str, Any] = {}
    for name in query.keys() - {"token"}:
        parameter, text = known.get(compatibility.field_name(command.name, name)), query[name]
        kind = parameter.kind if parameter else Takes.SWITCH if name in compatibility.SWITCHES else Takes.TEXT
        if parameter and parameter.is_list:
            fields[name] = query.getlist(name)
        elif kind is Takes.COUNT and text.isdecimal() and len(text) < 20:
            fields[name] = int(text)
        else:
            fields[name] = {"true": True, "false": False}.get(text, text) if kind is Takes.SWITCH else text
    return fields
