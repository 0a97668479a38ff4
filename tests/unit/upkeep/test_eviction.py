"""Which kept files leave the quarantine."""

from contextlib import closing

import msgspec
import pytest

from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.database import Database
from tmfs.ledger.events import EVICTED, OLD_DEPENDENCY, Before, Op, Was, Write, Writer
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.writes import Author, Evidence
from tmfs.settings import PreservedPaths, Settings
from tmfs.state import MAIN, State
from tmfs.system.processes import Process
from tmfs.upkeep import eviction
from tmfs.upkeep.eviction import Room

MIB = 1 << 20


class History:
    def __init__(self, database):
        self.database, self.ledger = database, Ledger(database, MAIN)
        self.now, self.sizes, self.paths = 1e9, {}, {}

    def turn(self):
        self.now += 60
        id, kind = self.ledger.checkpoints.next_id(), CheckpointKind.TURN_START
        self.ledger.checkpoints.add(
            Checkpoint(id, MAIN, MAIN, None, kind, self.now, b"", None, b"", 0, 0, b"", None, None, None)
        )

    def keep(self, path, size, was=Was.KEPT, building=False):
        self.now += 1
        name = b"%d" % len(self.paths)
        writer = self.ledger.writes.register(Writer(1, str(building), (Process(1, 1),), building=building))
        write = Write(self.now, Op.WRITE, path.encode(), Before(was, 0o100644, name, size), 1)
        self.ledger.writes.add([(write, Author(Evidence.FOREIGN, writer))])
        self.sizes[name], self.paths[self.ledger.writes.position()] = size, path

    def reasons(self, *room):
        chosen = eviction.choose(self.ledger, self.sizes, PreservedPaths(Settings()), Room(*room), self.now)
        return [(self.paths[id], before.data) for id, before in chosen.items()]

    def going(self, *room):
        return [path for path, _ in self.reasons(*room)]


@pytest.fixture
def history(tmp_path):
    with closing(Database(State(str(tmp_path)))) as database:
        database.create_or_check(lambda: "git")
        yield History(database)


def test_the_regenerable_large_and_old_go_first(history):
    history.turn()
    history.keep("old.env", MIB)
    history.keep("old.db", 10 * MIB)
    history.keep("target/old", 10 * MIB, building=True)
    history.turn()
    history.keep(".env", MIB)
    history.keep("new.db", 10 * MIB)
    history.keep("node_modules/a", 10 * MIB)
    order = ["target/old", "old.db", "node_modules/a", "new.db", "old.env", ".env"]
    for count, room in enumerate([42, 32, 22, 12, 2, 1, 0]):
        assert sorted(history.going(room * MIB, room * MIB)) == sorted(order[:count])


def test_the_last_turns_files_stay_while_they_fit_at_all(history):
    history.keep("old.env", 10)
    history.turn()
    history.keep("data.db", 95 * MIB)
    assert history.going(60 * MIB, 100 * MIB) == []
    history.turn()
    assert history.reasons(60 * MIB, 100 * MIB) == [("data.db", EVICTED.data)]


def test_dependencies_are_kept_for_recent_turns_whatever_the_room(history):
    history.turn()
    history.keep(".venv/lib/a.py", 10)
    history.keep(".env", 10)
    for _ in range(eviction.DEPENDENCY_TURNS - 1):
        history.turn()
    history.keep("web/node_modules/b.js", 10)
    assert history.going() == []
    history.turn()
    assert history.reasons() == [(".venv/lib/a.py", OLD_DEPENDENCY.data)]
    history.now += 8 * 24 * 3600
    assert history.going() == [".venv/lib/a.py", "web/node_modules/b.js"]


def test_range_logs_go_with_the_version_that_they_are_written_over(history):
    for path in ("gone.db", "gone.db", "live.db"):
        history.keep(path, 4096, Was.PATCHED)
    history.keep("gone.db", 0, Was.PREFIX)
    history.keep("gone.db", 50 * MIB)
    history.keep("gone.db", 4096, Was.PATCHED)
    history.turn()
    chosen = eviction.choose(
        history.ledger, history.sizes, PreservedPaths(Settings()), Room(MIB), history.now
    )
    assert sorted(chosen) == [1, 2, 5]


def test_the_shorter_rows_of_format_1_still_hold_their_kept_files(history):
    history.keep(".env", 10)
    history.database.run(
        "UPDATE writes SET before = ?", msgspec.msgpack.encode([Was.KEPT, 0o100644, b"name", 10])
    )
    assert [row.before.data for row in history.ledger.maintenance.references()] == [b"name"]
    assert history.ledger.writes.quarantined_paths(1) == [b".env"]
