"""What a program may expect of this workspace."""

import os

import msgspec

from tmfs.commands.context import Context
from tmfs.commands.table import COMMANDS
from tmfs.commands.text import Reply
from tmfs.ledger.database import FORMAT_VERSION
from tmfs.timeline.workspace import Workspace


def _isolation(workspace: Workspace) -> str:
    return "shared-lock" if workspace.record.read().parent is None else "isolated-worktree"


def capabilities(context: Context) -> Reply:
    workspace = context.workspace
    latest, settings = workspace.checkpoints.latest(), workspace.project.settings
    repositories = latest.repositories if latest else {}
    in_git = workspace.engine.name == "git"
    always = (
        *("mergeRestore", "fallbackTextDiff", "selectiveRestore", "incrementalCapture", "agentWriteLedger"),
        *("preCommandSnapshots", "toolMutationLedger", "unattributedMutationInventory"),
        "workspaceRouteInspection",
    )
    facts = {
        "version": 1,
        "dagStorageFormatVersion": FORMAT_VERSION,
        "git": in_git,
        "fallback": not in_git,
        "shadowStore": in_git,
        "mounted": workspace.tracker.mount is not None,
        **dict.fromkeys(always, True),
        "externalEffectLedger": "external-record" in COMMANDS,
        "handEditPolicy": "ledger-opt-in",
        "rewindSessionMode": "fork",
        "workspaceRouting": "multi-root",
        "workspaceIsolation": _isolation(workspace),
        "messageAnchors": ["assistant", "user"],
        "workspace": {
            "submodulePaths": sorted(os.fsdecode(path) for path in repositories if path),
            "inProgressOperation": next((r.operation for r in repositories.values() if r.operation), None),
        },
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
