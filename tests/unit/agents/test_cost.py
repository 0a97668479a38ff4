"""A turn's bookkeeping costs the same however much history there is. Work is counted, not timed."""

import os
from contextlib import closing, contextmanager

import pytest
from support import trees
from support.ledgers import add_call, add_turn

from tmfs.agents import lifecycle
from tmfs.agents.reflection import Advisor
from tmfs.effects import detection
from tmfs.ledger.events import ABSENT, Op, Write, Writer
from tmfs.ledger.turns import Outcome
from tmfs.ledger.writes import Author, Evidence
from tmfs.protocol.requests import CallInfo, SessionInfo
from tmfs.state import state_of
from tmfs.system import processes
from tmfs.system.processes import Process
from tmfs.workspace import mounting
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces


@pytest.fixture
def opened(tmp_path):
    """A project that is tracked with no mount, within this process."""
    trees.build(root := tmp_path / "work", {"src/a": "0"})
    os.makedirs((state := state_of(str(root))).directory)
    project = Project(state, in_git=lambda: False)
    workspaces = Workspaces(project, str(root))
    with closing(project.database), closing(workspaces.main):
        project.database.run("PRAGMA synchronous = OFF")
        mounting.start(workspaces.main, mounted=False)
        yield project, workspaces, root


@contextmanager
def sqlite_steps(project):
    steps, connection = [], project.database._connection
    connection.set_progress_handler(lambda: steps.append(None) or False, 1)
    try:
        yield steps
    finally:
        connection.set_progress_handler(None)


def add_history(ledger, count):
    """Turns in one long conversation and in many short ones, each with a call, a writer and writes."""
    tree = ledger.checkpoints.latest().tree
    with ledger.transaction():
        for _ in range(count):
            for session in ("long", f"short-{ledger.checkpoints.next_id()}"):
                turn = add_turn(ledger, session, tree=tree)
                call = add_call(ledger, turn, f"call-{turn.id}", outcome=Outcome.SUCCESS)
                writer = ledger.writes.register(Writer(1, "sh", (Process(turn.id, 1),)))
                author = Author(Evidence.STAMP, writer, turn.id, call.id)
                paths = (b"src/a", b"old/%d" % turn.id)
                ledger.writes.add((Write(0, Op.WRITE, path, ABSENT, 1), author) for path in paths)
                ledger.turns.add_paths(turn.id, paths)


def one_turn(project, workspaces, root):
    workspace, agent = workspaces.main, processes.identify(os.getpid())
    turn, _ = lifecycle.begin_turn(project, workspaces, workspace, SessionInfo("long", "test"), "", agent)
    stamp = lifecycle.begin_call(workspace, turn.id, CallInfo("call", "bash"), agent)
    (root / "src/a").write_text(str(turn.id))
    lifecycle.end_call(workspace, stamp, Outcome.SUCCESS)
    assert lifecycle.end_turn(workspace, turn.id, Outcome.FAILED).changed == 1
    ledger = workspace.ledger
    opening = ledger.checkpoints.get(turn.opening)
    detection.left_behind(ledger, opening)
    position = ledger.turns.position("long", opening.id)
    assert Advisor(ledger, project.engine, project.settings).for_model(opening, "long", position)


def test_a_turn_takes_no_more_work_after_ten_times_the_history(opened):
    counts = []
    for added in (20, 180):
        add_history(opened[0].ledger, added)
        one_turn(*opened)  # This one takes in the made-up history.
        with sqlite_steps(opened[0]) as steps:
            one_turn(*opened)
        counts.append(len(steps))
    assert counts[1] < 1.1 * counts[0]
