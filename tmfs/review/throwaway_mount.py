"""The mount of a throwaway fork. It is in no ledger, so its directories are all that there is to remove."""

import os
import signal
import time
from contextlib import suppress

import msgspec

from tmfs.capture.trackers import MountTracker
from tmfs.fs.launch import Launch
from tmfs.ledger import spool
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.paths import within
from tmfs.state import State
from tmfs.system import background, files, mounts, processes
from tmfs.system.stamps import THROWAWAY_VARIABLE
from tmfs.workspace import forks, mounting
from tmfs.workspace.fork import layers_over, lenders_for
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

# No branch's name can start so.
_PREFIX = "_throwaway-"


class ThrowawayMount:
    """A fork of a checkpoint, with a file server that says which paths were written and keeps nothing."""

    def __init__(self, project: Project, parent: Workspace, base: Checkpoint) -> None:
        """Call under the project's lock."""
        mounting.check_fuse()
        self._project = project
        self._name = _PREFIX + os.urandom(4).hex()
        self.path = project.state.fork_path(self._name)
        self.created = time.time() - forks.BACKDATED_SECONDS
        server = background.Starting(mounting.SERVER_MODULE, project.state.log)
        try:
            self._start(server, parent, base)
        except BaseException:
            server.abandon()
            _remove(project.state, self._name)
            raise

    def _start(self, server: background.Starting, parent: Workspace, base: Checkpoint) -> None:
        state, name, upper = self._project.state, self._name, self._project.state.upper(self._name)
        for directory in (upper, state.spool(name), self.path):
            os.makedirs(directory)
        os.chmod(upper, 0o755)
        self.notes = forks.create_repositories(parent, base, upper, lasting=False)
        layers = layers_over(parent, base.tree, self.created, lenders_for(parent, base, upper))
        # With no quota to speak of, nothing that is overwritten here reaches the quarantine.
        settings = msgspec.structs.replace(self._project.settings, max_quarantine_bytes=1)
        launch = Launch(state.directory, name, upper, self.path, 1, settings, self._project.keys, layers)
        server.begin(msgspec.to_builtins(launch))
        self._tracker = MountTracker(state.server_socket(name), state.project, name)
        os.close(self._tracker.root)

    def leftovers(self) -> set[bytes] | None:
        """End what a command left running, and return the paths that it wrote. None if they are not known."""
        _end_programs(self.path)
        directory, written = self._project.state.spool(self._name), set[bytes]()
        barrier = self._tracker.barrier([])
        for segment in spool.segments(directory):
            if barrier.segment is not None and segment <= barrier.segment:
                writes = spool.read_segment(directory, segment, self._project.state_seal)
                written.update(write.path for _, write in writes)
                os.unlink(f"{directory}/{segment}")
        is_being_written = any(file.writable for file in processes.open_files(self.path))
        return None if barrier.lost or is_being_written else written

    def close(self) -> None:
        self._tracker.close()
        _remove(self._project.state, self._name)


def names(state: State) -> list[str]:
    """The throwaway forks that exist."""
    directory = os.path.dirname(state.of_workspace(_PREFIX))
    return (
        [name for name in os.listdir(directory) if name.startswith(_PREFIX)]
        if os.path.isdir(directory)
        else []
    )


def remove_all(state: State) -> None:
    """No throwaway fork is of use without the orchestrator that made it."""
    for name in names(state):
        _remove(state, name)


def _end_programs(path: str) -> None:
    """A shell in which the user merely looks at the fork lacks the variable, and is left alone."""
    for pid in processes.working_in(path):
        if within(processes.environment(pid).get(THROWAWAY_VARIABLE, ""), path):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def _remove(state: State, name: str) -> None:
    path = state.fork_path(name)
    _end_programs(path)
    with suppress(ConnectionError):
        tracker = MountTracker(state.server_socket(name), state.project, name)
        os.close(tracker.root)
        tracker.detach()
        tracker.close()
    if mounts.find(state.project, name):  # Its file server has died.
        mounts.detach(path)
    with suppress(FileNotFoundError):
        os.rmdir(path)
    with files.opened(os.path.dirname(state.of_workspace(name)), files.DIRECTORY) as above:
        remove_tree(above, os.fsencode(name))


def remove_tree(parent: int, name: bytes) -> None:
    """Remove whatever has a name, read-only directories included."""
    with suppress(FileNotFoundError):
        try:
            os.unlink(name, dir_fd=parent)
        except IsADirectoryError:
            os.chmod(name, 0o700, dir_fd=parent)
            with files.opened(name, files.DIRECTORY, parent) as directory:
                for inner in files.list_directory(directory):
                    remove_tree(directory, inner)
            os.rmdir(name, dir_fd=parent)
