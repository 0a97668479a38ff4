"""Workspace paths: bytes, relative to the root, with no leading slash. The root is b""."""

import os
import re
from collections.abc import Iterator
from typing import AnyStr

RESTORE_STAGING_PREFIX = b".tmfs-restore-"

# Directories that hold files on their way to a real name: those of a restore, and DSH's
# `.<name>.<pid>.<uuid>.tmpdir`. They appear in neither the ledger nor a checkpoint.
_STAGING = re.compile(
    rb"(?:^|/)(?:\.tmfs-restore-[0-9a-f]{16}|\.[^/]+\.\d+\.[0-9a-f-]{36}\.tmpdir)(?:/|\Z)",
)
# Control characters, undecodable bytes, and the marks that reorder or break displayed text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def join(directory: bytes, name: bytes) -> bytes:
    return directory + b"/" + name if directory else name


def split(path: bytes) -> tuple[bytes, bytes]:
    directory, _, name = path.rpartition(b"/")
    return directory, name


def ancestors(path: bytes) -> Iterator[bytes]:
    """The directories above `path`, nearest first, ending with the root."""
    while path:
        path = split(path)[0]
        yield path


def within(path: AnyStr, directory: AnyStr) -> bool:
    """Whether `path` is `directory` or lies below it. Both are normalised, and both relative or both absolute."""
    slash = b"/" if isinstance(directory, bytes) else "/"
    return not directory or path == directory or path.startswith(directory.removesuffix(slash) + slash)


def translated(path: bytes, renames: dict[bytes, bytes]) -> bytes:
    """`path` after the nearest rename of itself or of a directory above it."""
    renamed = (
        next((above for above in (path, *ancestors(path)) if above in renames), None) if renames else None
    )
    return path if renamed is None else renames[renamed] + path[len(renamed) :]


def in_git_directory(path: bytes) -> bool:
    return b".git" in path and b".git" in path.split(b"/")


def is_staging(path: bytes) -> bool:
    return b".tm" in path and _STAGING.search(path) is not None


def without_surrogates(text: str) -> str:
    """Text that can be encoded as UTF-8: each byte that could not be decoded becomes a question mark."""
    return text.encode(errors="replace").decode()


def printable(text: str | bytes) -> str:
    """One line of text that cannot drive a terminal."""
    return _UNPRINTABLE.sub(_escape, os.fsdecode(text))


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else ascii(match[0])[1:-1]
