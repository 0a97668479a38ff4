"""The bytes of a file's version, which are read only when somebody needs them.

An old version of a large file is often a newer one with a few ranges written over it. Keeping it in
that form lets a restore compare and patch a 10 GB file at the cost of those ranges.
"""

import abc
import bisect
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tmfs.system.files import CHUNK

# An offset and a length of at most CHUNK.
Range = tuple[int, int]


class Content(abc.ABC):
    """The bytes of one version of a file, or the target of a symlink."""

    @property
    @abc.abstractmethod
    def size(self) -> int: ...

    @property
    @abc.abstractmethod
    def key(self) -> object:
        """Says where the bytes come from. Contents with equal keys are equal."""

    @abc.abstractmethod
    def chunks(self) -> Iterator[bytes]: ...

    @property
    def stored_id(self) -> bytes | None:
        """Its id in the store, if that is where it comes from."""
        return None

    def problem(self) -> str | None:
        """Why the bytes cannot be had after all, or None."""
        return None

    def read(self, ranges: Sequence[Range]) -> Iterator[bytes]:
        """The bytes of each range. The ranges ascend, do not overlap, and lie within the content."""
        if not ranges:
            return
        chunks, buffer, start = self.chunks(), b"", 0
        for offset, length in ranges:
            while start + len(buffer) < offset + length:
                passed = min(len(buffer), offset - start)
                buffer, start = buffer[passed:] + next(chunks), start + passed
            yield buffer[offset - start : offset - start + length]
        for _ in chunks:  # the store checks a hash only at the end
            pass

    def whole(self) -> bytes:
        return b"".join(self.chunks())

    def starts_with(self, prefix: bytes) -> bool:
        return self.size >= len(prefix) and next(self.read([(0, len(prefix))])) == prefix


class InMemory(Content):
    """Bytes that are at hand, such as the result of a merge."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    @property
    def size(self) -> int:
        return len(self._data)

    @property
    def key(self) -> object:
        return hashlib.sha256(self._data).digest()

    def chunks(self) -> Iterator[bytes]:
        yield self._data


class Patch(NamedTuple):
    """Bytes to write at an offset. They are those that `load` gives, from `skip` on."""

    offset: int
    length: int
    load: Callable[[], bytes]
    skip: int = 0

    def cut(self, start: int, end: int) -> "Patch":
        return Patch(start, end - start, self.load, self.skip + start - self.offset)

    def data(self) -> bytes:
        return self.load()[self.skip : self.skip + self.length]


class Layers(NamedTuple):
    """A content as the first `shown` bytes of `base`, then zeros, under patches that do not overlap."""

    base: Content
    shown: int
    patches: list[Patch]

    def departures(self, size: int) -> list[Range]:
        """The ranges, up to `size`, in which the content may differ from its base."""
        return _tidy([*((p.offset, p.length) for p in self.patches), (self.shown, size - self.shown)])


class Patched(Content):
    """Another content, cut or extended to a size, with patches over it. Where they overlap, the first counts."""

    def __init__(self, under: Content, size: int, patches: Sequence[Patch], name: object) -> None:
        self._under = under
        self._size = size
        self._patches = patches
        self._name = name

    @property
    def size(self) -> int:
        return self._size

    @property
    def key(self) -> object:
        return self._name, self.layers.base.key

    @functools.cached_property
    def layers(self) -> Layers:
        painted: list[Patch] = []
        content: Content = self
        shown = self._size
        while isinstance(content, Patched):
            shown = min(shown, content._size)
            for patch in content._patches:
                _paint_beneath(painted, patch, shown)
            content = content._under
        return Layers(content, min(shown, content.size), painted)

    def problem(self) -> str | None:
        return self.layers.base.problem()

    def chunks(self) -> Iterator[bytes]:
        return self.read(_tidy([(0, self._size)]))

    def read(self, ranges: Sequence[Range]) -> Iterator[bytes]:
        base, shown, patches = self.layers
        beneath = base.read([(at, min(length, shown - at)) for at, length in ranges if at < shown])
        for offset, length in ranges:
            data = bytearray((next(beneath) if offset < shown else b"").ljust(length, b"\0"))
            for patch in _overlapping(patches, offset, offset + length):
                part = patch.cut(max(offset, patch.offset), min(offset + length, _end(patch)))
                data[part.offset - offset : _end(part) - offset] = part.data()
            yield bytes(data)
        for _ in beneath:
            pass


def layers_of(content: Content) -> Layers:
    return content.layers if isinstance(content, Patched) else Layers(content, content.size, [])


def same_content(one: Content, other: Content) -> bool:
    """Compares bytes only where the two could differ."""
    if one is other:
        return True
    if one.stored_id and other.stored_id:
        return one.stored_id == other.stored_id
    if (size := one.size) != other.size:
        return False
    ours, theirs = layers_of(one), layers_of(other)
    if ours.base.key == theirs.base.key:
        ranges = _tidy([*ours.departures(size), *theirs.departures(size)])
    else:
        ranges = _tidy([(0, size)])
    return all(a == b for a, b in zip(one.read(ranges), other.read(ranges), strict=True))


def _end(patch: Patch) -> int:
    return patch.offset + patch.length


def _overlapping(patches: list[Patch], start: int, end: int) -> list[Patch]:
    first = bisect.bisect_right(patches, start, key=_end)
    return patches[first : bisect.bisect_left(patches, end, key=lambda patch: patch.offset)]


def _paint_beneath(painted: list[Patch], patch: Patch, limit: int) -> None:
    """Add the parts of a patch that lie below `limit` and that no earlier patch covers."""
    start, end = patch.offset, min(_end(patch), limit)
    for above in (*_overlapping(painted, start, end), None):
        stop = above.offset if above else end
        if start < stop:
            bisect.insort(painted, patch.cut(start, stop), key=_end)
        start = _end(above) if above else end


def _tidy(spans: Iterable[tuple[int, int]]) -> list[Range]:
    """The same bytes as ascending ranges that do not overlap, each short enough to hold in memory."""
    ranges, reached = [], 0
    for offset, length in sorted(spans):
        end = offset + length
        ranges += [(at, min(CHUNK, end - at)) for at in range(max(offset, reached), end, CHUNK)]
        reached = max(reached, end) if length > 0 else reached
    return ranges
