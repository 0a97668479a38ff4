"""The table of effects outside the files."""

import enum
from typing import Any, NamedTuple

from tmfs.ledger.checkpoints import name_of
from tmfs.ledger.database import Database
from tmfs.protocol.replies.effects import EffectFacts


class EffectStatus(enum.StrEnum):
    """What has been done about an effect."""

    UNRESOLVED = "unresolved"
    UNKNOWN = "unknown"  # its adapter was called, and did not say that it had reversed it
    COMPENSATED = "compensated"
    ACKNOWLEDGED = "acknowledged"


OUTSTANDING = (EffectStatus.UNRESOLVED, EffectStatus.UNKNOWN)


class Effect(NamedTuple):
    """Something done outside the files, which no restore reverses. schema.sql describes the columns."""

    id: str
    checkpoint: int
    adapter: str
    operation: str
    failure: str
    reversible: bool
    compensation: str | None
    status: EffectStatus
    recorded: float
    key: str | None = None
    attempted: float | None = None
    note: str | None = None

    def to_json(self) -> EffectFacts:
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


def _effect(*columns: Any) -> Effect:
    effect = Effect(*columns)
    return effect._replace(status=EffectStatus(effect.status))


class Effects:
    """The declared effects of the whole project."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> list[Effect]:
        return self._db.all(_effect, "SELECT * FROM effects ORDER BY recorded")

    def outstanding(self) -> list[Effect]:
        return self._db.all(
            _effect, "SELECT * FROM effects WHERE status IN (?, ?) ORDER BY recorded", *OUTSTANDING
        )

    def find(self, checkpoint: int, id: str) -> Effect | None:
        return self._db.first(
            _effect, "SELECT * FROM effects WHERE checkpoint = ? AND id = ?", checkpoint, id
        )

    def save(self, effect: Effect) -> Effect:
        self._db.run(f"REPLACE INTO effects VALUES ({', '.join('?' * len(effect))})", *effect)
        return effect
