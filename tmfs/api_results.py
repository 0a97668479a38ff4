"""The values that `tmfs.api` returns. Programs import them from there."""

from __future__ import annotations

from typing import NamedTuple

from tmfs.errors import TmfsError


class Checkpoint(NamedTuple):
    """The workspace's files at one moment. One that was taken during a turn names that turn."""

    id: str
    parent: str | None
    branch: str
    kind: str
    time: float
    label: str | None
    changed: int
    # The reason for each path that could not be read, or that changed while it was read.
    incomplete: dict[str, str]
    session: str | None
    turn: int | None
    prompt: str | None
    outcome: str | None
    call: str | None


class Write(NamedTuple):
    """One operation on a path, and who made it."""

    op: str
    path: str
    time: float
    pid: int | None
    command: str | None
    # None for a write that was not shown to be an agent's.
    session: str | None
    turn: int | None
    call: str | None
    tool: str | None


class Change(NamedTuple):
    """What a restore does to one path. Its `status` is added, deleted, modified or renamed."""

    path: str
    status: str
    type: str
    # Only a preview has diffs.
    diff: str | None
    renamed_from: str | None = None


class Version(NamedTuple):
    """An earlier version of a path, which lasted until `time`. If it was not `kept`, `reason` says why."""

    id: str
    time: float
    checkpoint: str | None
    size: int
    files: int
    kept: bool
    reason: str | None
    ended_by: str


class LoggedTurn(NamedTuple):
    """A turn, with the paths and the numbers of lines that it changed."""

    session: str
    turn: int
    prompt: str
    time: float | None
    outcome: str
    paths: list[str]
    added: int | None
    removed: int | None


class Hunk(NamedTuple):
    """A part of an agent's diff. Its `id` is what `Workspace.revert` takes."""

    id: str
    path: str
    patch: str


class Line(NamedTuple):
    """A line and who wrote it: a turn of a `session`, another `command`, or a Git `commit`."""

    line: int
    text: str
    session: str | None
    turn: int | None
    call: str | None
    prompt: str | None
    command: str | None
    commit: str | None


class Commit(NamedTuple):
    """A Git commit of these turns."""

    id: str
    message: str
    turns: list[int]
    paths: list[str]


class Preview(NamedTuple):
    """What a restore would do. Pass the restore this `plan` to do exactly that, or nothing."""

    plan: str | None
    changes: list[Change]
    # These three give each path's reason.
    conflicts: dict[str, str]
    not_kept: dict[str, str]
    left: dict[str, str]
    notes: list[str]
    # What doing it would raise.
    refusal: TmfsError | None
    # For each path in `left` that a command could put back, that command.
    commands: dict[str, str]
    # Each thing that it takes back in a Git repository, in words.
    git: list[str]


class Restored(NamedTuple):
    """What a restore did, and what it left."""

    # The checkpoints just after it and just before.
    id: str
    rescue: str
    changes: list[Change]
    not_kept: dict[str, str]
    left: dict[str, str]
    notes: list[str]
    # The restore's own id, for `redo` and `finish`.
    restore: str
    # For each path in `left` that a command could put back, that command. Run it in the workspace's root.
    commands: dict[str, str]
    # Each thing that it takes back in a Git repository, in words.
    git: list[str]
