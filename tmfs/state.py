"""Where a project's state lives, and how a directory finds it."""

import os
import zlib
from itertools import count
from typing import NamedTuple

from tmfs.errors import TmfsError
from tmfs.paths import within
from tmfs.system import mounts

MAIN = "main"
_LONGEST_SOCKET_PATH = 100


def state_home() -> str:
    data = os.environ.get("XDG_STATE_HOME") or "~/.local/state"
    return os.path.realpath(os.path.expanduser(os.environ.get("TMFS_STATE_DIR") or f"{data}/tmfs"))


class State:
    """The files of one project, which its forks share."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.project = os.path.basename(directory)
        self.ledger = f"{directory}/ledger.sqlite"
        self.sealed_ledger = f"{directory}/ledger.sealed"
        self.catalog = f"{directory}/catalog"
        self.store = f"{directory}/store"
        self.sealed_store = f"{directory}/sealed"
        self.keyring = f"{directory}/keyring.json"
        self.settings = f"{directory}/settings.json"
        self.plugin_settings = f"{directory}/plugin-settings.json"
        self.quarantine = f"{directory}/quarantine"
        self.vault = f"{directory}/vault"
        self.scratch = f"{directory}/scratch"
        self.log = f"{directory}/tmfs.log"
        self.lock = f"{directory}/orchestrator.lock"
        # Hooks and shells read these with no orchestrator. tmfs.workspace.signs writes the first three.
        self.place = f"{directory}/place"
        self.tracked = f"{directory}/tracked"
        self.variables = f"{directory}/variables"
        # It exists until the project is first tracked. Until then there may be settings, but they claim nothing.
        self.unclaimed = f"{directory}/unclaimed"

    def exists(self) -> bool:
        return os.path.isdir(self.directory)

    def tracked_at(self) -> str | None:
        """Where users work in the project, or "" if tracking was turned off. None if no orchestrator has said."""
        return _read(self.tracked)

    def may_be_tracked(self) -> bool:
        """Whether an orchestrator has to be asked. A history from before the signs has none."""
        path = self.tracked_at()
        return os.path.exists(self.catalog) if path is None else bool(path)

    def last_seen(self) -> tuple[int, str] | None:
        """The device and path of the project's directory, when an orchestrator last opened it."""
        device, _, root = (_read(self.place) or "").partition(" ")
        return (int(device), root) if root else None

    def of_workspace(self, workspace: str) -> str:
        # "+" is in no branch name, so two names never share a directory.
        return f"{self.directory}/workspaces/{workspace.replace('/', '+')}"

    def upper(self, fork: str) -> str:
        return f"{self.of_workspace(fork)}/upper"

    def fork_path(self, fork: str) -> str:
        return f"{self.directory}/forks/{fork.replace('/', '+')}"

    def spool(self, workspace: str) -> str:
        return f"{self.of_workspace(workspace)}/spool"

    @property
    def socket(self) -> str:
        return _socket_path(f"{self.directory}/socket")

    def server_socket(self, workspace: str) -> str:
        return _socket_path(f"{self.of_workspace(workspace)}/socket")


class Location(NamedTuple):
    """A workspace as seen from some directory."""

    state: State
    workspace: str
    root: str
    mount: mounts.Mount | None


def locate(directory: str) -> Location | None:
    """The workspace that holds `directory` (a real path), if any."""
    home = state_home()
    by_path = {mount.path: mount for mount in mounts.tmfs_mounts()}
    above = [directory]
    while above[-1] != "/":
        above.append(os.path.dirname(above[-1]))
    if mount := next((by_path[path] for path in above if path in by_path), None):
        return Location(State(f"{home}/{mount.project}"), mount.workspace, mount.path, mount)
    match directory.removeprefix(home + "/").split("/"):
        case [project, "forks", name, *_] if project:  # where a fork is mounted, when it is
            state, name = State(f"{home}/{project}"), name.replace("+", "/")
            return Location(state, name, state.fork_path(name), None)
    for path in above:
        if os.path.isdir(path) and (state := state_of(path)).exists():
            covers_all_below = not os.path.exists(state.unclaimed) or os.path.lexists(f"{path}/.git")
            if path == directory or covers_all_below:
                return Location(state, MAIN, path, mounts.find(state.project, MAIN))
    return None


def all_states(prefix: str = "") -> list[State]:
    home = state_home()
    names = os.listdir(home) if os.path.isdir(home) else []
    return [State(f"{home}/{name}") for name in sorted(names) if name.startswith(prefix)]


def locate_awaiting_mount(directory: str) -> Location | None:
    """Like `locate`, but it also knows the empty directory that `mount --at` leaves after a reboot."""
    if location := locate(directory):
        return location
    for state in all_states():
        path, seen = state.tracked_at(), state.last_seen()
        if path and seen and path != seen[1] and within(directory, path):
            return Location(state, MAIN, seen[1], None)
    return None


def state_of(root: str) -> State:
    """The state of the project at a directory.

    A project is known by its directory's inode and birth time. A move keeps both, and a new directory at
    the same path has neither. A clone of the whole volume has both, so it is told apart by where it is.
    """
    name = _name_of(root)
    if not (alike := all_states(name)):
        return State(f"{state_home()}/{name}")
    device, places = os.stat(root).st_dev, {state: state.last_seen() for state in alike}
    if same := next((state for state, seen in places.items() if seen and seen[1] == root), None):
        return same
    for state, seen in places.items():
        if seen is None or _device_in_use(state, name, *seen) in (None, device):
            return state  # It has been moved here, or this is a bind mount of it.
    taken = {state.project for state in alike}
    return next(State(f"{state_home()}/{name}-{n}") for n in count(2) if f"{name}-{n}" not in taken)


def _name_of(root: str) -> str:
    from tmfs.system import syscalls  # ctypes is slow to import, and a mounted workspace never needs it

    born = syscalls.birth_time(root) or root
    return f"{os.stat(root).st_ino:x}-{zlib.crc32(os.fsencode(born)):08x}"


def _device_in_use(state: State, name: str, device: int, root: str) -> int | None:
    """The device of a project that is still where it was last seen. A device's number lasts only until a reboot."""
    if mounts.find(state.project, MAIN):
        return device
    return os.stat(root).st_dev if os.path.isdir(root) and _name_of(root) == name else None


def _read(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except (FileNotFoundError, NotADirectoryError):
        return None


def _socket_path(wanted: str) -> str:
    if len(os.fsencode(wanted)) <= _LONGEST_SOCKET_PATH:
        return wanted
    import hashlib

    directory = f"/tmp/tmfs-{os.getuid()}"
    os.makedirs(directory, 0o700, exist_ok=True)
    status = os.lstat(directory)
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise TmfsError(
            "STATE_UNSAFE",
            f"{directory} is not private to you, and the state directory's path is too long for a socket.",
            "Set TMFS_STATE_DIR to a shorter path.",
        )
    return f"{directory}/{hashlib.sha256(os.fsencode(wanted)).hexdigest()[:32]}"
