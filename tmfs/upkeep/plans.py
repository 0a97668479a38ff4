"""Plans for `prune` and `drop`: a promise that the command does just what its preview showed, or nothing."""

import os
import time
from typing import NamedTuple, TypeVar

import msgspec

from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import NOWHERE
from tmfs.ledger.plans import SavedPlan
from tmfs.paths import without_surrogates
from tmfs.upkeep.pruning import Removal, Survey
from tmfs.workspace.project import Project


class PrunePlan(NamedTuple):
    """The checkpoints that a prune removes, by the reason that each may go, and the ledger rows that go too."""

    old: list[int]
    abandoned: list[int]
    horizons: dict[str, int]

    @classmethod
    def choose(cls, survey: Survey, keep: int, before: float, *, abandoned: bool) -> "PrunePlan":
        old = survey.removable(keep, lambda checkpoint: checkpoint.time <= before)
        strays = survey.abandoned() if abandoned else []
        return cls([c.id for c in old], [c.id for c in strays], survey.horizons([*old, *strays]))

    def removal(self, survey: Survey) -> Removal:
        """Later checkpoints are never added to a plan. It is refused if one of its own has come into use."""
        removable, abandoned = ({c.id for c in found} for found in (survey.removable(), survey.abandoned()))
        if not (removable.issuperset(self.old) and abandoned.issuperset(self.abandoned)):
            raise invalid("A checkpoint that the preview listed has come into use since.")
        planned = {*self.old, *self.abandoned}
        going = [checkpoint for checkpoint in survey.checkpoints if checkpoint.id in planned]
        allowed = survey.horizons(going)
        return Removal(going, {name: min(last, allowed.get(name, 0)) for name, last in self.horizons.items()})


class DropPlan(NamedTuple):
    """A fork as its preview found it."""

    branch: str
    tree: bytes
    # The work that the preview listed, as JSON.
    work: str


_Plan = TypeVar("_Plan", PrunePlan, DropPlan)


def invalid(why: str) -> TmfsError:
    return TmfsError("RESTORE_PLAN_INVALID", f"{why} Nothing was changed.", "Preview again for a new plan.")


def issue(project: Project, plan: PrunePlan | DropPlan) -> tuple[str, float | None]:
    """Save a plan, and return its id and when it expires."""
    lifetime = project.settings.restore_plan_ttl_ms
    id, expires = f"plan_{os.urandom(8).hex()}", time.time() + lifetime / 1000 if lifetime else None
    # It is saved under no workspace, so that a restore never takes it for one of its own.
    project.ledger.of(NOWHERE).plans.add(SavedPlan(id, msgspec.msgpack.encode(plan), b"", expires))
    return id, expires


def spend(project: Project, id: str, kind: type[_Plan]) -> _Plan:
    """Return a saved plan. Its first use ends it, so that a retry cannot act twice."""
    saved = project.ledger.of(NOWHERE).plans.take(without_surrogates(id.strip()))
    if saved is None:
        raise invalid(f"The plan {id!r} is unknown, or has been used.")
    if saved.expires is not None and saved.expires < time.time():
        raise invalid(f"The plan {saved.id} has expired.")
    try:
        return msgspec.msgpack.decode(saved.options, type=kind)
    except msgspec.ValidationError:
        raise invalid(f"The plan {saved.id} was made for another command.") from None
