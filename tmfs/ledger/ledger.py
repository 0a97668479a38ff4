"""The ledger's tables, gathered in one object for each workspace."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from tmfs.ledger.checkpoints import Checkpoints
from tmfs.ledger.database import Database
from tmfs.ledger.effects import Effects
from tmfs.ledger.exposures import Exposures
from tmfs.ledger.git_history import GitHistory
from tmfs.ledger.maintenance import Maintenance
from tmfs.ledger.plans import Plans
from tmfs.ledger.project import ProjectRecord
from tmfs.ledger.restores import Restores
from tmfs.ledger.turns import Turns
from tmfs.ledger.workspaces import StatCache, WorkspaceRecord, WorkspaceRows
from tmfs.ledger.writes import Writes


class Ledger:
    """A project's ledger as one workspace sees it. Other packages reach the database only through this."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self.workspace = workspace
        self.record = WorkspaceRecord(database, workspace)
        self.stat_cache = StatCache(database, workspace)
        self.checkpoints = Checkpoints(database, workspace)
        self.writes = Writes(database, workspace)
        self.turns = Turns(database, workspace)
        self.restores = Restores(database, workspace)
        self.plans = Plans(database, workspace)
        self.git = GitHistory(database, workspace)
        # These are the same from every workspace.
        self.project = ProjectRecord(database)
        self.workspaces = WorkspaceRows(database)
        self.effects = Effects(database)
        self.exposures = Exposures(database)
        self.maintenance = Maintenance(database)

    def of(self, workspace: str) -> "Ledger":
        """The same ledger as another workspace sees it. The two share their transactions."""
        return self if workspace == self.workspace else Ledger(self._db, workspace)

    def transaction(self) -> AbstractContextManager[None]:
        """Transactions nest, and become durable when the outermost one ends."""
        return self._db.transaction()

    def after_commit(self, action: Callable[[], object]) -> None:
        """Run `action` once the present transaction is durable, and not at all if it is rolled back."""
        self._db.after_commit(action)
