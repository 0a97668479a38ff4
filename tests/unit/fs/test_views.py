"""Reading through a view, and its caches."""

import errno
import os

import pytest
from support.unmounted import AGENT, USER, request

from tmfs.fs import identity, renames
from tmfs.fs.deferred import Deferred
from tmfs.fs.identity import Creator
from tmfs.ledger.events import Op
from tmfs.system.syscalls import RENAME_NOREPLACE


def code_of(operation, *arguments):
    with pytest.raises(OSError) as caught:
        operation(*arguments)
    return caught.value.errno


def test_the_names_of_one_file_share_a_node(unmounted):
    work = unmounted({"a": b"x", "dir/b": b"y"})
    os.link(work.path / "a", work.path / "dir/twin")
    assert work.node("a") is work.node("dir/twin")
    assert work.node("a").paths() == [b"a", b"dir/twin"]
    assert sorted(work.view.names(work.node("dir"))) == [b"b", b"twin"]
    assert work.view.lookup(work.view.root, b"missing") is None


def test_a_write_through_one_name_has_a_row_for_each(unmounted):
    work = unmounted({"a": b"x"})
    work.link(AGENT, "a", "b")
    work.put(AGENT, "b", b"y")
    assert [(row.op, row.path) for row in work.rows] == [(Op.LINK, b"b"), (Op.WRITE, b"a"), (Op.WRITE, b"b")]
    assert work.rows[1].shared_inode == (work.path / "a").stat().st_ino


def test_an_open_file_can_be_read_after_its_directory_moved_and_its_name_went(unmounted):
    work = unmounted({"dir/file": b"content"})
    handle = work.open(AGENT, "dir/file", os.O_RDONLY)
    work.rename(AGENT, "dir", "moved")
    assert handle.node.path() == b"moved/file"
    work.remove(AGENT, "moved/file")
    assert work.read(handle, 3, 10) == b"tent"
    assert code_of(handle.node.path) == errno.ESTALE


def test_refused_operations_have_the_usual_errors_and_no_rows(unmounted):
    work = unmounted({"a": b"x", "dir/b": b"y"})
    assert code_of(work.rename, AGENT, "a", "dir/b", RENAME_NOREPLACE) == errno.EEXIST
    assert code_of(work.remove, AGENT, "dir") == errno.ENOTEMPTY
    assert code_of(request, work.view.create, work.view.root, b"a", 0o644, Creator(AGENT)) == errno.ESTALE
    assert work.rows == []


def test_a_change_from_beneath_updates_a_cached_listing_and_has_no_writer(unmounted):
    work = unmounted({"old": b"x"})
    work.watch()
    work.node("old")
    assert work.view.names(work.view.root) == [b"old"] and work.view.root.entries.complete
    (work.path / "old").rename(work.path / "new")
    work.put(AGENT, "own", b"y")
    assert sorted(work.view.names(work.view.root)) == [b"new", b"own"]
    assert [(row.op, row.path, row.writer) for row in work.rows] == [
        (Op.DELETE, b"old", None),
        (Op.CREATE, b"new", None),
        (Op.CREATE, b"own", AGENT),
    ]


def test_a_forgotten_node_leaves_the_table(unmounted):
    work = unmounted({"file": b"x"})
    node = work.node("file")
    work.view.table.forget(node, node.lookups)
    assert node.number not in work.view.table.nodes
    assert work.node("file") is not node


def test_a_file_that_takes_a_deleted_ones_inode_is_out_of_its_readers_reach(unmounted, tmp_path):
    work = unmounted({"old": b"old"})
    work.watch()
    handle = work.open(AGENT, "old")
    (work.path / "old").rename(tmp_path / "away")
    work.view.catch_up()
    (tmp_path / "away").write_bytes(b"another's")  # as if the disk had given the inode to a new file
    os.utime(tmp_path / "away", (1, 1))
    (tmp_path / "away").rename(work.path / "new")
    work.view.catch_up()
    new = work.node("new")
    assert (new.inode, new.number != handle.node.number) == (handle.node.inode, True)
    assert code_of(work.write, handle, 0, b"stray") == errno.ESTALE
    assert work.live("new") == b"another's"


def test_only_so_many_files_are_kept_open(unmounted):
    work = unmounted()
    most = work.view.table.descriptors.most
    handles = [work.open(AGENT, f"file{index}") for index in range(most + 50)]
    assert len(work.view.table.descriptors) <= most
    work.write(handles[0], 0, b"opened again")
    assert work.live("file0") == b"opened again"


def test_a_large_rename_lets_others_work_and_holds_back_writes_inside(unmounted, monkeypatch):
    monkeypatch.setattr(renames, "_SLICE_SECONDS", 0)
    work = unmounted({"dir/a": b"a", "dir/sub/b": b"b"})
    inside, root = work.open(USER, "dir/a"), work.view.root
    with pytest.raises(Deferred):
        work.view.rename(root, b"dir", root, b"moved", 0, AGENT)
    work.put(USER, "elsewhere", b"x")
    with pytest.raises(Deferred) as held_back:
        work.view.write(inside.node, 0, b"A", USER)
    work.rename(AGENT, "dir", "moved")
    held_back.value.job()
    work.write(inside, 0, b"A")
    rows = [(row.op, row.path) for row in work.rows]
    assert rows[:3] == [(Op.CREATE, b"elsewhere"), (Op.RENAME, b"moved"), (Op.MOVE, b"dir")]
    assert sorted(zip(rows[3:-1:2], rows[4:-1:2], strict=True)) == [
        ((Op.RENAME, b"moved/" + path), (Op.MOVE, b"dir/" + path)) for path in (b"a", b"sub", b"sub/b")
    ]
    assert (rows[-1], work.version("dir/a", 0)) == ((Op.WRITE, b"moved/a"), b"a")


def test_a_server_that_is_not_root_makes_nothing_for_another_user(unmounted, monkeypatch):
    monkeypatch.setattr(identity, "IS_ROOT", False)
    work, guest = unmounted(), Creator(USER, os.getuid() + 1)
    assert code_of(work.view.create, work.view.root, b"file", 0o4755, guest) == errno.EACCES
    assert code_of(work.view.mkdir, work.view.root, b"dir", 0o755, guest) == errno.EACCES
    assert os.listdir(work.path) == []
