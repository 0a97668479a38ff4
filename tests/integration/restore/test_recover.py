"""Any file, as it was at any checkpoint."""

import sqlite3
from contextlib import closing

import pytest


def test_repeating_recover_walks_further_back(space):
    space.agent("echo two > .env")
    space.human("echo three > .env")
    space.agent("rm .env")
    for expected in ("three\n", "two\n", "TOKEN=1\n"):
        space.do("recover", ".env")
        assert space.texts()[".env"] == expected
    assert "--list" in space.refused("NOTHING_TO_RECOVER", "recover", ".env").hint
    space.human("echo oops > .env")
    space.do("recover", ".env")
    assert space.texts()[".env"] == "TOKEN=1\n"


@pytest.mark.parametrize("path", [".env", "notes.txt"])
def test_each_listed_version_and_each_checkpoint_can_be_reached(space, path):
    texts = {"c1": space.texts()[path]}
    for number in range(1, 4):
        space.human(f"echo {'x' * number * 10} > {path}")
        texts[space.checkpoint()] = space.texts()[path]
    space.human(f"rm {path}")
    versions = space.do("recover", path, "--list")["versions"]
    assert [(v["checkpoint"], v["size"]) for v in versions] == [
        (c, len(t)) for c, t in reversed(texts.items())
    ]
    for name, checkpoint in [
        *((v["id"], v["checkpoint"]) for v in versions),
        *((c, c) for c in reversed(texts)),
    ]:
        space.do("recover", path, "--at", name)
        assert space.texts()[path] == texts[checkpoint]
    space.refused("NOTHING_TO_RECOVER", "recover", path, "--at", "v99999")
    space.refused("CHECKPOINT_NOT_FOUND", "recover", path, "--at", "nonsense")


def test_a_directory_comes_back_as_of_a_checkpoint_and_keeps_newer_files(space):
    space.human("echo 5,6 > data/a.csv")
    taken, expected = space.checkpoint(), space.texts() | {"data/new": "new\n"}
    space.human("echo 7,8 > data/a.csv; rm -r data/more; echo new > data/new")
    space.do("recover", "data", "--at", taken)
    assert space.texts() == expected


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_that_the_users_own_server_wiped_comes_back_once_it_is_closed(spaces, mode):
    space = spaces({".gitignore": "*.db*\n"})

    def rows():
        with closing(sqlite3.connect(space / "app.db")) as database:
            return database.execute("SELECT count(*) FROM t").fetchone()[0]

    with closing(sqlite3.connect(space / "app.db", isolation_level=None)) as server:
        server.executescript(f"PRAGMA journal_mode = {mode}; CREATE TABLE t (x); INSERT INTO t VALUES (1)")
        first = space.checkpoint()
        server.execute("INSERT INTO t VALUES (2), (3)")
        space.checkpoint()
        server.execute("DELETE FROM t")
        with pytest.raises(Exception, match="a database that is open"):
            space.do("recover", "app.db")
    for expected in (3, 1):
        space.do("recover", "app.db")
        assert rows() == expected
    space.do("recover", "app.db", "--at", "c3")
    assert rows() == 3
    space.do("recover", "app.db", "--at", first)
    assert rows() == 1
