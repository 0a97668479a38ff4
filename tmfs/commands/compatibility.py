"""All that exists only so that programs written for dsh-plugin-time-machine go on working.

The first half has the handlers of its commands, which table/compatibility.py lists. The second half translates
its HTTP routes and field names.
"""

import os
import re
from collections.abc import Callable
from typing import Any

import msgspec

from tmfs import __version__
from tmfs.commands.context import Context
from tmfs.commands.handlers.conversations import turn_json, turn_with_message
from tmfs.commands.render.text import Reply, plural, size
from tmfs.effects import adapters
from tmfs.errors import TmfsError
from tmfs.ledger.database import FORMAT_VERSION
from tmfs.protocol.replies.compatibility import (
    CapabilitiesReply,
    MessageReply,
    MigratedReply,
    RouteFacts,
    RouteReply,
)
from tmfs.store import keyring
from tmfs.upkeep import retention
from tmfs.workspace.workspace import Workspace

_ALWAYS = (
    *("mergeRestore", "fallbackTextDiff", "selectiveRestore", "incrementalCapture", "quarantineMigration"),
    *("agentWriteLedger", "toolMutationLedger", "unattributedMutationInventory", "externalEffectLedger"),
    "workspaceRouteInspection",
)


def _isolation(workspace: Workspace) -> str:
    return "shared-lock" if workspace.ledger.record.read().parent is None else "isolated-worktree"


def capabilities(context: Context) -> Reply[CapabilitiesReply]:
    workspace = context.workspace
    latest, settings = workspace.ledger.checkpoints.latest(), workspace.settings
    repositories = latest.repositories if latest else {}
    in_git, keys = b"" in repositories, context.project.keys
    facts = {
        "version": 1,
        "dagStorageFormatVersion": FORMAT_VERSION,
        **dict.fromkeys(_ALWAYS, True),
        "mounted": workspace.tracker.mount is not None,
        "git": in_git,
        "fallback": not in_git,
        "shadowStore": settings.shadow_store,
        "shadowStoreEncryption": keys.store is not None,
        "shadowStoreMigrationRequired": keys.store != context.project.wanted_keys.store,
        "shadowStoreKeyRotation": bool(settings.shadow_store_encryption_previous_key_env),
        "dagStateEncryption": keys.state is not None,
        "dagStateKeyRotation": bool(settings.state_encryption_previous_key_env),
        "quarantineEncryption": keys.quarantine is not None,
        "partialSnapshots": settings.allow_partial_snapshots,
        "preCommandSnapshots": settings.auto_pre_command_snapshot,
        "preCommandTools": settings.pre_command_tools,
        "preCommandMaxPerTurn": settings.pre_command_max_per_turn,
        "externalEffectAdapters": sorted(adapters.adapters(settings)),
        "handEditPolicy": f"ledger-{'default' if settings.preserve_verified_hand_edits_by_default else 'opt-in'}",
        "rewindSessionMode": "fork",
        "workspaceRouting": "multi-root",
        "workspaceIsolation": _isolation(workspace),
        "messageAnchors": ["assistant", "user"],
        "workspace": {
            "submodulePaths": sorted(os.fsdecode(path) for path in repositories if path),
            "inProgressOperation": next((r.operation for r in repositories.values() if r.operation), None),
        },
        # The adapters' commands are left out, since they may hold credentials.
        "policies": {
            name: value
            for name, value in msgspec.to_builtins(settings).items()
            if not isinstance(value, dict)
        },
    }
    return Reply(CapabilitiesReply(capabilities=facts)).line(
        ", ".join(name for name, value in facts.items() if value is True)
    )


def workspace_route(context: Context) -> Reply[RouteReply]:
    context.session()  # refuses one that is not this workspace's
    workspace = context.workspace
    route: RouteFacts = {
        "workspaceId": workspace.name,
        "cwd": workspace.path,
        "isolation": _isolation(workspace),
    }
    return Reply(RouteReply(route=route, adapter=False)).line(workspace.path)


def checkpoint_for_message(context: Context, message: str) -> Reply[MessageReply]:
    turn = turn_json(context.workspace, turn_with_message(context.workspace, message))
    return Reply(MessageReply(checkpoint={"id": turn["before"], **turn})).line(turn["before"] or "")


def shadow_migrate(context: Context) -> Reply[MigratedReply]:
    return _migrated(context, "store", "checkpoints")


def quarantine_migrate(context: Context) -> Reply[MigratedReply]:
    return _migrated(context, "quarantine", "quarantine")


def _migrated(context: Context, role: str, part: str) -> Reply[MigratedReply]:
    """The orchestrator has done the work by the time that it answers, or says why it could not."""
    project = context.project
    project.check_settings()
    if getattr(project.keys, role) is None:
        setting, _, code = keyring.ROLES[role]
        raise TmfsError(code, f"{setting}KeyEnv is not set.", f"Run `tmfs config {setting}KeyEnv VARIABLE`.")
    used, count = retention.usage(project)[part]
    return Reply(MigratedReply(migrated=True, entries=count, bytes=used)).line(
        f"Encrypted: {plural(count, 'file')}, {size(used)}."
    )


Json = dict[str, Any]

# The command for each of its methods and routes.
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
# Its boolean fields that the command table does not have.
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
