"""`mount`, `status`, and stopping."""

import os
import shlex

from tmfs.capture.trackers import MountTracker
from tmfs.commands.callers import Caller
from tmfs.commands.context import Context
from tmfs.commands.render.text import BOLD, GREEN, YELLOW, Part, Reply, Styled, plural
from tmfs.errors import TmfsError
from tmfs.ledger.workspaces import TrackingMode
from tmfs.protocol.replies.tracking import (
    AttachReply,
    MountReply,
    ResumeReply,
    StopReply,
    TrackingFacts,
    WorkspaceStatus,
)
from tmfs.system import pnpm, processes
from tmfs.workspace import mounting, signs
from tmfs.workspace.fork import Fork
from tmfs.workspace.native_paths import prepare_native_paths
from tmfs.workspace.workspace import Workspace

_MOST_NAMED = 8
_WITHOUT_MOUNT = "changes during a turn count as the turn's, ignored files are not kept, and there is no .tm/"


def mount(
    context: Context, at: str | None = None, no_mount: bool = False, here: bool = False
) -> Reply[MountReply]:
    """`here` is not used, because the client has already applied it in choosing the workspace."""
    if at is not None and no_mount:
        raise TmfsError("BAD_REQUEST", "--at and --no-mount contradict each other.", "Give one of them.")
    workspace = context.workspace
    if isinstance(workspace, Fork) and (at is not None or no_mount):
        raise TmfsError(
            "BAD_REQUEST", "A fork is always mounted at its own path.", "Run `tmfs mount` with no flags."
        )
    at = None if at is None else os.path.realpath(context.outside_path(at))
    already = workspace.tracker.mount is not None
    mounting.start(workspace, mounted=not no_mount, at=at)
    reply = Reply[MountReply]({**_tracking_facts(workspace), "inside": []})
    for fork in context.workspaces.descendants(workspace):
        try:
            mounting.ensure(fork)
        except TmfsError as error:
            reply.line(Styled(YELLOW, f"The fork {fork.name} is not mounted: {error.cause}"))
    if no_mount:
        return reply.line(f"Tracking {workspace.path} with no mount: {_WITHOUT_MOUNT}.")
    reply.line("Already mounted at " if already else "Mounted ", Styled(BOLD, workspace.path))
    for name, value in signs.git_variables(workspace).items():
        reply.line(
            "Git does not look above a mount. In your own shells, run: ",
            Styled(BOLD, f"export {name}={value}"),
        )
    if store := _pnpm_store(workspace):
        reply.line(
            "pnpm needs to be told where its store is. `tmfs shell-init` does that, or run: ",
            Styled(BOLD, f"pnpm config set --global store-dir {shlex.quote(store)}"),
        )
    inside = _inside(workspace, context) if not already and workspace.path == workspace.real_path else []
    reply.data["inside"] = inside
    if inside:
        names = ", ".join(map(processes.describe, inside[:_MOST_NAMED]))
        reply.line(Styled(YELLOW, f"Still in the directory underneath: {names}."))
        reply.line(
            "Their writes are tracked, but not as theirs. In a shell, run: ", Styled(BOLD, 'cd "$PWD"')
        )
    return reply


def resume(context: Context) -> Reply[ResumeReply]:
    """Track again each workspace that was never turned off."""
    reply = Reply(ResumeReply(paths=[]))
    for workspace in context.workspaces:
        if workspace.ledger.record.read().mode is not TrackingMode.OFF:
            mounting.ensure(workspace)
            reply.data["paths"].append(workspace.path)
    return reply


def _pnpm_store(workspace: Workspace) -> str | None:
    is_used = os.path.exists(f"{workspace.path}/pnpm-lock.yaml")
    return signs.variables(workspace).get(pnpm.VARIABLES[0]) if is_used else None


def _inside(workspace: Workspace, context: Context) -> list[int]:
    pids = {
        *processes.working_in(workspace.real_path),
        *(f.pid for f in processes.open_files(workspace.real_path)),
    }
    return sorted(pids - {context.pid, _server_pid(workspace)})


def attach(context: Context, native: bool = False) -> Reply[AttachReply]:
    workspace = context.workspace
    mounting.ensure(workspace)
    cwd, settings = (
        os.path.join(workspace.path, os.fsdecode(context.path("."))).rstrip("/"),
        workspace.settings,
    )
    own = processes.environment(context.pid)
    reply = Reply[AttachReply](
        {
            **_tracking_facts(workspace),
            "cwd": cwd,
            "variables": {
                name: value for name, value in signs.variables(workspace).items() if name not in own
            },
            "keyVariables": settings.key_variables(),
            "autoSnapshot": settings.auto_snapshot,
            "notes": [],
            "native": None,
        }
    )
    wanted = prepare_native_paths(workspace, context.pid) if native else {}
    if paths := [path for path, usable in wanted.items() if usable]:
        source = f"/proc/{os.getpid()}/fd/{workspace.root}"
        reply.data["native"] = {"source": source, "target": workspace.path, "paths": paths}
    reply.data["notes"] = [
        f"{path} is in nativePaths but is not an ignored directory, so it stays on the mount."
        for path in wanted
        if path not in paths
    ]
    return reply


def stop(context: Context) -> Reply[StopReply]:
    workspace = context.workspace
    path, mount, was_on = (
        workspace.path,
        workspace.tracker.mount,
        workspace.ledger.record.read().mode is not TrackingMode.OFF,
    )
    inside = [pid for pid in processes.working_in(path) if pid != context.pid] if mount else []
    stopping = []
    for each in (*reversed(context.workspaces.descendants(workspace)), workspace):
        server = _server_pid(each)
        if server and not set(processes.working_in(each.path)) - {context.pid}:
            stopping.append(server)
        mounting.stop(each)
    if not any(map(mounting.is_on, context.workspaces)):
        context.orchestrator.stop_when_answered()
        stopping.append(os.getpid())
    reply = Reply(StopReply(path=path, mounted=False, inside=inside, stopping=stopping))
    if mount is None:
        return reply.line(f"Stopped tracking {path}." if was_on else f"{path} was not being tracked.")
    reply.line(f"Unmounted {path}. The files are plain files, and the history is kept.")
    if inside:
        names = ", ".join(map(processes.describe, inside[:_MOST_NAMED]))
        reply.line(
            f"The file server serves {names} until they leave. In a shell, run: ", Styled(BOLD, 'cd "$PWD"')
        )
    return reply


def status(context: Context) -> Reply[WorkspaceStatus]:
    workspace = context.workspace
    if _server_pid(workspace) and ((mount := workspace.tracker.mount) is None or mount.is_dead()):
        with workspace.synced():  # notices a dead file server, and clears its mount
            pass
    facts, mode = _tracking_facts(workspace), workspace.ledger.record.read().mode
    state, latest, session = workspace.state, workspace.ledger.checkpoints.latest(), context.session()
    running = workspace.ledger.turns.running_turns()
    on = facts["mounted"] or mode is TrackingMode.NO_MOUNT
    roles = {"orchestrator": os.getpid(), "fileServer": _server_pid(workspace)} if on else {}
    data: WorkspaceStatus = {
        **facts,
        "pids": [pid for pid in roles.values() if pid],
        "processes": roles,
        "socket": state.socket if on else None,
        "dashboard": context.orchestrator.dashboard if on else None,
        "log": state.log,
        "state": state.directory,
        "branch": workspace.ledger.record.read().branch,
        "forks": {fork.name: fork.path for fork in context.workspaces.descendants(workspace)},
        "engine": workspace.engine.name,
        "latest": latest and latest.name,
        "session": session and workspace.ledger.turns.position(session.timeline).session,
        "running": [turn.session for turn in running],
    }
    return _status_reply(context, data)


def _status_reply(context: Context, data: WorkspaceStatus) -> Reply[WorkspaceStatus]:
    workspace, reply = context.workspace, Reply(data)
    mode, latest = workspace.ledger.record.read().mode, data["latest"]
    again = f"`tmfs -C {shlex.quote(workspace.real_path)} mount`"
    if reply.data["mounted"]:
        tracking = Styled(
            GREEN,
            "mounted" if workspace.path == workspace.real_path else f"mounted from {workspace.real_path}",
        )
    elif mode is TrackingMode.NO_MOUNT:
        tracking = Styled(GREEN, f"no mount, by {workspace.tracker.method}: {_WITHOUT_MOUNT}")
    elif mode is TrackingMode.MOUNT:
        tracking = Styled(YELLOW, f"not mounted: the file server stopped. Your files are intact; run {again}")
    else:
        tracking = Styled(YELLOW, f"not mounted; run {again}")
    count = plural(workspace.ledger.checkpoints.count(), "checkpoint")
    rows: dict[str, Part] = {
        "Workspace": Styled(BOLD, workspace.path),
        "Tracking": tracking,
        "History": f"{count} in the {workspace.engine.name} engine"
        + (f", latest {latest}" if latest else ""),
        "Branch": reply.data["branch"],
        "Forks": ", ".join(reply.data["forks"]),
        "Session": reply.data["session"] or "",
        "In a turn": ", ".join(reply.data["running"]),
        "Processes": ", ".join(map(str, reply.data["pids"])),
        # The address holds the token, and an agent may log this text.
        "Dashboard": "" if context.caller is Caller.AGENT else data["dashboard"] or "",
        "Log": data["log"],
    }
    reply.table([(name, value) for name, value in rows.items() if value])
    return reply


def _tracking_facts(workspace: Workspace) -> TrackingFacts:
    mounted = workspace.tracker.mount is not None
    unmounted = TrackingMode.NO_MOUNT if mounting.is_on(workspace) else TrackingMode.OFF
    return TrackingFacts(
        path=workspace.path,
        workspace=workspace.name,
        mounted=mounted,
        mode=TrackingMode.MOUNT if mounted else unmounted,
        socket=workspace.state.socket,
    )


def _server_pid(workspace: Workspace) -> int | None:
    return workspace.tracker.pid if isinstance(workspace.tracker, MountTracker) else None
