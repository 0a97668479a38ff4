"""The rows that a capture writes for renames that it only sees afterwards."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tmfs.capture.renames import writes_for
from tmfs.ledger.events import Op, Was
from tmfs.store.entry import Entry, Kind
from tmfs.store.trees import Change

DIRECTORY = Entry(Kind.DIRECTORY, 0o755)


def file(content):
    return Entry(Kind.FILE, 0o644, content)


def changes(old, new):
    return [Change(p, old.get(p), new.get(p)) for p in sorted(old | new) if old.get(p) != new.get(p)]


def told(old, new, renamed_from):
    return [(w.op, w.path, w.other) for w in writes_for(changes(old, new), renamed_from, 1.0)]


def test_a_renamed_and_edited_file_gets_a_pair_and_then_a_write():
    writes = writes_for(changes({b"a": file(b"1")}, {b"b": file(b"2")}), {b"b": b"a"}, 1.0)
    assert [(w.op, w.path, w.other, w.before.was, w.before.data) for w in writes] == [
        ("rename", b"b", b"a", Was.ABSENT, b""),
        ("move", b"a", b"b", Was.STORED, b"1"),
        ("write", b"b", None, Was.STORED, b"1"),
    ]


def test_a_directory_comes_first_and_then_each_path_that_it_held():
    old = {b"src": DIRECTORY, b"src/gone": file(b"1"), b"src/out": file(b"2")}
    new = {b"lib": DIRECTORY, b"lib/new": file(b"3"), b"out": file(b"2")}
    assert told(old, new, {b"lib": b"src", b"out": b"src/out"}) == [
        *(("rename", b"lib", b"src"), ("move", b"src", b"lib")),
        *(("rename", b"lib/gone", b"src/gone"), ("move", b"src/gone", b"lib/gone")),
        *(("rename", b"lib/out", b"src/out"), ("move", b"src/out", b"lib/out")),
        *(("rename", b"out", b"lib/out"), ("move", b"lib/out", b"out")),
        ("create", b"lib/new", None),
        ("delete", b"lib/gone", None),
    ]


def test_a_new_directory_is_made_before_a_file_moves_into_it():
    assert [
        op for op, _, _ in told({b"a": file(b"1")}, {b"d": DIRECTORY, b"d/a": file(b"1")}, {b"d/a": b"a"})
    ] == [
        "create",
        "rename",
        "move",
    ]


leaves = st.sampled_from([b"1", b"2"]).map(file)
names = st.sampled_from([b"a", b"b", b"c"])
nested = st.dictionaries(names, leaves | st.dictionaries(names, leaves | st.dictionaries(names, leaves)))


def flat(tree, under=b""):
    for name, node in tree.items():
        yield under + name, DIRECTORY if isinstance(node, dict) else node
        if isinstance(node, dict):
            yield from flat(node, under + name + b"/")


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(nested, nested, st.randoms(use_true_random=False))
def test_whatever_the_inodes_say_the_rows_lead_from_the_old_tree_to_the_new(old, new, random):
    old, new = dict(flat(old)), dict(flat(new))
    pairs = zip(random.sample(sorted(new), len(new)), random.sample(sorted(old), len(old)), strict=False)
    files = dict(old)
    for write in writes_for(changes(old, new), dict(pairs), 1.0):
        held = files.get(write.path)
        assert (write.before.was is Was.ABSENT) == (held is None)
        assert write.before.data == (held.id if held else b"")
        if write.op in (Op.MOVE, Op.DELETE):
            del files[write.path]
        else:
            files[write.path] = files[write.other] if write.op is Op.RENAME else new[write.path]
    assert files == new
