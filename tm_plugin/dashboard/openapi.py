"""The OpenAPI description, made from the command table and the types of its replies."""

from collections import defaultdict
from typing import Any, TypedDict

import msgspec

from tm_plugin.dashboard import outcomes, routes
from tm_plugin.dashboard.responses import Refusal
from tmfs import __version__
from tmfs.commands import compatibility
from tmfs.commands.spec import Command, Parameter, Takes

Json = dict[str, Any]

_PLACE = (
    Parameter("workspace", "--workspace NAME", "a fork's name (default: main)"),
    Parameter("session", "--session S", "the session to act on (default: the one last active)"),
)
_REFERENCE = "#/components/schemas/{name}"
_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}


class Activity(TypedDict):
    """A number that changes whenever the history may have changed."""

    revision: int


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _reference(*types: type) -> Json:
    references = [{"$ref": _REFERENCE.format(name=each.__name__)} for each in types]
    return references[0] if len(types) == 1 else {"anyOf": references}


def _responses(answer: str, *types: type) -> Json:
    refusal = _content(_reference(Refusal))
    return {
        "2XX": {"description": answer, **_content(_reference(*types))},
        "4XX": {"description": "A refusal", **refusal},
        "5XX": {"description": "A failure of the disk, the agent or tmfs", **refusal},
    }


def _schema(alternatives: list[Parameter]) -> Json:
    """Switches that share a name are one field."""
    first = alternatives[0]
    if first.kind is Takes.SWITCH and isinstance(first.value, str):
        meanings = "; ".join(f"{parameter.value}: {parameter.help}" for parameter in alternatives)
        return _TEXT | {"enum": [parameter.value for parameter in alternatives], "description": meanings}
    kinds: dict[Takes, Json] = {
        Takes.SWITCH: {"type": "boolean"},
        Takes.COUNT: {"type": "integer", "minimum": first.least},
    }
    schema = _TEXTS if first.is_list else kinds.get(first.kind, _TEXT)
    return {**schema, "description": first.help}


def _operation(command: Command, method: str, route: str) -> Json:
    by_name = defaultdict(list)
    for parameter in (*command.parameters, *_PLACE):
        by_name[parameter.name].append(parameter)
    schemas = {name: _schema(alternatives) for name, alternatives in by_name.items()}
    required = [p.name for p in command.parameters if p.is_required]
    operation: Json = {
        "operationId": f"{method}-{route.replace('/', '-')}",
        "summary": command.summary,
        "description": command.details,
        "responses": _responses(f"What `tmfs --json {command.name}` prints", *command.reply_types()),
    }
    if method == "post":
        body = {"type": "object", "properties": schemas, "required": required}
        key = {"name": outcomes.HEADER, "in": "header", "schema": _TEXT}
        return operation | {
            "parameters": [key],
            "requestBody": {"required": bool(required), **_content(body)},
        }
    query = [{"name": n, "in": "query", "required": n in required, "schema": s} for n, s in schemas.items()]
    return operation | {"parameters": query}


def describe() -> Json:
    served = [("post", name, command) for name, command in routes.EXPOSED.items()]
    served += [
        ("get", name, command) for name, command in routes.EXPOSED.items() if routes.is_question(command)
    ]
    served += [
        (method.lower(), route, routes.EXPOSED[name])
        for (method, route), name in compatibility.ROUTES.items()
        if name in routes.EXPOSED
    ]
    replies = dict.fromkeys(each for command in routes.EXPOSED.values() for each in command.reply_types())
    paths: dict[str, Json] = defaultdict(dict)
    for method, route, command in served:
        paths[f"/api/{route}"][method] = _operation(command, method, route)
    paths["/api/activity"]["get"] = {
        "operationId": "get-activity",
        "summary": "Wait until the history may have changed since a revision",
        "parameters": [{"name": "revision", "in": "query", "schema": {"type": "integer"}}],
        "responses": _responses("The current `revision`", Activity),
    }
    paths["/api/outcome"]["get"] = {
        "operationId": "get-outcome",
        "summary": f"Repeat the answer to the request that was sent with this {outcomes.HEADER}",
        "parameters": [{"name": "key", "in": "query", "required": True, "schema": _TEXT}],
        "responses": _responses("That request's answer", *replies),
    }
    _, schemas = msgspec.json.schema_components([*replies, Activity, Refusal], ref_template=_REFERENCE)
    return {
        "openapi": "3.1.0",
        "info": {"title": "tmfs", "version": __version__, "summary": "Undo for coding agents"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas,
        },
    }
