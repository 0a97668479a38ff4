"""Versions that are ranges over other versions, and SQLite's logs."""

import random
from contextlib import closing

import apsw
import pytest

from tmfs.restore.planner import databases
from tmfs.restore.versions.content import InMemory, Patch, Patched, same_content
from tmfs.restore.versions.versions import File
from tmfs.store.entry import Kind


class Counted(InMemory):
    read_bytes = 0

    def read(self, ranges):
        for data in super().read(ranges):
            self.read_bytes += len(data)
            yield data


def patch(offset, data):
    return Patch(offset, len(data), lambda: data)


@pytest.mark.parametrize("seed", range(200))
def test_layers_of_patches_read_as_if_each_had_been_written(seed):
    chance = random.Random(seed)
    expected = chance.randbytes(chance.randrange(60))
    content = InMemory(expected)
    for layer in range(chance.randint(1, 5)):
        size = chance.randrange(80)
        patches = [
            patch(chance.randrange(90), chance.randbytes(chance.randint(1, 20)))
            for _ in range(chance.randrange(4))
        ]
        data = bytearray(expected[:size].ljust(200, b"\0"))
        for each in reversed(patches):
            data[each.offset : each.offset + each.length] = each.data()
        earlier, earlier_bytes = content, expected
        content, expected = Patched(content, size, patches, layer), bytes(data[:size])
        assert content.whole() == expected
        assert same_content(content, earlier) == (expected == earlier_bytes)
        assert same_content(content, InMemory(expected))


def test_comparing_two_versions_of_a_large_file_reads_only_their_patches():
    base = Counted(bytes(8 << 20))
    one, other = (Patched(base, base.size, [patch(5 << 20, data)], data) for data in (b"\0\0", b"\0x"))
    assert same_content(one, base) and not same_content(one, other)
    assert base.read_bytes == 8


def files_of(path):
    def version(ending):
        file = path.with_name(path.name + ending.decode())
        return File(Kind.FILE, 0o644, InMemory(file.read_bytes())) if file.exists() else None

    return {ending: version(ending) for ending in (b"", databases.WAL, databases.JOURNAL)}


def test_moving_the_log_into_a_database_changes_no_row(tmp_path):
    path = tmp_path / "a.db"
    with closing(apsw.Connection(str(path))) as database:
        database.execute("PRAGMA journal_mode = WAL; CREATE TABLE t (x)").fetchall()
        database.execute("INSERT INTO t VALUES (zeroblob(50000)); PRAGMA wal_checkpoint(RESTART)").fetchall()
        earlier = files_of(path)
        database.execute("INSERT INTO t VALUES (1)")
        logged = files_of(path)
        database.execute("PRAGMA cache_size = 1; BEGIN; INSERT INTO t VALUES (zeroblob(90000))")
        uncommitted = files_of(path)
    folded = files_of(path)
    assert (
        folded[databases.WAL] is None
        and uncommitted[databases.WAL].content.size > logged[databases.WAL].content.size
    )
    assert databases.same_rows(logged, folded) and databases.same_rows(uncommitted, folded)
    assert not databases.same_rows(earlier, folded)
