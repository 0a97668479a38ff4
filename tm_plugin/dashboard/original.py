"""The route and field names of dsh-plugin-time-machine, so that programs written for it go on working."""

import re
from collections.abc import Callable
from typing import Any

from tmfs import __version__
from tmfs.errors import TmfsError

Json = dict[str, Any]

# By method and route.
ROUTES = {
    ("GET", "unattributed-changes"): "unattributed",
    ("GET", "external-effects"): "external-list",
    ("POST", "external-effects"): "external-record",
    ("POST", "external-effects/compensate"): "external-compensate",
    ("POST", "restore-workspace"): "restore",
}
# Beyond these, a field in camelCase stands for the same in snake_case.
_FIELDS = {
    "sessionId": "session",
    "checkpointId": "checkpoint",
    "messageId": "message",
    "restorePlanId": "plan",
    "branchName": "branch",
    "preserveVerifiedHandEdits": "preserve_hand_edits",
    "deleteNewIgnoredPaths": "delete_new_ignored",
    "requireExternalEffectsResolved": "require_effects_resolved",
}
_FIELDS_OF = {
    "diff": {"base": "old", "target": "new"},
    "prune": {"keepLatest": "keep", "repackShadowObjects": "repack_shadow"},
    "external-record": {"failureSemantics": "failure"},
    "external-compensate": {"effectId": "effect", "idempotencyKey": "key"},
    "quarantine-migrate": {"backupKey": "backup"},
}
# Booleans that are no parameter of the table.
SWITCHES = ("merge", "force", "unresolved")


def command_name(route: str, posted: bool) -> str:
    return ROUTES.get(("POST" if posted else "GET", route), route)


def field_name(command: str, name: str) -> str:
    known = _FIELDS_OF.get(command, {}).get(name) or _FIELDS.get(name)
    return known or re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name)


def translate_fields(route: str, command: str, given: Json) -> Json:
    fields = {field_name(command, name): value for name, value in given.items() if value is not None}
    for mode in ("merge", "force"):  # the later one wins
        if _take_switch(fields, mode):
            fields["mode"] = mode
    if command == "fork":
        fields.pop("description", None)  # a branch has only its name
    elif command == "external-list" and route != command:
        fields["all"] = not _take_switch(fields, "unresolved")
    elif command == "external-record" and fields.get("status") == "unresolved":
        del fields["status"]  # as every new effect is
    elif command == "external-compensate" and _take_switch(fields, "execute"):
        fields["action"] = "execute"
    elif command == "prune" and "older_than_ms" in fields:
        fields["older_than"] = f"{fields.pop('older_than_ms')}ms"
    return fields


def _take_switch(fields: Json, name: str) -> bool:
    if not isinstance(value := fields.pop(name, False), bool):
        raise TmfsError("BAD_REQUEST", f"{name!r} must be true or false.")
    return value


def _restored(fields: Json, data: Json) -> Json:
    if "rescue" not in data:
        return {}
    result = {
        "targetNode": {"id": data.get("target")},
        "rescueCheckpointId": data["rescue"],
        "resultCheckpointId": data.get("id"),
        "restoredPaths": [change["path"] for change in data.get("changes", ())],
    }
    conversation = {"sessionId": data.get("session")}
    return {"result": result, "conversation": conversation, "targetCheckpointId": data.get("target")}


def _sessions(fields: Json, data: Json) -> Json:
    names = {"sessionId": "id", "checkpointCount": "checkpoints", "currentBranch": "branch"}
    names["currentCheckpointId"] = "latest"
    return {
        "sessions": [
            session
            | {old: session[new] for old, new in names.items()}
            | {"updatedAt": session["active"] * 1000}
            for session in data["sessions"]
        ]
    }


def _dag(fields: Json, data: Json) -> Json:
    main = data["workspaces"][0]
    return {"currentBranch": main["branch"], "currentCheckpointId": main["latest"]}


def _preview(fields: Json, data: Json) -> Json:
    return {"preview": data | {"restorePlanId": data["plan"], "checkpointId": data["target"]}}


def _forked(fields: Json, data: Json) -> Json:
    reply = _restored(fields, data) or {"result": {}, "conversation": {"sessionId": data.get("session")}}
    reply["result"]["forkedNode"] = {"id": data.get("target") or data.get("base"), "branch": fields["branch"]}
    return reply


_REPLIES: dict[str, Callable[[Json, Json], Json]] = {
    "status": lambda fields, data: {"status": "online", "workDir": data["path"], "version": __version__},
    "sessions": _sessions,
    "dag": _dag,
    "diff": lambda fields, data: {"diffs": data["changes"]},
    "preview": _preview,
    "fork": _forked,
    "storage": lambda fields, data: {"status": data},
    "external-record": lambda fields, data: {
        "checkpoint": {"id": data["effect"]["checkpoint"], "externalEffects": [data["effect"]]}
    },
    **dict.fromkeys(
        ("prune", "external-compensate", "quarantine-migrate", "shadow-migrate"),
        lambda fields, data: {"result": data},
    ),
    "reflection": lambda fields, data: {"reflection": data},
    "agent-writes": lambda fields, data: {"enabled": True},
    "tool-mutations": lambda fields, data: {"enabled": True},
    "undo": lambda fields, data: _restored(fields, data) | {"count": fields.get("count", 1)},
    **dict.fromkeys(("rewind", "restore", "restore-files"), _restored),
}


def extend_reply(command: str, fields: Json, data: Json) -> Json:
    return {"success": True} | data | (_REPLIES[command](fields, data) if command in _REPLIES else {})
