"""What the recorder keeps, and what that costs."""

import errno
import os
import random
import time

import pytest
from support.unmounted import AGENT, AGENTS_CHILD, SERVER, USER, Lost

from tmfs.fs import standby
from tmfs.ledger import spool
from tmfs.ledger.events import PRESERVED, UNOBSERVED, Was
from tmfs.store.quarantine import NotKept
from tmfs.store.sealing import Seal

MIB = 1 << 20
LARGE = random.Random(0).randbytes(3 * MIB)
STAGING = ".a.1.00000000-0000-0000-0000-000000000000.tmpdir"


def kinds(work, position=0):
    return [row.before.was for row in work.rows[position:]]


def test_a_writer_owns_only_what_it_wrote_since_the_last_barrier(unmounted):
    work = unmounted()
    work.put(SERVER, "upload", b"first")
    work.put(SERVER, "upload", b"second")
    assert work.quarantine.measure() == 0
    position = work.barrier()
    work.remove(SERVER, "upload")
    assert work.version("upload", position) == b"second"


def test_the_processes_of_one_call_share_what_they_own(unmounted):
    work = unmounted()
    work.put(AGENT, "a", b"first")
    work.put(AGENTS_CHILD, "a", b"second")
    work.put(USER, "a", b"third")
    assert kinds(work) == [Was.ABSENT, Was.OWN, Was.KEPT]


def test_small_writes_to_a_huge_file_keep_each_block_once(unmounted):
    work = unmounted({"db": LARGE})
    os.truncate(work.path / "db", 10 << 30)
    first, second = work.open(SERVER, "db"), work.open(SERVER, "db")
    for handle, offset in [(first, 5000), (second, 5010), (first, 8190), (second, 9 << 30), (first, 5000)]:
        work.write(handle, offset, b"changed")
    (row,) = work.rows
    assert (row.before.was, row.before.size) == (Was.PATCHED, 10 << 30)
    ranges = work.quarantine.ranges(row.before.data)
    assert [kept[:2] for kept in ranges] == [(4096, 4096), (8192, 4096), (9 << 30, 4096)]
    assert [work.quarantine.read_range(row.before.data, kept) for kept in ranges] == [
        LARGE[4096:8192],
        LARGE[8192:12288],
        bytes(4096),
    ]
    assert work.quarantine.measure() < 9000


@pytest.mark.parametrize("size", [0, 3])
def test_cutting_a_huge_sparse_file_keeps_only_its_data(unmounted, size):
    work = unmounted({"db": LARGE}, max_kept_copy_bytes=4 * MIB)
    os.truncate(work.path / "db", 40 * MIB)
    work.change(AGENT, "db", size=size)
    work.put(AGENT, "db", b"new", 5 * MIB)
    assert work.version("db", 0) == LARGE.ljust(40 * MIB, b"\0")
    assert work.quarantine.measure() < 4 * MIB


def test_a_write_goes_ahead_when_its_ranges_do_not_fit(unmounted):
    work = unmounted({"db": LARGE}, max_kept_copy_bytes=MIB)
    handle = work.open(AGENT, "db")
    for offset in range(0, len(LARGE), MIB // 2):
        work.write(handle, offset, bytes(MIB // 2))
    assert work.live("db") == bytes(len(LARGE))
    with pytest.raises(NotKept, match="no room"):
        work.version("db", 0)
    assert work.quarantine.was_given_up(work.rows[0].before.data) and work.quarantine.measure() == 0


@pytest.mark.parametrize("replace", [False, True])
def test_a_deleted_open_file_is_linked_and_survives_later_writes(unmounted, replace):
    work = unmounted({"db": LARGE, "new": b"new"}, max_kept_copy_bytes=2 * MIB)
    inode, handle = (work.path / "db").stat().st_ino, work.open(SERVER, "db")
    work.rename(AGENT, "new", "db") if replace else work.remove(AGENT, "db")
    name = work.rows[0].before.data
    assert os.stat(work.quarantine.path(name)).st_ino == inode
    work.write(handle, len(LARGE), b"appended")
    assert work.version("db", 0) == LARGE
    work.write(handle, 10, b"overwritten")
    work.change(SERVER, handle, size=len(LARGE) - MIB - 100)
    work.write(handle, len(LARGE) - 50, b"past the end")
    assert work.version("db", 0) == LARGE
    assert work.read(handle, 10, 11) == b"overwritten"


def test_dependencies_are_linked_even_when_shared_and_caches_are_not_kept(unmounted, tmp_path):
    work = unmounted({"node_modules/a/index.js": b"code", "node_modules/.cache/x": b"x", "twin": b"mine"})
    os.link(work.path / "node_modules/a/index.js", tmp_path / "in-the-package-store")
    os.link(work.path / "twin", tmp_path / "other-twin")
    for path in ("node_modules/a/index.js", "node_modules/.cache/x", "twin"):
        work.remove(AGENT, path)
    assert (tmp_path / "in-the-package-store").stat().st_nlink == 2
    assert work.version("node_modules/a/index.js", 0) == b"code"
    assert work.rows[1].before == PRESERVED
    (tmp_path / "other-twin").write_bytes(b"changed")
    assert work.version("twin", 0) == b"mine"


def test_renaming_a_dependency_directory_gives_each_path_its_rows(unmounted):
    work = unmounted({"node_modules/a/index.js": b"code", "node_modules/.cache/x": b"x"})
    work.rename(AGENT, "node_modules", "old")
    work.remove(AGENT, "old/a/index.js")
    assert work.version("node_modules/a/index.js", 0) == b"code"


@pytest.mark.parametrize("place", ["__pycache__", STAGING])
@pytest.mark.parametrize("moved", ["data", "data/file"])
def test_moving_a_file_to_where_nothing_is_kept_keeps_it(unmounted, place, moved):
    work = unmounted({"data/file": b"precious"})
    work.mkdir(AGENT, place)
    work.rename(AGENT, moved, f"{place}/moved")
    work.put(AGENT, f"{place}/moved" + "/file" * (moved == "data"), b"gone")
    assert work.version("data/file", 0) == b"precious"


def test_a_write_through_a_link_with_a_staging_name_is_kept(unmounted):
    work = unmounted({"file": b"precious"})
    work.mkdir(AGENT, STAGING)
    work.link(AGENT, "file", f"{STAGING}/twin")
    work.rename(AGENT, "file", "renamed")
    work.put(AGENT, f"{STAGING}/twin", b"gone")
    assert work.version("file", 0) == b"precious"


def test_a_new_author_of_one_sqlite_file_needs_the_versions_of_the_others(unmounted):
    work = unmounted({"app.db": b"main"})
    log = work.open(SERVER, "app.db-wal")
    work.write(log, 0, b"committed")
    position = len(work.rows)
    work.put(AGENT, "app.db", b"M", 0)
    work.write(log, 0, b"restarted")
    assert (work.version("app.db", position), work.version("app.db-wal", position)) == (b"main", b"committed")


def test_a_row_has_the_old_time_and_attributes(unmounted):
    work = unmounted({"dir/file": b"old"})
    for path in ("dir", "dir/file"):
        os.setxattr(work.path / path, "user.colour", path.encode())
        os.utime(work.path / path, ns=(5, 7000))
    work.rename(AGENT, "dir", "moved")
    work.put(AGENT, "moved/file", b"new")
    work.change(AGENT, "", mode=0o700)
    found = {row.path: row.before for row in work.rows if row.before.was is not Was.ABSENT}
    assert {path: (before.modified, before.attributes) for path, before in found.items() if path} == {
        b"dir": (7000, ((b"user.colour", b"dir"),)),
        b"dir/file": (7000, ((b"user.colour", b"dir/file"),)),
        b"moved/file": (7000, ((b"user.colour", b"dir/file"),)),
    }
    assert (found[b""].was, found[b""].mode & 0o777) == (Was.DIRECTORY, 0o755)


def test_a_row_that_covers_many_writes_has_the_time_of_the_last(unmounted):
    work = unmounted()
    handle = work.open(SERVER, "log")
    time.sleep(0.03)
    before_last = time.time()
    work.write(handle, 0, b"line")
    work.barrier()
    ((_, write),) = spool.read_segment(work.spool, 1, None)
    assert write.time >= before_last


def test_a_failed_operation_keeps_nothing_and_records_nothing(unmounted):
    work = unmounted({"file": b"old", "full/inside": b"x"})
    with pytest.raises(OSError) as caught:
        work.rename(AGENT, "full", "file")
    assert caught.value.errno == errno.ENOTDIR
    assert (work.rows, work.quarantine.contents()) == ([], {})


@pytest.mark.parametrize("seal", [None, Seal(bytes(32))], ids=["plain", "sealed"])
def test_a_small_file_that_is_overwritten_from_beneath_is_kept(unmounted, monkeypatch, seal):
    monkeypatch.setattr(standby, "QUIET_SECONDS", 0)
    work = unmounted({".env": b"never written", "deep/other": b"never held"}, seal=seal)
    work.watch()
    work.put(AGENT, "deep/draft", b"stale")
    work.view.stand_by()
    work.put(AGENT, "deep/draft", b"the agent's")
    work.view.stand_by()
    assert work.quarantine.contents() == {} and not work.recorder.standby.waiting
    position = len(work.rows)
    for path in (".env", "deep/draft", "deep/other"):
        (work.path / path).write_bytes(b"the editor's")
    work.barrier()
    assert [work.version(path, position) for path in (".env", "deep/draft")] == [
        b"never written",
        b"the agent's",
    ]
    assert work.rows[-1].before == UNOBSERVED


def test_no_copy_is_held_of_a_file_that_is_still_being_written(unmounted, monkeypatch):
    monkeypatch.setattr(standby, "QUIET_SECONDS", 0)
    work = unmounted()
    work.watch()
    handle = work.open(AGENT, "draft")
    work.write(handle, 0, b"half")
    work.view.stand_by()
    work.write(handle, 4, b" done")
    (work.path / "draft").write_bytes(b"the editor's")
    work.barrier()
    with pytest.raises(Lost):
        work.version("draft", 1)
