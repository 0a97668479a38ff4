"""What a program may expect of this workspace."""

import os

import msgspec

from tmfs.commands.context import Context
from tmfs.commands.render.text import Reply
from tmfs.effects import adapters
from tmfs.ledger.database import FORMAT_VERSION
from tmfs.workspace.workspace import Workspace

_ALWAYS = (
    *("mergeRestore", "fallbackTextDiff", "selectiveRestore", "incrementalCapture", "quarantineMigration"),
    *("agentWriteLedger", "toolMutationLedger", "unattributedMutationInventory", "externalEffectLedger"),
    "workspaceRouteInspection",
)


def _isolation(workspace: Workspace) -> str:
    return "shared-lock" if workspace.ledger.record.read().parent is None else "isolated-worktree"


def capabilities(context: Context) -> Reply:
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
        # Not the adapters' commands, which may hold credentials.
        "policies": {
            name: value
            for name, value in msgspec.to_builtins(settings).items()
            if not isinstance(value, dict)
        },
    }
    return Reply(capabilities=facts).line(", ".join(name for name, value in facts.items() if value is True))


def workspace_route(context: Context) -> Reply:
    context.session()  # refuses one that is not this workspace's
    workspace = context.workspace
    route = {"workspaceId": workspace.name, "cwd": workspace.path, "isolation": _isolation(workspace)}
    return Reply(route=route, adapter=False).line(workspace.path)
