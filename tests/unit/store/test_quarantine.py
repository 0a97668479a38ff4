import os
from pathlib import Path

import pytest

from tmfs.settings import Settings
from tmfs.store.quarantine import NotKept, Quarantine, new_ranges_name
from tmfs.store.ranges import patched
from tmfs.store.sealing import Seal
from tmfs.system import files

MIB = 1 << 20
SEAL = Seal(b"k" * 32)
CONTENT = bytes(range(1, 251)) * (3 * MIB // 250)


@pytest.fixture
def root(tmp_path):
    (tmp_path / "file").write_bytes(CONTENT)
    with files.opened(str(tmp_path), files.DIRECTORY) as descriptor:
        yield descriptor


@pytest.fixture
def source(root):
    with files.opened("file", os.O_RDWR, root) as descriptor:
        yield descriptor


@pytest.fixture(params=[None, SEAL], ids=["plain", "sealed"])
def seal(request):
    return request.param


def open_quarantine(tmp_path, seal=None, **settings):
    return Quarantine(str(tmp_path / "quarantine"), Settings(**settings), seal)


def read(quarantine, name, size, modified=0):
    return b"".join(quarantine.chunks(name, size, modified))


def test_ranges_read_back_in_pieces_and_no_quota_refuses_a_restore(tmp_path, source, seal):
    quarantine = open_quarantine(tmp_path, seal, max_quarantine_bytes=1, max_kept_copy_bytes=1)
    name = quarantine.keep_ranges(source, [(5, 2 * MIB + 7), (len(CONTENT), 10)])
    for opened in (quarantine, sealed := open_quarantine(tmp_path, SEAL)):
        if opened is sealed:
            sealed.seal_all()
            assert CONTENT[:100] not in Path(sealed.path(name)).read_bytes()
        ranges = opened.ranges(name)
        assert [kept.length for kept in ranges] == [MIB, MIB, 7, 10]
        assert b"".join(opened.read_range(name, k) for k in ranges) == CONTENT[5 : 2 * MIB + 12] + bytes(10)


def test_the_earliest_of_overlapping_ranges_wins(tmp_path, source):
    quarantine = open_quarantine(tmp_path)
    end = quarantine.add_ranges(name := new_ranges_name(), 0, source, [(MIB - 2, 4)])
    os.pwrite(source, b"later!", MIB - 2)
    quarantine.add_ranges(name, end, source, [(MIB - 2, 6)])
    chunks = patched(
        iter([b"ab"]), MIB + 5, quarantine.ranges(name), lambda k: quarantine.read_range(name, k)
    )
    assert b"".join(chunks) == b"ab" + bytes(MIB - 4) + CONTENT[MIB - 2 : MIB + 2] + b"r!\0"


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_a_damaged_log_is_not_kept(tmp_path, source, seal, damage):
    quarantine = open_quarantine(tmp_path, seal)
    path = Path(quarantine.path(name := quarantine.keep_ranges(source, [(0, 100), (500, 100)])))
    whole = path.read_bytes()
    path.unlink()
    if damage != "remove":
        path.write_bytes(
            whole[:-50] if damage == "cut" else whole[:-50] + bytes([whole[-50] ^ 1]) + whole[-49:]
        )
    with pytest.raises(NotKept):
        quarantine.ranges(name)


def test_a_log_that_met_the_quota_is_not_kept_and_takes_no_room(tmp_path, source, seal):
    quarantine = open_quarantine(tmp_path, seal, max_quarantine_bytes=2 * MIB)
    end = quarantine.add_ranges(name := new_ranges_name(), 0, source, [(0, MIB)])
    with pytest.raises(NotKept, match="full"):
        quarantine.add_ranges(name, end, source, [(MIB, 2 * MIB)])
    with pytest.raises(NotKept, match="no room"):
        quarantine.ranges(name)
    assert quarantine.estimate() == 0


def test_a_displaced_sparse_file_keeps_its_holes(tmp_path, root, source, seal):
    os.pwrite(source, b"end", 40 * MIB)
    quarantine = open_quarantine(tmp_path, seal, max_quarantine_bytes=1)
    name = quarantine.keep_displaced(root, b"file", size := 40 * MIB + 3)
    os.unlink("file", dir_fd=root)
    (sealed := open_quarantine(tmp_path, SEAL)).seal_all()
    assert read(sealed, name, size) == CONTENT.ljust(40 * MIB, b"\0") + b"end"
    assert list(sealed.contents()) == [name] and sealed.measure() < 4 * MIB
    sealed.discard(name)
    assert os.listdir(sealed.directory) == []


def test_a_link_that_changed_through_another_name_is_not_kept(tmp_path, root, source):
    os.utime(source, ns=(1, 1000))
    quarantine = open_quarantine(tmp_path)
    link, copy = quarantine.keep_displaced(root, b"file", len(CONTENT)), quarantine.copy(source, len(CONTENT))
    assert read(quarantine, link, len(CONTENT), 1000) == CONTENT
    os.pwrite(source, b"changed", 0)
    (sealed := open_quarantine(tmp_path, SEAL)).seal_all()
    assert read(sealed, copy, len(CONTENT), 1000) == CONTENT
    with pytest.raises(NotKept, match="another hard link"):
        read(sealed, link, len(CONTENT), 1000)


def test_large_files_cannot_crowd_out_a_small_one(tmp_path, root, source):
    quarantine = open_quarantine(tmp_path, max_quarantine_bytes=len(CONTENT))
    quarantine.copy(source, len(CONTENT))
    for refused in (
        lambda: quarantine.copy(source, 2 * MIB),
        lambda: quarantine.copy(source, 9, regenerable=True),
    ):
        with pytest.raises(NotKept, match="full"):
            refused()
    assert read(quarantine, quarantine.copy(source, 9), 9) == CONTENT[:9]
