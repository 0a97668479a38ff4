"""What a workspace and its forks share: the ledger, the store, and one lock."""

from __future__ import annotations

import os
import shutil
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from tmfs.ledger.database import Database
from tmfs.settings import PreservedPaths, Settings
from tmfs.state import MAIN, State
from tmfs.store.engines import open_engine
from tmfs.store.quarantine import Quarantine

if TYPE_CHECKING:
    from tmfs.timeline.workspace import Workspace


class Project:
    def __init__(self, state: State, in_git: Callable[[], bool]) -> None:
        self.state = state
        self.settings = Settings()
        self.preserved = PreservedPaths(self.settings)
        self.database = Database(state.ledger)
        self.database.create_or_check(lambda: "git" if in_git() else "manifest")
        self.database.run("INSERT OR IGNORE INTO workspaces (name, branch) VALUES (?, ?)", MAIN, MAIN)
        self.engine = open_engine(self.database.engine, state.store)
        self.engine.prepare()
        self.quarantine = Quarantine(state.quarantine, self.settings)
        shutil.rmtree(state.scratch, ignore_errors=True)
        os.mkdir(state.scratch)
        # The open ones, each after its parent.
        self.workspaces: dict[str, Workspace] = {}
        # Held by whatever writes the ledger or the store. Reading needs no lock.
        self.lock = threading.RLock()
        # Those who want to hear how many files a long capture has read.
        self.progress_listeners: list[Callable[[int], None]] = []
