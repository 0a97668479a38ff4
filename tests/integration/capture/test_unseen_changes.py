"""An ignored file that changes while nothing is watching gets a row all the same."""

import os
import time
from contextlib import closing

from tmfs.capture import unseen
from tmfs.ledger.database import Database
from tmfs.ledger.events import UNOBSERVED, Before, Op, Was, Write
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.writes import Author, Evidence
from tmfs.state import MAIN


def unobserved(space):
    space.checkpoint()
    with closing(Database(space.state)) as database:
        return [
            (row.op, row.path) for row in Ledger(database, MAIN).writes.since(0) if row.before == UNOBSERVED
        ]


def test_only_what_changed_while_unmounted_gets_a_row(space, tmp_path):
    space.agent(
        """cd data; for name in edited deleted linked slow same; do echo 1 > $name; done; rm a.csv
        (echo 1; sleep 0.1; echo 2) >> slow; ln same twin; sleep 0.1; rm twin
        echo 1 > more/behind; mv more real; ln -s real more"""
    )
    space.do("stop")
    space.human(
        f"sleep 0.05; cd data; echo 2 > edited; rm deleted; echo 3 > a.csv; ln linked {tmp_path}/twin"
    )
    space.do("mount")
    expected = [(Op.CREATE, b"data/a.csv"), (Op.DELETE, b"data/deleted"), (Op.WRITE, b"data/edited")]
    assert sorted(unobserved(space)) == expected
    space.do("stop")
    space.do("mount")
    assert sorted(unobserved(space)) == expected


def test_a_write_during_a_gap_shows_the_change_that_came_before_it(space):
    space.agent("echo more >> .env; echo more >> data/a.csv")
    time.sleep(0.05)
    now, author = time.time(), Author(Evidence.FOREIGN, 1)
    found = {b".env": int(now * 1e9) - 1000, b"data/a.csv": os.stat(space / "data/a.csv").st_mtime_ns}
    rows = [
        (Write(now, Op.WRITE, path, Before(Was.PREFIX, 0o100644, size=1, modified=modified), 1), author)
        for path, modified in found.items()
    ]
    with closing(Database(space.state)) as database:
        first, *rest = unseen.with_unseen(Ledger(database, MAIN).writes, rows)
    assert (first[0].path, first[0].before, rest) == (b".env", UNOBSERVED, rows)
