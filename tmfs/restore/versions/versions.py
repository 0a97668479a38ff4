"""What a path holds at one moment: something, nothing, or something that tmfs does not have."""

from typing import NamedTuple, TypeGuard

from tmfs.restore.versions.content import Content, InMemory, same_content
from tmfs.store.entry import Kind

Attributes = tuple[tuple[bytes, bytes], ...]
_NO_CONTENT = InMemory(b"")


class File(NamedTuple):
    """A regular file, a symlink or a directory. A directory is its mode alone, whatever it holds."""

    kind: Kind
    mode: int
    content: Content = _NO_CONTENT
    # These two come back with the file, but two versions that differ only in them count as the same.
    modified: int = 0
    attributes: Attributes | None = None


class Unknown(NamedTuple):
    """Something was there, and tmfs does not have it. This is never the same as nothing being there."""

    reason: str


Version = File | Unknown | None
OMITTED = Unknown("over the size limit")


def is_directory(version: Version) -> TypeGuard[File]:
    return isinstance(version, File) and version.kind is Kind.DIRECTORY


def is_regular(version: Version) -> TypeGuard[File]:
    return isinstance(version, File) and version.kind is Kind.FILE


def same(one: Version, other: Version) -> bool:
    """Whether two versions are known to be equal."""
    if not (isinstance(one, File) and isinstance(other, File)):
        return one is None and other is None
    return (one.kind, one.mode) == (other.kind, other.mode) and same_content(one.content, other.content)
