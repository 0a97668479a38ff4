"""Reading through a view, and its caches."""

import errno
import os

import pytest
from support.unmounted import AGENT, request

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
    assert work.view.read(handle, 3, 10) == b"tent"
    assert code_of(handle.node.path) == errno.ESTALE


def test_refused_operations_have_the_usual_errors_and_no_rows(unmounted):
    work = unmounted({"a": b"x", "dir/b": b"y"})
    assert code_of(work.rename, AGENT, "a", "dir/b", RENAME_NOREPLACE) == errno.EEXIST
    assert code_of(work.remove, AGENT, "dir") == errno.ENOTEMPTY
    assert code_of(request, work.view.create, work.view.root, b"a", 0o644, os.O_EXCL, AGENT) == errno.EEXIST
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
