"""The cache of listings holds a directory of any size."""

import pytest

from tmfs.state import State
from tmfs.store import engine as engine_module
from tmfs.store import trees
from tmfs.store.engines import open_engine
from tmfs.store.entry import Entry, Kind


@pytest.fixture
def engine(tmp_path, monkeypatch):
    monkeypatch.setattr(engine_module, "_CACHED_ENTRIES", 100)
    engine = open_engine("manifest", State(str(tmp_path)), None)
    engine.prepare()
    engine.reads, read = [], engine._read_listing
    monkeypatch.setattr(engine, "_read_listing", lambda id: engine.reads.append(id) or read(id))
    return engine


def tree_with_large_directory(engine, version):
    file = Entry(Kind.FILE, 0o644, engine.put(b"%d" % version))
    large = engine.put_listing({b"%d" % number: file for number in range(1000)})
    return engine.put_listing({b"large": Entry(Kind.DIRECTORY, 0o755, large)})


def test_a_directory_larger_than_the_cache_is_read_once_for_many_lookups(engine):
    versions = [tree_with_large_directory(engine, version) for version in range(3)]
    engine.forget_listings()
    assert all(trees.lookup(engine, tree, b"large/%d" % number) for number in range(300) for tree in versions)
    assert len(engine.reads) == len(set(engine.reads)) == 6


def test_the_cache_stays_bounded(engine):
    first, *_ = [tree_with_large_directory(engine, version) for version in range(15)]
    trees.lookup(engine, first, b"large/0")
    assert len(engine.reads) == 2
