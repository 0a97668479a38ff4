"""An adopt brings the fork's own work, through either side's renames, and takes a database whole."""

import sqlite3
from contextlib import closing

from support.trees import lines

TREE = {"src/a": lines(), "src/b": "b\n", "doc/x": lines()}


def test_it_follows_both_sides_renames_and_a_later_undo_follows_it(spaces):
    space = spaces(TREE)
    space.agent("sed -i '2s/.*/agent/' src/a; echo n > src/n")
    fork = space.fork()
    fork.human("mv src lib; mv lib/a lib/c; sed -i '6s/.*/fork/' lib/c doc/x; echo y > doc/y")
    space.human("mv doc manual; sed -i '10s/.*/mine/' src/a; echo m > src/m")
    before = space.exact()
    space.do("adopt", "alt")
    rest = {"lib/b": "b\n", "lib/m": "m\n", "manual/x": lines(l6="fork"), "manual/y": "y\n"}
    assert space.texts() == rest | {"lib/c": lines(l2="agent", l6="fork", l10="mine"), "lib/n": "n\n"}
    space.do("undo", "--merge")
    assert space.texts() == rest | {"lib/c": lines(l6="fork", l10="mine")}
    space.do("redo")
    space.do("redo")
    assert space.exact() == before


def test_it_does_not_bring_back_what_was_undone_since_the_fork_was_made(spaces):
    space = spaces(TREE)
    space.agent("rm src/b; echo n > src/n")
    space.fork().human("echo f > f")
    space.do("undo")
    space.do("adopt", "alt")
    assert space.texts() == TREE | {"f": "f\n"}


def test_a_database_is_adopted_whole_and_never_while_it_is_open(spaces):
    space = spaces(TREE)

    def rows(place, sql="SELECT 1"):
        with closing(sqlite3.connect(place / "t.sqlite", isolation_level=None)) as database:
            database.execute(sql).fetchall()
            return [x for (x,) in database.execute("SELECT x FROM t")]

    with closing(sqlite3.connect(space / "t.sqlite", isolation_level=None)) as server:
        server.executescript("PRAGMA journal_mode = wal; CREATE TABLE t (x); INSERT INTO t VALUES (1)")
        fork = space.fork()
        assert rows(fork) == [1]
        assert space.do("adopt", "alt")["changes"] == []
        rows(fork, "INSERT INTO t VALUES (2)")
        done = space.do("adopt", "alt", "--force")
        assert done["changes"] == [] and [left["path"] for left in done["left"]] == ["t.sqlite"]
    assert rows(space) == [1]
    space.do(*done["left"][0]["command"].split()[1:])
    assert rows(space) == [1, 2]
