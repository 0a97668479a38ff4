"""The one row that describes the whole project."""

from tmfs.ledger.database import Database


class ProjectRecord:
    """How the project's history is stored, and when it was last tidied."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def quarantine_is_sealed(self) -> bool:
        return bool(self._db.value("SELECT quarantine_sealed FROM project"))

    def mark_quarantine_sealed(self) -> None:
        self._db.run("UPDATE project SET quarantine_sealed = 1")

    def tidied(self) -> float:
        """When retention last ran to its end, or 0 if a prune was cut short and files await deletion."""
        return float(self._db.value("SELECT tidied FROM project"))

    def set_tidied(self, moment: float) -> None:
        self._db.run("UPDATE project SET tidied = ?", moment)
