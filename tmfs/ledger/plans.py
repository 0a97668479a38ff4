"""The table of previews that a restore can be held to."""

import time
from typing import NamedTuple

from tmfs.ledger.database import Database


class SavedPlan(NamedTuple):
    """What a preview promised: the restore's options, and a fingerprint of what it would do."""

    id: str
    options: bytes
    fingerprint: bytes
    expires: float | None


class Plans:
    """The saved plans of one workspace."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def add(self, plan: SavedPlan) -> None:
        """Save a plan, and delete those that have expired."""
        with self._db.transaction():
            self._db.run("DELETE FROM plans WHERE expires < ?", time.time())
            self._db.insert("plans", workspace=self._workspace, **plan._asdict())

    def take(self, id: str) -> SavedPlan | None:
        """Return a plan and delete it, since each can be used only once."""
        sql = "SELECT id, options, fingerprint, expires FROM plans WHERE id = ? AND workspace = ?"
        plan = self._db.first(SavedPlan, sql, id, self._workspace)
        self._db.run("DELETE FROM plans WHERE id = ?", id)
        return plan
