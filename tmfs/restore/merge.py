"""Three-way merges of versions, line by line."""

import functools
import tempfile

import pygit2

from tmfs.restore.past import Unknown, Version
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, Kind

_LARGEST_MERGE = 32 << 20
CONFLICT = Unknown("both sides changed the same lines")


class Merger:
    """libgit2 does the merging, in a scratch repository, so that it is the same on both engines."""

    def __init__(self, engine: Engine, scratch: str) -> None:
        self._engine = engine
        self._scratch = scratch
        self._directory: tempfile.TemporaryDirectory[str] | None = None

    def close(self) -> None:
        if self._directory:
            self._directory.cleanup()

    @functools.cached_property
    def _repository(self) -> pygit2.Repository:
        self._directory = tempfile.TemporaryDirectory(dir=self._scratch)
        repository = pygit2.init_repository(self._directory.name, bare=True)
        repository.config["core.attributesFile"] = "/dev/null"  # the user's could name a merge driver
        return repository

    def merge(self, base: Version, ours: Version, theirs: Version) -> Version:
        """`ours`, with the change from `base` to `theirs` applied. Unknown if that cannot be done."""
        for version in (base, ours, theirs):
            if isinstance(version, Unknown):
                return version
        if ours == base:
            return theirs
        if theirs in (base, ours):
            return ours
        if not isinstance(ours, Entry):
            return CONFLICT
        if ours.is_directory and not (isinstance(theirs, Entry) and theirs.has_content):
            return ours
        if not (isinstance(base, Entry) and isinstance(theirs, Entry)):
            return CONFLICT
        if not base.kind == ours.kind == theirs.kind == Kind.FILE:
            return CONFLICT
        id = self._merge_content(base.id, ours.id, theirs.id)
        mode = theirs.mode if ours.mode == base.mode else ours.mode
        return CONFLICT if id is None else Entry(Kind.FILE, mode, id)

    def _merge_content(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        if ours == base:
            return theirs
        if theirs in (base, ours):
            return ours
        if any(self._engine.size(id) > _LARGEST_MERGE for id in (base, ours, theirs)):
            return None
        repository, sides = self._repository, []
        for id in (base, ours, theirs):
            builder = repository.TreeBuilder()
            builder.insert("file", repository.create_blob(self._engine.read(id)), pygit2.enums.FileMode.BLOB)
            sides.append(builder.write())
        index = repository.merge_trees(sides[0], sides[1], sides[2])
        if index.conflicts is not None:
            return None
        return self._engine.put(repository[index["file"].id].read_raw())
