"""Plans for `prune` and `drop`: a promise that the command does just what its preview showed, or nothing."""

from typing import NamedTuple, TypeVar

import msgspec

from tmfs.ledger.checkpoints import NOWHERE
from tmfs.ledger.plans import invalid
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


def issue(project: Project, plan: PrunePlan | DropPlan) -> tuple[str, float | None]:
    """Save a plan, and return its id and when it expires."""
    # It is saved under no workspace, so that a restore never takes it for one of its own.
    saved = project.ledger.of(NOWHERE).plans.issue(
        msgspec.msgpack.encode(plan), b"", project.settings.restore_plan_ttl_ms
    )
    return saved.id, saved.expires


def spend(project: Project, id: str, kind: type[_Plan]) -> _Plan:
    saved = project.ledger.of(NOWHERE).plans.spend(id)
    try:
        return msgspec.msgpack.decode(saved.options, type=kind)
    except msgspec.ValidationError:
        raise invalid(f"The plan {saved.id} was made for another command.") from None
