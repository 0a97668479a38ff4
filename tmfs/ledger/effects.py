"""The table of effects outside the files."""

from typing import Any, NamedTuple

from tmfs.ledger.checkpoints import name_of
from tmfs.ledger.database import Database

OUTSTANDING = ("unresolved", "unknown")


class Effect(NamedTuple):
    id: str
    checkpoint: int
    adapter: str
    operation: str
    failure: str
    reversible: bool
    compensation: str | None
    status: str
    recorded: float
    key: str | None = None
    attempted: float | None = None
    note: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "checkpoint": name_of(self.checkpoint),
            "adapter": self.adapter,
            "operation": self.operation,
            "failureSemantics": self.failure,
            "reversible": bool(self.reversible),
            "compensation": self.compensation,
            "status": self.status,
            "recordedAt": self.recorded,
            "compensationIdempotencyKey": self.key,
            "compensationAttemptedAt": self.attempted,
            "note": self.note,
        }


class Effects:
    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> list[Effect]:
        return self._db.all(Effect, "SELECT * FROM effects ORDER BY recorded")

    def outstanding(self) -> list[Effect]:
        return self._db.all(
            Effect, "SELECT * FROM effects WHERE status IN (?, ?) ORDER BY recorded", *OUTSTANDING
        )

    def find(self, checkpoint: int, id: str) -> Effect | None:
        return self._db.first(Effect, "SELECT * FROM effects WHERE checkpoint = ? AND id = ?", checkpoint, id)

    def save(self, effect: Effect) -> Effect:
        self._db.run(f"REPLACE INTO effects VALUES ({', '.join('?' * len(effect))})", *effect)
        return effect
