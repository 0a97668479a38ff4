"""What a workspace and its forks share: the ledger, the store, and one lock."""

import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tmfs import configuration
from tmfs.errors import TmfsError
from tmfs.git.vault import Vault
from tmfs.ledger.database import Database
from tmfs.ledger.ledger import Ledger
from tmfs.settings import PreservedPaths
from tmfs.state import MAIN, State
from tmfs.store import keyring
from tmfs.store.engines import open_engine
from tmfs.store.keyring import Keys
from tmfs.store.quarantine import Quarantine
from tmfs.system import background

_IN_MEMORY = (os.environ.get("XDG_RUNTIME_DIR", ""), "/dev/shm")
_DECIDE_WHAT_IS_KEPT = (
    "preserve_paths",
    "dependency_paths",
    "native_paths",
    "max_snapshot_file_bytes",
    "max_snapshot_bytes",
    "max_quarantine_bytes",
    "max_kept_copy_bytes",
    "min_free_bytes",
)


def _choose_engine(state: State, keys: Keys, in_git: Callable[[], bool]) -> str:
    if os.path.exists(state.store):  # the ledger was lost, but the store remains
        return "git" if os.path.exists(f"{state.store}/HEAD") else "manifest"
    return "sealed" if keys.store else "git" if in_git() else "manifest"


class Project:
    """A project's settings, keys and stored history, which its own directory and all its forks use."""

    def __init__(self, state: State, in_git: Callable[[], bool]) -> None:
        self.state = state
        self._sources = configuration.fingerprint(state)
        self._problem: TmfsError | None = None
        self.settings = configuration.load(state)
        self.preserved = PreservedPaths(self.settings)
        if not os.path.exists(state.keyring) and any(
            map(os.path.exists, (state.sealed_ledger, state.sealed_store))
        ):
            raise keyring.lost(state.keyring)
        # The keys that the settings ask for, and those that are in force. A migration makes them the same.
        self.wanted_keys = wanted = keyring.unlock(state.keyring, self.settings)
        if wanted.state:
            background.log_no_values()
        self.database = Database(state, wanted.state)
        self.database.create_or_check(lambda: _choose_engine(state, wanted, in_git))
        self.ledger = Ledger(self.database, MAIN)
        self.ledger.workspaces.add_if_missing(MAIN)
        self.engine = open_engine(self.database.engine, state, wanted.store)
        self.engine.ref_prefix = self.settings.ref_prefix
        self.engine.prepare()
        self.keys = Keys(
            wanted.state if self.database.is_sealed else None,
            wanted.store if self.engine.name == "sealed" else None,
            wanted.quarantine if self.ledger.project.quarantine_is_sealed() else None,
        )
        self.state_seal = keyring.seal_of(self.keys.state)
        self.quarantine = Quarantine(state.quarantine, self.settings, keyring.seal_of(wanted.quarantine))
        shutil.rmtree(state.scratch, ignore_errors=True)
        os.mkdir(state.scratch)
        # A place for temporary plain files. With encryption it is in memory, if the system has such a place.
        self.scratch = (
            next(filter(os.path.isdir, _IN_MEMORY), state.scratch) if any(wanted) else state.scratch
        )
        # Called under the lock when a setting changes which files are captured or kept.
        self.keeping_listeners: list[Callable[[], None]] = []
        # Held by whatever writes the ledger or the store. Reading needs no lock.
        self.lock = threading.RLock()
        # Called during a long capture with the number of files read so far.
        self.progress_listeners: list[Callable[[int], None]] = []
        # The store's size when it was last measured, minus what the engine had written by then.
        self.measured: int | None = None

    @property
    def vault(self) -> Vault:
        """Where the files of the project's repositories are kept."""
        return Vault(self.state.vault, self.engine, self.settings, in_clear=self.keys.store is None)

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Take the lock for a user's command, which fails with WORKSPACE_BUSY if the wait is too long."""
        if not self.lock.acquire(
            timeout=min(self.settings.workspace_lock_timeout_ms / 1000, threading.TIMEOUT_MAX)
        ):
            hint = "Try again when it is done, or raise workspaceLockTimeoutMs."
            raise TmfsError("WORKSPACE_BUSY", "Another checkpoint, restore or prune is still running.", hint)
        try:
            self.check_settings()
            yield
        finally:
            self.lock.release()

    def follow_settings(self) -> None:
        """Take in any change to the settings. A bad one is kept for `check_settings`."""
        if (sources := configuration.fingerprint(self.state)) == self._sources:
            return
        with self.lock:
            try:
                settings, self._problem = configuration.load(self.state), None
            except TmfsError as error:
                settings, self._problem = self.settings, error
            old, self.settings, self._sources = self.settings, settings, sources
            self.preserved, self.quarantine.settings = PreservedPaths(settings), settings
            self.engine.ref_prefix = settings.ref_prefix
            if any(getattr(old, name) != getattr(settings, name) for name in _DECIDE_WHAT_IS_KEPT):
                for listener in self.keeping_listeners:
                    listener()

    def check_settings(self) -> None:
        """Refuse new work while the settings are bad, or ask for encryption that is not in force."""
        if self._problem:
            raise self._problem.with_traceback(None)
        for role, key in self.keys._asdict().items():
            if keyring.variable_of(self.settings, role) and key is None:
                raise TmfsError(
                    "RESTART_NEEDED",
                    f"{keyring.ROLES[role].setting}KeyEnv is set, and this history is not encrypted yet.",
                    "Run `tmfs unmount`, close any agent here, and run `tmfs mount` with the key exported.",
                )
