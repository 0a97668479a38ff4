"""The table of previews that a restore, a prune or a drop can be held to."""

import os
import time
from typing import NamedTuple

from tmfs.errors import TmfsError
from tmfs.ledger.database import Database
from tmfs.paths import without_surrogates


class SavedPlan(NamedTuple):
    """What a preview promised: the command's options, and a fingerprint of what it would do."""

    id: str
    options: bytes
    fingerprint: bytes
    expires: float | None


def invalid(why: str) -> TmfsError:
    return TmfsError("RESTORE_PLAN_INVALID", f"{why} Nothing was changed.", "Preview again for a new plan.")


class Plans:
    """The saved plans of one workspace."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def issue(self, options: bytes, fingerprint: bytes, lifetime_ms: int) -> SavedPlan:
        """Save a new plan, and delete those that have expired. With a lifetime of 0 it never expires."""
        expires = time.time() + lifetime_ms / 1000 if lifetime_ms else None
        plan = SavedPlan(f"plan_{os.urandom(8).hex()}", options, fingerprint, expires)
        with self._db.transaction():
            self._db.run("DELETE FROM plans WHERE expires < ?", time.time())
            self._db.insert("plans", workspace=self._workspace, **plan._asdict())
        return plan

    def spend(self, id: str) -> SavedPlan:
        """Return a plan and delete it, whatever comes of its use, so that a retry cannot act twice."""
        id = without_surrogates(id.strip())
        sql = "SELECT id, options, fingerprint, expires FROM plans WHERE id = ? AND workspace = ?"
        plan = self._db.first(SavedPlan, sql, id, self._workspace)
        self._db.run("DELETE FROM plans WHERE id = ?", id)
        if plan is None:
            raise invalid(f"The plan {id!r} is unknown, or has been used.")
        if plan.expires is not None and plan.expires < time.time():
            raise invalid(f"The plan {id} has expired.")
        return plan
