"""How much of a branch a workspace has adopted."""

from tmfs.ledger import restores
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import RestoreCommand


def parting_point(ledger: Ledger, head: Checkpoint) -> Checkpoint | None:
    """The newest ancestor of `head` whose work the workspace has, or had when the fork was made.

    What it has undone since is its own later change, which an adopt must not reverse.
    """
    checkpoints, withdrawn = ledger.checkpoints, _withdrawn_adopts(ledger)
    forked = ledger.of(head.workspace).checkpoints.first() if head.workspace != ledger.workspace else None
    then = (
        forked
        and forked.kind is CheckpointKind.FORK
        and checkpoints.previous(forked._replace(workspace=ledger.workspace))
    )
    found = (
        checkpoints.common_ancestor(ours, head, withdrawn) for ours in (checkpoints.latest(), then) if ours
    )
    return max(filter(None, found), default=None)


def _withdrawn_adopts(ledger: Ledger) -> set[int]:
    """The results of adopts whose changes have all been taken out. They no longer count as merges."""
    adopts = [each for each in ledger.restores.of_command(RestoreCommand.ADOPT) if each.position is not None]
    out = restores.taken_out(ledger.restores.reversals_since(adopts[0].position or 0)) if adopts else set()
    withdrawn = set()
    for each in adopts if out else ():
        if result := ledger.checkpoints.find(each.result):
            rows = ledger.writes.between(each.position or 0, result.captured)
            if (written := {row.id for row in rows if row.restore == each.id}) and written <= out:
                withdrawn.add(result.id)
    return withdrawn
