"""The replies about starting and stopping."""

from typing import TypedDict


class TrackingFacts(TypedDict):
    """How a workspace is tracked. The `mode` is mount, no-mount or off."""

    path: str
    workspace: str
    mounted: bool
    mode: str
    socket: str | None


class MountReply(TrackingFacts):
    """A tracked workspace. `inside` has the processes that are still in the directory under a new mount."""

    inside: list[int]


class NativePaths(TypedDict):
    """The directories to bind from `source` over `target`, so that their writes go around the mount."""

    source: str
    target: str
    paths: list[str]


class AttachReply(TrackingFacts):
    """What a program needs in order to start an agent in the workspace."""

    cwd: str
    variables: dict[str, str]
    keyVariables: list[str]
    autoSnapshot: bool
    notes: list[str]
    native: NativePaths | None


class ResumeReply(TypedDict):
    """The workspaces that are tracked."""

    paths: list[str]


class RemountReply(ResumeReply):
    """The workspaces that are tracked. `failed` gives the reason for each project that is not."""

    failed: dict[str, str]


class UnmountReply(TypedDict):
    """A workspace that is no longer tracked. `inside` has the processes that are still in its mount."""

    path: str
    mounted: bool
    inside: list[int]


class StopReply(UnmountReply):
    """As for `unmount`, with the processes of tmfs that are about to exit."""

    stopping: list[int]


class WorkspaceStatus(TrackingFacts):
    """The state of a workspace. `running` has the sessions that are in a turn."""

    pids: list[int]
    processes: dict[str, int | None]
    dashboard: str | None
    log: str
    state: str
    branch: str
    forks: dict[str, str]
    engine: str
    latest: str | None
    session: str | None
    running: list[str]


class NoWorkspaceStatus(TypedDict):
    """The state of a directory that tmfs has never tracked."""

    mounted: bool
    mode: str
    pids: list[int]
    socket: None
    dashboard: None


StatusReply = WorkspaceStatus | NoWorkspaceStatus


class ContinueReply(TypedDict):
    """The session in which a conversation now goes on."""

    session: str


class VisitReply(TypedDict):
    """A project, and the command that takes out what another project's turns wrote in it, if they did."""

    path: str
    command: str | None
