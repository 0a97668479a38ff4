"""Naming what some turns or calls did to the user's repositories."""

import os
from collections.abc import Iterator

from tmfs.git import layout
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.git_history import GitChange, How, PartKind
from tmfs.ledger.ledger import Ledger
from tmfs.restore.planner.work import Turns

_SHORT_ID = 7


def git_operations(ledger: Ledger, work: Turns, base: Checkpoint) -> Iterator[tuple[bytes, str]]:
    """Each Git directory, with one thing that the work did there."""
    for change in ledger.git.since(base.id):
        is_own = change.turn in work.turns and (work.calls is None or change.call in work.calls)
        is_certain = change.restore is None and change.how not in (How.MIXED, How.UNOBSERVED)
        if is_own and is_certain and (summary := _summary(change)):
            yield change.part.directory, summary


def _summary(change: GitChange) -> str | None:
    name = os.fsdecode(change.part.name.removeprefix(layout.BRANCHES).removeprefix(b"refs/"))
    verb = "made" if change.before is None else "deleted" if change.after is None else "changed"
    match change.part.kind:
        case PartKind.REF if change.before and change.after:
            return f"moved {name} from {_short(change.before)} to {_short(change.after)}"
        case PartKind.REF | PartKind.SETTING:
            return f"{verb} {name}"
        case PartKind.STAGED if change.after is not None:
            return f"staged {name}"
        case PartKind.STASH:
            return f"{verb} a stash"
        case PartKind.DIRECTORY:
            return f"{verb} the repository"
    return None


def _short(value: bytes) -> str:
    _, is_branch, branch = value.partition(layout.BRANCHES)
    return os.fsdecode(branch if is_branch else value[:_SHORT_ID])
