"""Databases, huge files and edits from beneath the mount go back exactly."""

import mmap
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from support import trees

MIB = 1 << 20
FILL = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 600)
insert into t select i, randomblob(4000) from n"""


def rows(space):
    with closing(sqlite3.connect(space / "data/app.db")) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        return database.execute("select * from t order by 1, 2").fetchall()


def sql(mode, statement):
    script = f"import sqlite3; sqlite3.connect('data/app.db').executescript('pragma journal_mode={mode}; {statement}')"
    return f'{sys.executable} -c "{script}"'


@pytest.mark.parametrize("mode", ["delete", "truncate", "persist", "memory", "off", "wal"])
def test_a_database_that_the_users_program_had_open_goes_back_turn_by_turn(space, mode):
    versions = []
    with closing(sqlite3.connect(space / "data/app.db", isolation_level=None)) as server:
        server.executescript(f"pragma journal_mode={mode}; create table t(id, content); {FILL}")
        server.executescript("pragma wal_checkpoint; insert into t values (601, 'only in the log')")
        for statement in (
            "update t set content = 0 where id % 100 = 0",
            "delete from t where id > 5; vacuum",
        ):
            versions.append(server.execute("select * from t order by 1, 2").fetchall())
            space.agent(sql(mode, statement))
    after = rows(space)
    assert len(after) == 5
    for expected in reversed(versions):
        assert space.do("undo")["left"] == []
        assert rows(space) == expected


def test_a_small_write_to_a_huge_file_is_undone_and_redone(space):
    def content():
        with open(space / "data/huge", "rb") as file:
            return os.fstat(file.fileno()).st_size, [os.pread(file.fileno(), 6, at) for at in (0, 7 << 30)]

    with open(space / "data/huge", "wb") as file:
        file.write(b"header")
        file.truncate(10 << 30)
    before = content()
    space.agent("for at in 1 7G; do printf new | dd of=data/huge bs=1 seek=$at conv=notrunc; done")
    after = content()
    assert after == (10 << 30, [b"hnewer", b"new\0\0\0"])
    for command, expected in [("undo", before), ("redo", after), ("undo", before)]:
        space.do(command)
        assert content() == expected
    assert space.do("storage")["parts"]["quarantine"] < 100_000
    assert (space / "data/huge").stat().st_blocks < 200


def test_mapped_writes_are_kept_as_of_the_checkpoint(space):
    (space / "data/mapped").write_bytes(original := os.urandom(2 * MIB))
    with open(space / "data/mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[MIB : MIB + 5] = b"first"
        space.checkpoint()
        mapping[MIB : MIB + 5] = b"later"
    space.agent("rm data/mapped")
    space.do("undo")
    assert (space / "data/mapped").read_bytes() == original[:MIB] + b"later" + original[MIB + 5 :]
    space.do("recover", "data/mapped")
    assert (space / "data/mapped").read_bytes() == original[:MIB] + b"first" + original[MIB + 5 :]


def test_a_deleted_file_comes_back_as_it_was_although_a_program_went_on_writing_it(space):
    with open(space / "data/a.csv", "r+b", buffering=0) as file:
        space.agent("rm data/a.csv")
        file.write(b"written after the deletion")
    space.do("undo")
    assert (space / "data/a.csv").read_text() == "1,2\n"


def test_edits_from_beneath_the_mount_merge_and_can_be_recovered(spaces):
    space = spaces(mount=None)
    beneath = subprocess.Popen(
        ["sh"], cwd=space.path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    with beneath:
        space.do("mount")
        with space.turn() as call:
            call("sed -i 's/^line 2$/agent/' app.py")
            time.sleep(1.5)
            assert (
                beneath.communicate("sed -i 's/^line 10$/human/' app.py; echo oops > .env; echo done")[0]
                == "done\n"
            )
    space.do("undo", "--merge")
    space.do("recover", ".env")
    assert [space.texts()[path] for path in ("app.py", ".env")] == [trees.lines(l10="human"), "TOKEN=1\n"]
