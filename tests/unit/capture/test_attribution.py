"""Whose a write is, given who wrote it and which calls were running."""

import itertools

import pytest
from support.ledgers import add_call, add_turn

from tmfs.capture.attribution import Attribution
from tmfs.ledger.events import Writer
from tmfs.ledger.turns import Outcome
from tmfs.system.processes import Process

AGENT, OTHER_AGENT = Process(10, 50), Process(11, 50)
NEW_CHILD, OLD_CHILD, STRANGER = Process(20, 150), Process(21, 60), Process(30, 150)
numbers = itertools.count(1)


@pytest.fixture
def turn(ledger):
    return add_turn(ledger, agent=AGENT, outcome="running")


def author(ledger, *lineage, stamps=(), path=b"file"):
    found = Attribution(ledger.turns, ledger.writes).of(Writer(next(numbers), "sh", lineage, stamps), path)
    return found.evidence, found.turn, found.call


def test_a_stamp_names_the_call_while_it_runs_or_is_a_job(ledger, turn):
    call = add_call(ledger, turn, "one")
    assert author(ledger, STRANGER, stamps=("one",)) == ("stamp", turn.id, call.id)
    ledger.turns.finish_call("one", Outcome.SUCCESS, None, background=True)
    assert author(ledger, STRANGER, stamps=("one",)) == ("stamp", turn.id, call.id)
    ledger.turns.finish_call("one", Outcome.SUCCESS, None, background=False)
    assert author(ledger, STRANGER, stamps=("one",)) == ("outlived", None, call.id)


def test_only_a_child_that_started_during_the_call_is_the_calls(ledger, turn):
    call = add_call(ledger, turn, "one")
    assert author(ledger, NEW_CHILD, AGENT) == ("descent", turn.id, call.id)
    for lineage in ((OLD_CHILD, AGENT), (NEW_CHILD, OLD_CHILD, AGENT), (AGENT,), (STRANGER,)):
        assert author(ledger, *lineage) == ("foreign", None, None)


def test_an_edit_tool_claims_its_target_its_draft_and_the_directories_above(ledger, turn):
    call = add_call(ledger, turn, "edit", targets=[b"src/a.py"])
    for path in (b"src/a.py", b"src/a.py.1f.tmp", b"src"):
        assert author(ledger, AGENT, path=path) == ("descent", turn.id, call.id)
    for path in (b"src/b.py", b"src/a.pyc", b"sr"):
        assert author(ledger, AGENT, path=path) == ("foreign", None, None)


def test_overlapping_calls_give_the_turn_and_overlapping_turns_give_nothing(ledger, turn):
    add_call(ledger, turn, "one"), add_call(ledger, turn, "two")
    assert author(ledger, NEW_CHILD, AGENT) == ("descent", turn.id, None)
    add_call(ledger, add_turn(ledger, "second", AGENT, "running"), "three")
    assert author(ledger, NEW_CHILD, AGENT) == ("foreign", None, None)


def test_the_inner_call_and_the_nearer_agent_win(ledger, turn):
    add_call(ledger, turn, "outer")
    inner = add_call(ledger, turn, "inner", parent="outer")
    assert author(ledger, NEW_CHILD, AGENT) == ("descent", turn.id, inner.id)
    started = Process(12, 120)
    nested = add_call(ledger, add_turn(ledger, "nested", started, "running"), "its", began=130)
    assert author(ledger, NEW_CHILD, started, AGENT, stamps=("outer",)) == ("descent", nested.turn, nested.id)
    assert author(ledger, NEW_CHILD, OTHER_AGENT) == ("foreign", None, None)
