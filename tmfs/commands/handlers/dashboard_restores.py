"""What the graph says about restores: what each one was of, and which turns stand reverted."""

from collections.abc import Collection, Iterator

from tmfs.ledger import restores
from tmfs.ledger.checkpoints import name_of
from tmfs.ledger.events import Op
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import Restore, RestoreCommand
from tmfs.ledger.turns import Turn
from tmfs.paths import ancestors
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


def reverted_turns(ledger: Ledger, shown: Collection[int] = ()) -> Iterator[RevertedTurn]:
    """A turn counts as reverted for as long as the writes that a revert took out stay out, whatever came later.

    For the turns in `shown`, which a conversation still has, so does an undo in a branch of that conversation.
    """
    undos = ledger.restores.of_command(RestoreCommand.UNDO) if shown else []
    undos = [u for u in undos if (taken := selection.turns_taken_by(u)) and not taken.turns.isdisjoint(shown)]
    reverts = sorted(
        each
        for each in (*ledger.restores.of_command(RestoreCommand.REVERT), *undos)
        if each.position is not None
    )
    if not reverts:
        return
    later = ledger.restores.reversals_since(reverts[0].position or 0)
    out, reverted = restores.taken_out(later), set[int]()
    for revert in reverts:
        taken = selection.turns_taken_by(revert)
        if taken and out & restores.taken_out(each for each in later if each.id == revert.id):
            reverted |= taken.turns
    for turn in filter(None, map(ledger.turns.turn, sorted(reverted))):
        yield RevertedTurn(turnId=turn.id, wholly=_is_all_out(ledger, turn, out))


def _is_all_out(ledger: Ledger, turn: Turn, out: set[int]) -> bool:
    """Whether, for each path that the turn changed, its last write there has been taken out."""
    opening, closing = map(ledger.checkpoints.find, (turn.opening, turn.closing))
    rows = ledger.writes.between(opening.captured, closing.captured) if opening and closing else []
    own = [row for row in rows if row.turn == turn.id and row.op is not Op.TOUCH]
    # When a directory's move is taken out, the moves of its files go with it.
    moved_back = {row.path for row in own if row.other and row.id in out}
    is_out = {
        row.path: row.id in out or (row.other is not None and not moved_back.isdisjoint(ancestors(row.path)))
        for row in own
    }
    return all(is_out.get(path, False) for path in ledger.turns.paths(turn.id))
