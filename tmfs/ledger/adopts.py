"""How much of a branch a workspace has adopted."""

from tmfs.ledger import restores
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import RestoreCommand


def parting_point(ledger: Ledger, head: Checkpoint) -> Checkpoint | None:
    """The newest ancestor of `head` whose work the ledger's workspace has, by descent or by an adopt."""
    latest = ledger.checkpoints.latest()
    return latest and ledger.checkpoints.common_ancestor(latest, head, _withdrawn_adopts(ledger))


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
