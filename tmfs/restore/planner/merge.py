"""Three-way merges of versions, line by line."""

import functools
import tempfile
from collections.abc import Callable

import pygit2
from pygit2.enums import MergeFavor

from tmfs.restore.versions.content import Content, InMemory, same_content
from tmfs.restore.versions.versions import File, Unknown, Version, is_directory, is_regular, same

_LARGEST_MERGE = 32 << 20
OVERLAP = Unknown("both sides changed the same lines")
_NOT_TEXT = Unknown("both sides changed it, and it cannot be merged line by line")
_REPLACED = Unknown("one side changed it, and the other made, deleted or replaced it")

MergeLines = Callable[[Content, Content, Content], Content | Unknown]


def merge_versions(merge_lines: MergeLines, base: Version, ours: Version, theirs: Version) -> Version:
    """`ours`, with the change from `base` to `theirs` applied. Unknown, with the reason, if that fails."""
    for version in (base, ours, theirs):
        if isinstance(version, Unknown):
            return Unknown(f"a version that the merge needs was not kept ({version.reason})")
    if same(ours, base):
        return theirs
    if same(theirs, base) or same(theirs, ours):
        return ours
    if all(version is None or is_directory(version) for version in (base, ours, theirs)):
        return theirs if base is None or ours is not None else None  # only a mode is at stake
    if not (is_regular(base) and is_regular(ours) and is_regular(theirs)):
        return _REPLACED
    if same_content(ours.content, base.content):
        content: Content | Unknown = theirs.content
    elif same_content(theirs.content, base.content) or same_content(theirs.content, ours.content):
        content = ours.content
    else:
        content = merge_lines(base.content, ours.content, theirs.content)
    mode = ours.mode if theirs.mode == base.mode else theirs.mode
    return content if isinstance(content, Unknown) else File(ours.kind, mode, content, 0, theirs.attributes)


def merge_whole(base: Version, ours: Version, theirs: Version) -> Version:
    """The same, for files whose lines must not be mixed."""
    return merge_versions(lambda *contents: _NOT_TEXT, base, ours, theirs)


class Merger:
    """libgit2 merges the lines, in a scratch repository, so that the result is the same on both engines."""

    def __init__(self, scratch: str) -> None:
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
        return merge_versions(self._merge_lines, base, ours, theirs)

    def with_markers(self, base: Version, ours: Version, theirs: Version, label: str) -> Version:
        """Where lines overlap it keeps both sides, between Git's conflict markers. `label` names `theirs`."""
        return merge_versions(functools.partial(self._merge_lines, label=label), base, ours, theirs)

    def forced(self, base: Version, ours: Version, theirs: Version) -> Version:
        """`theirs` wins where lines overlap, and takes all of a file that cannot be merged line by line."""
        result = merge_versions(
            functools.partial(self._merge_lines, favor=MergeFavor.THEIRS), base, ours, theirs
        )
        return theirs if isinstance(result, Unknown) else result

    def _marked(self, texts: list[bytes], label: str) -> Content:
        # pygit2 takes the result for UTF-8, so each byte goes through it as one character.
        blobs = [self._repository.create_blob(text.decode("latin-1").encode()) for text in texts]
        base, ours, theirs = (
            pygit2.IndexEntry(name, blob, pygit2.enums.FileMode.BLOB)
            for name, blob in zip(("base", "now", ascii(label)[1:-1]), blobs, strict=True)
        )
        result = self._repository.merge_file_from_index(base, ours, theirs)
        assert not isinstance(result, str)
        return InMemory(result.contents.encode("latin-1"))

    def _merge_lines(
        self, *contents: Content, label: str | None = None, favor: MergeFavor = MergeFavor.NORMAL
    ) -> Content | Unknown:
        if any(content.size > _LARGEST_MERGE for content in contents):
            return _NOT_TEXT
        texts = [content.whole() for content in contents]
        if any(b"\0" in text for text in texts):
            return _NOT_TEXT
        repository, sides = self._repository, []
        for text in texts:
            builder = repository.TreeBuilder()
            builder.insert("file", repository.create_blob(text), pygit2.enums.FileMode.BLOB)
            sides.append(builder.write())
        index = repository.merge_trees(sides[0], sides[1], sides[2], favor=favor)
        if index.conflicts is not None:
            return OVERLAP if label is None else self._marked(texts, label)
        return InMemory(repository[index["file"].id].read_raw())
