"""Which checkpoints and writes a prune may remove."""

import time

from support.ledgers import add_checkpoint, add_turn

from tmfs.ledger.effects import Effect, EffectStatus
from tmfs.ledger.events import ABSENT, Op, Write
from tmfs.ledger.restores import RestoreCommand, RestoreState, Reversal
from tmfs.ledger.writes import Author, Evidence
from tmfs.upkeep.pruning import RECENT_RESCUE_SECONDS, Survey


def ids(checkpoints):
    return [checkpoint.id for checkpoint in checkpoints]


def write_and_checkpoint(ledger, **columns):
    ledger.writes.add([(Write(0, Op.CREATE, b"file", ABSENT, None), Author(Evidence.FOREIGN))])
    return add_checkpoint(ledger, **columns)


def test_what_is_pinned_is_never_removable(ledger):
    plain = add_checkpoint(ledger)
    old_rescue = add_checkpoint(ledger, "rescue", time=time.time() - RECENT_RESCUE_SECONDS - 1)
    add_checkpoint(ledger, "rescue"), add_checkpoint(ledger, label="named")
    ledger.effects.save(
        Effect("e", add_checkpoint(ledger).id, "", "", "", False, None, EffectStatus.UNKNOWN, 0)
    )
    ledger.workspaces.add_fork("alt", "main", add_checkpoint(ledger).id, b"tree", 0, 0)
    add_turn(ledger, outcome="running"), add_checkpoint(ledger)
    assert ids(Survey(ledger).removable()) == [plain.id, old_rescue.id]


def test_a_turn_that_keeps_its_end_keeps_its_start(ledger):
    first, _ = add_turn(ledger), add_turn(ledger)
    assert ids(Survey(ledger).removable(1)) == [first.opening, first.closing]


def test_an_undone_line_is_abandoned_unless_it_was_adopted(ledger):
    start, undone = add_checkpoint(ledger), add_checkpoint(ledger)
    adopted = add_checkpoint(ledger, parent=start.id)
    add_checkpoint(ledger, "adopt", parent=start.id, merged=adopted.id)
    assert ids(Survey(ledger).abandoned()) == [undone.id]


def test_writes_go_up_to_the_oldest_checkpoint_that_can_still_be_undone_from(ledger):
    going, _, staying, _ = (
        write_and_checkpoint(ledger, label=label) for label in (None, "named", None, None)
    )
    assert Survey(ledger).horizons([going]) == {"main": staying.captured}
    assert Survey(ledger).horizons([]) == {"main": 0}


def test_a_restore_stays_while_a_write_that_it_took_out_does(ledger):
    rescue = write_and_checkpoint(ledger, kind="rescue")
    facts = {"timeline": None, "reverses": None, "moved": False, "staging": b"", "steps": []}
    id = ledger.restores.begin(RestoreCommand.UNDO, target=rescue.id, rescue=rescue.id, **facts).id
    ledger.restores.commit(id, rescue.captured, [Reversal((rescue.captured,), ())], b"")
    ledger.restores.advance(id, RestoreState.DONE)
    ledger.maintenance.remove_checkpoints([rescue])
    ledger.maintenance.remove_unreferenced()
    assert ledger.restores.find(id)
    ledger.maintenance.remove_writes("main", rescue.captured)
    ledger.maintenance.remove_unreferenced()
    assert ledger.restores.find(id) is None


def test_children_of_removed_checkpoints_join_the_nearest_ancestor(ledger):
    root, side = add_checkpoint(ledger), add_checkpoint(ledger, branch="alt")
    going = [add_checkpoint(ledger, "adopt", parent=root.id, merged=side.id), add_checkpoint(ledger)]
    child = add_checkpoint(ledger)
    ledger.maintenance.remove_checkpoints(going)
    assert ledger.checkpoints.get(child.id) == child._replace(parent=root.id, merged=side.id)
