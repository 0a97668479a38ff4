"""Talking to a project's orchestrator, and starting it. The standard library is all that this needs."""

import json
import os
import socket
from collections.abc import Callable
from typing import Any

from tmfs.errors import TmfsError
from tmfs.state import MAIN, Location, locate, state_home, state_of
from tmfs.system import mounts

_START_ATTEMPTS = 5


def resolve_directory(given: str | None) -> str:
    """The real path of `-C DIR`, or of the working directory."""
    directory = os.path.expanduser(given or ".")
    if not os.path.isabs(directory):
        try:
            directory = os.path.join(os.getcwd(), directory)
        except OSError:  # the shell is inside a mount that has gone, or a directory that was deleted
            # Only a shell keeps PWD true, so it may find a workspace but never start one.
            if locate(last := os.environ.get("PWD", "/")) is None:
                raise TmfsError(
                    "BAD_REQUEST", "The working directory is gone.", "Enter it again, or use -C DIR."
                ) from None
            directory = os.path.join(last, directory)
    for mount in mounts.tmfs_mounts():
        if (os.path.normpath(directory) + "/").startswith(mount.path + "/") and mount.is_dead():
            mounts.detach(mount.path)
    if not os.path.isdir(directory):
        raise TmfsError(
            "BAD_REQUEST",
            f"{os.path.normpath(directory)} is not a directory.",
            "Check the path, or use -C DIR.",
        )
    return os.path.realpath(directory)


def find_workspace(directory: str, *, create: bool = False) -> Location:
    location = locate(directory)
    if location is None and create:
        _check_trackable(directory)
        # On overlayfs the first change gives a directory a new birth time. Have that happen now.
        if os.stat(directory).st_uid == os.getuid():
            os.chmod(directory, os.stat(directory).st_mode)
        location = Location(state_of(directory), MAIN, directory, None)
        os.makedirs(state_home(), 0o700, exist_ok=True)
        os.makedirs(location.state.directory, 0o700, exist_ok=True)
    if location is None:
        raise TmfsError(
            "NOT_A_WORKSPACE",
            f"tmfs is not tracking {directory}.",
            "Run `tmfs mount` in the project's top directory, or name it with -C DIR.",
        )
    if not location.state.exists():
        raise TmfsError(
            "STATE_MISSING",
            f"{location.root} is mounted by tmfs, but its history is not in {state_home()}.",
            "Set TMFS_STATE_DIR as it was for the mount. If the history was deleted, "
            f"run `fusermount3 -uz {location.root}` and mount again; your files are intact.",
        )
    return location


def _check_trackable(directory: str) -> None:
    def holds(path: str) -> bool:
        return (path + "/").startswith(directory.rstrip("/") + "/")

    hint = "Change to the project's own directory, or name it with -C DIR."
    if holds(os.path.realpath(os.path.expanduser("~"))):
        cause = f"{directory} is, or holds, your home directory, which is too much to be one workspace."
    elif holds(state_home()) or (directory + "/").startswith(state_home() + "/"):
        cause = f"{directory} overlaps tmfs's own state, in {state_home()}."
        hint = "Set TMFS_STATE_DIR to a directory outside the workspace."
    elif inner := next((mount for mount in mounts.tmfs_mounts() if holds(mount.path)), None):
        cause = f"{directory} holds another tmfs workspace, {inner.path}."
        hint = f"Run `tmfs -C {inner.path} unmount` first."
    else:
        return
    raise TmfsError("BAD_WORKSPACE", cause, hint)


class Connection:
    """JSON lines over the orchestrator's socket. Use it in a `with` block."""

    def __init__(self, location: Location, progress: Callable[[int], None] | None = None) -> None:
        self._location = location
        self._progress = progress
        for _ in range(_START_ATTEMPTS):
            if self._connect():
                return
            _start_orchestrator(location)
        raise self._lost()

    def _connect(self) -> bool:
        with socket.socket(socket.AF_UNIX) as connection:
            try:
                connection.connect(self._location.state.socket)
            except (FileNotFoundError, ConnectionError):
                return False
            self._stream = connection.makefile("rwb")
        try:
            # An orchestrator that is on its way out does not greet.
            self.pid: int = self._receive()["pid"]
        except TmfsError:
            self._stream.close()
            return False
        return True

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *error: object) -> None:
        try:
            self._stream.close()
        except ConnectionError:
            return  # unsent bytes, whose failure has been reported

    def call(self, method: str, **params: object) -> Any:
        request = {"id": 1, "method": method, "workspace": self._location.workspace, "params": params}
        try:
            self._stream.write(json.dumps(request).encode() + b"\n")
            self._stream.flush()
        except ConnectionError:
            raise self._lost() from None
        while "progress" in (message := self._receive()):
            if self._progress:
                self._progress(message["progress"])
        if "error" in message:
            raise TmfsError.from_json(message["error"])
        return message["result"]

    def _receive(self) -> Any:
        try:
            line = self._stream.readline()
        except ConnectionError:
            line = b""
        if not line.endswith(b"\n"):
            raise self._lost()
        return json.loads(line)

    def _lost(self) -> TmfsError:
        return TmfsError(
            "ORCHESTRATOR_LOST",
            "The orchestrator stopped before it answered.",
            "Run `tmfs status`: it starts another, which finishes or rolls back what was under way. "
            f"The log is {self._location.state.log}.",
        )


def _start_orchestrator(location: Location) -> None:
    from tmfs.system import background

    # Inside a mount, the real directory has to come from the file server.
    arguments = {
        "state": location.state.directory,
        "root": location.root if location.workspace == MAIN else None,
    }
    background.Starting("tmfs.daemon.main", location.state.log).begin(arguments)
