"""Finding a workspace, and talking to its orchestrator. This module needs only the standard library."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple

from tmfs.errors import TmfsError
from tmfs.protocol import versions
from tmfs.protocol.messages import Greeting, Upgraded
from tmfs.state import MAIN, Location, locate, state_home, state_of
from tmfs.system import mounts, repository_tops
from tmfs.system.channel import Channel

_START_ATTEMPTS = 5


def resolve_directory(given: str | None) -> str:
    """Return the real path of `-C DIR`, or of the working directory."""
    directory, is_gone = os.path.expanduser(given or "."), False
    if not os.path.isabs(directory):
        try:
            directory = os.path.join(os.getcwd(), directory)
        except OSError:  # The shell is inside a mount that has gone, or a directory that was deleted.
            # Only a shell keeps PWD true, so it may find a workspace but never start one.
            if locate(last := os.environ.get("PWD", "/")) is None:
                raise TmfsError(
                    "BAD_REQUEST", "The working directory is gone.", "Enter it again, or use -C DIR."
                ) from None
            directory, is_gone = os.path.join(last, directory), given is None
    for mount in mounts.tmfs_mounts():
        if (os.path.normpath(directory) + "/").startswith(mount.path + "/") and mount.is_dead():
            mounts.detach(mount.path)
    # An undo may have removed the very directory that the shell is in, and its redo has to work from there.
    if not os.path.isdir(directory) and not is_gone:
        raise TmfsError(
            "BAD_REQUEST",
            f"{os.path.normpath(directory)} is not a directory.",
            "Check the path, or use -C DIR.",
        )
    return os.path.realpath(directory)


def find_workspace(directory: str, *, create: bool = False, here: bool = False) -> Location:
    """Return the workspace that holds `directory`. With `create`, a directory outside any gets one.

    Git does not look above a mount point. So inside a repository the new workspace is all of it, unless `here`.
    """
    location = locate(directory)
    if create and (location is None or os.path.exists(location.state.unclaimed)):
        directory = directory if here else _whole_repository(directory)
        _check_trackable(directory)
        # On overlayfs the first change gives a directory a new birth time. Have that happen now.
        if os.stat(directory).st_uid == os.getuid():
            os.chmod(directory, os.stat(directory).st_mode)
        location = Location(state_of(directory), MAIN, directory, None)
        os.makedirs(state_home(), 0o700, exist_ok=True)
        with suppress(FileExistsError):
            os.mkdir(location.state.directory, 0o700)
            os.close(os.open(location.state.unclaimed, os.O_CREAT, 0o600))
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
            f"run `fusermount3 -uz {location.root}` and mount again. "
            "That changes no file, but without the history tmfs cannot bring back any that were deleted.",
        )
    return location


def stays_here(arguments: Mapping[str, object]) -> bool:
    """Whether the arguments of `mount` ask for just the directory that it is given."""
    return any(arguments.get(name) for name in ("here", "no_mount", "at"))


def _whole_repository(directory: str) -> str:
    top = repository_tops.top_above(directory)
    if top is None or not os.access(top, os.W_OK):
        return directory
    try:
        _check_trackable(top)
    except TmfsError:
        return directory  # such as a home directory that is under Git
    return top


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


def _log(note: str) -> None:
    import logging

    logging.getLogger("tmfs").warning("tmfs: %s", note)


class Upgrading(NamedTuple):
    """How a client takes part when the processes of an earlier release are replaced."""

    # Shows a note to the user.
    tell: Callable[[str], None] = _log
    # This process has one thread, so it can step out of the old mount, and into the new one afterwards.
    steps_aside: bool = False
    # Say what keeps an old file server in place, even if the user has heard it before.
    reminds: bool = False
    # The user asked for a mount, so processes that merely work in the old one are left behind in it.
    insists: bool = False


class Connection:
    """A connection to a project's orchestrator, for use in a `with` block.

    It starts an orchestrator if none is running, and replaces the processes of an earlier release.
    """

    def __init__(
        self,
        location: Location,
        progress: Callable[[int], None] | None = None,
        upgrading: Upgrading = Upgrading(),  # noqa: B008
    ) -> None:
        self._location = location
        self._progress = progress
        self._channel, replaced = self._reach()
        greeting: Greeting = self._channel.greeting
        self.pid = greeting["pid"]
        try:
            if greeting.get("oldest_protocol", versions.FIRST_PROTOCOL) > versions.CLIENT_PROTOCOL:
                raise versions.too_new("orchestrator", greeting["version"])
            if replaced:
                upgrading.tell(f"Replaced the orchestrator of tmfs {replaced} with {greeting['version']}.")
            if greeting.get("outdated"):
                self._replace_file_servers(upgrading._replace(reminds=upgrading.reminds or bool(replaced)))
        except BaseException:
            self._channel.close()
            raise

    def _reach(self) -> tuple[Channel, str | None]:
        """Connect to an orchestrator that is no older than this client. Also return the version it replaced."""
        replaced = None
        for _ in range(_START_ATTEMPTS):
            with suppress(ConnectionError):  # None is running, or one that is on its way out does not greet.
                channel = Channel(self._location.state.socket)
                if not versions.is_older(channel.greeting["version"]):
                    return channel, replaced
                replaced = channel.greeting["version"]
                channel.close()
            _start_orchestrator(self._location)
        raise self._lost()

    def _replace_file_servers(self, upgrading: Upgrading) -> None:
        with _outside_mounts() if upgrading.steps_aside else nullcontext():
            upgraded: Upgraded = self.call("upgrade", insist=upgrading.insists)
        if upgraded["note"] and (upgraded["replaced"] or upgrading.reminds):
            upgrading.tell(upgraded["note"])

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *error: object) -> None:
        self._channel.close()

    def call(self, method: str, **params: object) -> Any:
        """Ask, and wait for the result. tmfs.protocol.requests has each method's parameters."""
        request = {"id": 1, "protocol": versions.CLIENT_PROTOCOL, "method": method, "params": params}
        try:
            self._channel.send(request | {"workspace": self._location.workspace})
            while "progress" in (message := self._channel.receive()):
                if self._progress:
                    self._progress(message["progress"])
        except ConnectionError:
            raise self._lost() from None
        if "error" in message:
            raise TmfsError.from_json(message["error"])
        return message["result"]

    def _lost(self) -> TmfsError:
        return TmfsError(
            "ORCHESTRATOR_LOST",
            "The orchestrator stopped before it answered.",
            "Run `tmfs status`: it starts another, which finishes or rolls back what was under way. "
            f"The log is {self._location.state.log}.",
        )


@contextmanager
def _outside_mounts() -> Iterator[None]:
    """Leave the working directory, and come back by its name to whatever is mounted there by then."""
    try:
        directory = os.getcwd()
    except OSError:  # It is gone already, so it keeps no mount in use.
        directory = None
    if directory:
        os.chdir("/")
    try:
        yield
    finally:
        if directory:
            os.chdir(directory)


def _start_orchestrator(location: Location) -> None:
    """The new process takes over from an older one, and gives way to any other."""
    from tmfs.system import background

    # Inside a mount, the real directory has to come from the file server.
    arguments = {
        "state": location.state.directory,
        "root": location.root if location.workspace == MAIN else None,
    }
    background.Starting("tmfs.daemon.main", location.state.log).begin(arguments)
