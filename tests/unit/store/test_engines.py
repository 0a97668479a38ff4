"""One contract, for both engines."""

import os
from pathlib import Path

import pytest

from tmfs.errors import TmfsError
from tmfs.state import State
from tmfs.store import trees
from tmfs.store.engine import ContentChanged
from tmfs.store.engines import open_engine
from tmfs.store.entry import Entry, Kind

KEY = bytes(range(32))


@pytest.fixture(params=["git", "manifest", "sealed"])
def engine(request, tmp_path):
    engine = open_engine(request.param, State(str(tmp_path)), KEY)
    engine.prepare()
    return engine


def reopened(engine):
    engine.flush()
    return open_engine(engine.name, State(os.path.dirname(engine.directory)), KEY)


@pytest.mark.parametrize("content", [b"", b"a\r\n\0", bytes(5 << 20), os.urandom(3 << 20)], ids=len)
def test_content_comes_back_in_bounded_chunks(engine, content):
    id = engine.put_stream(len(content), [content[:7], content[7:]])
    assert id == engine.hash(len(content), [content]) == engine.put(content)
    for reader in (engine, reopened(engine)):
        chunks = list(reader.chunks(id))
        assert (b"".join(chunks), reader.size(id)) == (content, len(content))
        assert max(map(len, chunks), default=0) <= 1 << 20


@pytest.mark.parametrize("size", [10, 2 << 20])
def test_a_stream_of_the_wrong_size_is_not_stored(engine, size):
    with pytest.raises(ContentChanged):
        engine.put_stream(size, [bytes(size - 1)])
    assert os.listdir(f"{engine.directory}/incoming") == []


def test_listings_keep_every_name_kind_and_mode(engine):
    blob = engine.put(b"x")
    inner = {
        b"key": Entry(Kind.FILE, 0o600, blob),
        b"empty": Entry(Kind.DIRECTORY, 0o1777, engine.put_listing({})),
    }
    listing = {
        name: Entry(Kind.FILE, 0o644, blob)
        for name in (b"\xff", b".GIT", b"git~1", b"a b\n", b"d.x", b"exceptions")
    }
    listing |= {
        b"d": Entry(Kind.DIRECTORY, 0o755, engine.put_listing(inner)),
        b"l": Entry(Kind.LINK, 0o777, blob),
    }
    listing |= {kind.name.encode(): Entry(kind) for kind in Kind if Entry(kind).is_left_out}
    id = engine.put_listing(listing)
    assert id == engine.put_listing(dict(reversed(listing.items())))
    reader = reopened(engine)
    assert reader.listing(id) == listing
    assert trees.lookup(reader, id, b"d/key") == inner[b"key"]
    assert trees.lookup(reader, id, b"IGNORED/inside") == Entry(Kind.IGNORED)
    assert trees.lookup(reader, id, b"l/inside") is None


def test_a_change_of_mode_alone_is_a_difference(engine):
    def tree(mode):
        inner = engine.put_listing({b"f": Entry(Kind.FILE, mode, engine.put(b"x"))})
        return engine.put_listing({b"d": Entry(Kind.DIRECTORY, 0o755, inner)})

    assert [change.path for change in trees.diff(engine, tree(0o644), tree(0o640))] == [b"d/f"]


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-20], lambda b: b[:40] + b"????" + b[44:]])
def test_damage_is_an_error(engine, tmp_path, damage):
    id = engine.put(os.urandom(500))
    engine.flush()
    (path,) = Path(engine.directory, "objects").glob("??/*")
    path.write_bytes(damage(path.read_bytes()))
    assert not engine.is_whole(id)
    with pytest.raises(TmfsError, match=id.hex()):
        engine.read(id)


def test_what_a_power_cut_left_unwritten_is_written_at_the_next_start(engine):
    contents = [os.urandom(100) for _ in range(3)]
    ids = [engine.put(content) for content in contents]
    after = reopened(engine)
    empty, gone, stale = Path(engine.directory, "objects").glob("??/*")
    empty.write_bytes(b"")
    gone.unlink()
    stale.write_bytes(bytes(stale.stat().st_size))
    with open(f"{engine.directory}/intake", "ab") as log:
        log.write(b"a torn record")
    after.prepare()
    assert list(map(after.read, ids)) == contents
