"""What the graph says about restores: what each one was of, and which turns stand reverted."""

from collections.abc import Iterator

from tmfs.ledger import restores
from tmfs.ledger.checkpoints import name_of
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import Restore, RestoreCommand
from tmfs.protocol.replies.browsing import RestoreFacts, RevertedTurn
from tmfs.restore import selection


def result_of(restore: Restore) -> int:
    """The checkpoint just after a restore. tmfs 0.1.0 did not record it, and always took it right after the rescue."""
    return restore.result or restore.rescue + 1


def restore_json(ledger: Ledger, restore: Restore) -> RestoreFacts:
    taken, target = selection.turns_taken_by(restore), ledger.checkpoints.find(restore.target)
    turns = list(filter(None, map(ledger.turns.turn, sorted(taken.turns) if taken else ())))
    earlier = ledger.restores.find(restore.reverses)
    return {
        "id": restore.name,
        "result": name_of(result_of(restore)),
        "turns": [turn.number for turn in turns],
        "partial": taken is not None and taken.partial,
        "session": turns[-1].session if turns else None,
        "checkpoint": name_of(restore.target),
        "branch": target and target.branch,
        "reverses": earlier and earlier.name,
    }


def reverted_turns(ledger: Ledger) -> Iterator[RevertedTurn]:
    """A turn counts as reverted for as long as the writes that a revert took out stay out, whatever came later."""
    reverts = [
        each for each in ledger.restores.of_command(RestoreCommand.REVERT) if each.position is not None
    ]
    if not reverts:
        return
    later = ledger.restores.reversals_since(reverts[0].position or 0)
    out, by_id = restores.taken_out(later), {reversals.id: reversals for reversals in later}
    wholly: dict[int, bool] = {}
    for revert in reverts:
        own, taken = restores.taken_out([by_id[revert.id]]), selection.turns_taken_by(revert)
        for turn in taken.turns if taken and own & out else ():
            wholly[turn] = wholly.get(turn, False) or (taken is not None and not taken.partial and own <= out)
    yield from (RevertedTurn(turnId=turn, wholly=is_whole) for turn, is_whole in wholly.items())
