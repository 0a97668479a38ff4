"""Forks that were made to try one task several ways, and what came of each."""

import itertools
import os
from typing import NamedTuple

import msgspec

from tmfs.ledger.checkpoints import CheckpointKind
from tmfs.paths import within
from tmfs.protocol.replies.attempts import Stage
from tmfs.system import files, processes
from tmfs.workspace import forks
from tmfs.workspace.fork import Fork, make_readable
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces
from tmfs.workspace.workspace import Workspace


class Progress(msgspec.Struct, frozen=True):
    """What is kept beside an attempt's fork. It is never encrypted, so it holds no text of the user's."""

    series: int
    number: int
    # The process that runs it.
    owner: processes.Process
    stage: Stage = Stage.RUNNING
    status: int | None = None
    check: int | None = None
    milliseconds: int | None = None


class Attempt(NamedTuple):
    """A fork of a try."""

    fork: Fork
    progress: Progress

    @property
    def try_name(self) -> str:
        return _name(self.progress.series)

    @property
    def is_under_way(self) -> bool:
        unfinished = self.progress.stage in (Stage.RUNNING, Stage.CHECKING)
        return unfinished and processes.is_running(self.progress.owner)

    @property
    def stage(self) -> Stage:
        return (
            self.progress.stage if self.is_under_way or self.progress.stage is Stage.DONE else Stage.STOPPED
        )

    @property
    def log(self) -> str:
        return f"{self.fork.state.of_workspace(self.fork.name)}/attempt.log"

    def save(self) -> None:
        files.save(_progress_file(self.fork), msgspec.json.encode(self.progress))


def _name(series: int) -> str:
    return f"try{series}"


def _progress_file(fork: Workspace) -> str:
    return f"{fork.state.of_workspace(fork.name)}/attempt.json"


def of_fork(fork: Workspace) -> Attempt | None:
    if not isinstance(fork, Fork) or not os.path.exists(_progress_file(fork)):
        return None
    with open(_progress_file(fork), "rb") as file:
        return Attempt(fork, msgspec.json.decode(file.read(), type=Progress))


def by_try(workspaces: Workspaces) -> dict[str, list[Attempt]]:
    """The attempts that have not been dropped, with the newest try first."""
    tries: dict[str, list[Attempt]] = {}
    for attempt in filter(None, map(of_fork, workspaces)):
        tries.setdefault(attempt.try_name, []).append(attempt)
    return dict(reversed(tries.items()))


def create(
    project: Project, workspaces: Workspaces, workspace: Workspace, count: int, owner: int
) -> tuple[list[Attempt], list[str]]:
    """Fork the live files `count` times, or not at all. Also returns notes. Call under the project's lock."""
    make_readable(workspace)
    base, made, notes = workspace.checkpoint_if_changed(CheckpointKind.MANUAL), list[Attempt](), list[str]()
    series = next(each for each in itertools.count(1) if _is_free(workspace, _name(each), count))
    try:
        for number in range(1, count + 1):
            fork, notes = forks.create(project, workspaces, workspace, base, f"{_name(series)}-{number}")
            made.append(Attempt(fork, Progress(series, number, processes.identify(owner))))
            made[-1].save()
    except BaseException:
        for attempt in made:
            forks.discard(project, workspaces, attempt.fork.name)
        raise
    return made, notes


def _is_free(workspace: Workspace, name: str, count: int) -> bool:
    """An attempt's session has its branch's name, and may outlast that branch."""
    ledger = workspace.ledger
    branches = (*ledger.checkpoints.branch_heads(), *(row.name for row in ledger.workspaces.all()))
    return not any(branch.startswith(f"{name}-") or within(branch, name) for branch in branches) and not any(
        ledger.turns.session(f"{name}-{number}") for number in range(1, count + 1)
    )
