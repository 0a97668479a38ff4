"""The bytes that pass between the kernel and a FUSE server, as `include/uapi/linux/fuse.h` lays them out.

Only the messages that tmfs answers or alters without libfuse are described. Nothing here does any I/O.
"""

import enum
import os
import struct
from typing import Any

import msgspec

LARGEST_WRITE = 1 << 20
# The kernel refuses to fill a buffer that could not hold the largest write and its headers.
BUFFER_BYTES = LARGEST_WRITE + 4096

WRITTEN_BACK = 1  # a write's flag: it comes from a mapping
WRITE_DROPS_PRIVILEGE = 4  # a write's flag: the file loses its setuid and setgid bits
# What a SETATTR sets.
SET_MODE, SET_UID, SET_GID, SET_SIZE, SET_ATIME, SET_MTIME, SET_THROUGH_FILE = (1 << bit for bit in range(7))
SET_TIMES_TO_NOW, SET_DROPS_PRIVILEGE = 3 << 7, 1 << 11


class Opcode(enum.IntEnum):
    """The kinds of request that tmfs has to tell apart."""

    LOOKUP = 1
    FORGET = 2
    GETATTR = 3
    SETATTR = 4
    MKNOD = 8
    UNLINK = 10
    READ = 15
    WRITE = 16
    FSYNC = 20
    GETXATTR = 22
    INIT = 26
    FSYNCDIR = 30
    IOCTL = 39
    BATCH_FORGET = 42
    FALLOCATE = 43
    READDIRPLUS = 44
    LSEEK = 46
    COPY_FILE_RANGE = 47
    TMPFILE = 51


class Feature(enum.IntFlag):
    """What tmfs asks of the kernel in INIT.

    Two features must stay out. With ATOMIC_O_TRUNC, truncation would be left to an OPEN that never comes.
    With WRITEBACK_CACHE, a write would no longer name its process.
    """

    ASYNC_READ = 1 << 0
    BIG_WRITES = 1 << 5
    DONT_MASK = 1 << 6  # The umask is left to the real directory, which may have a default ACL.
    AUTO_INVAL_DATA = 1 << 12
    DO_READDIRPLUS = 1 << 13
    ASYNC_DIO = 1 << 15
    NO_OPEN_SUPPORT = 1 << 17
    PARALLEL_DIROPS = 1 << 18
    POSIX_ACL = 1 << 20
    MAX_PAGES = 1 << 22
    CACHE_SYMLINKS = 1 << 23
    NO_OPENDIR_SUPPORT = 1 << 24
    HANDLE_KILLPRIV_V2 = 1 << 28  # Without it, every write is preceded by a GETXATTR.


_NEEDED = Feature.AUTO_INVAL_DATA | Feature.DO_READDIRPLUS | Feature.NO_OPEN_SUPPORT
_MAJOR, _OLDEST_MINOR = 7, 26


class Malformed(Exception):
    """A message does not have the layout that this module knows."""


class Unsupported(Exception):
    """The kernel, libfuse or pyfuse3 does not do what tmfs relies on. The argument says what."""


class Request(msgspec.Struct, gc=False):
    """One request. `arguments` are the fields of its body, if its opcode is one of `Opcode`."""

    opcode: int
    unique: int
    node: int
    uid: int
    gid: int
    thread: int
    arguments: tuple[Any, ...]


_REQUEST = struct.Struct("=IIQQIII4x")
_REPLY = struct.Struct("=IiQ")
_BODY = _REQUEST.size
_NAME, _DATA, _PAIRS = range(1, 4)
# The fixed fields of each body, and what follows them. File handles are skipped, since there are none.
_LAYOUTS = {
    int(opcode): (struct.Struct(f"={fields}"), tail)
    for opcode, fields, tail in (
        (Opcode.LOOKUP, "", _NAME),
        (Opcode.FORGET, "Q", None),  # references
        (Opcode.GETATTR, "", None),
        # what is set, size, atime, mtime, their nanoseconds, mode, uid, gid
        (Opcode.SETATTR, "I12xQ8xqq8xII4xI4xII4x", None),
        (Opcode.MKNOD, "III4x", _NAME),  # mode, device, umask
        (Opcode.UNLINK, "", _NAME),
        (Opcode.READ, "8xQI", None),  # offset, size
        (Opcode.WRITE, "8xQII8xI4x", _DATA),  # offset, size, its flags, the open file's flags
        (Opcode.FSYNC, "8x", None),
        (Opcode.GETXATTR, "I4x", _NAME),  # room for the value
        (Opcode.INIT, "II4xI", None),  # major, minor, features
        (Opcode.FSYNCDIR, "8x", None),
        (Opcode.IOCTL, "", None),
        (Opcode.BATCH_FORGET, "I4x", _PAIRS),  # count
        (Opcode.FALLOCATE, "8xQQI4x", None),  # offset, length, mode
        (Opcode.READDIRPLUS, "8xQI", None),  # offset, room for entries
        (Opcode.LSEEK, "8xqI4x", None),  # offset, whence
        (Opcode.COPY_FILE_RANGE, "8xQQ8xQQ8x", None),  # offset, the target's node and offset, length
        (Opcode.TMPFILE, "4xII4x", None),  # mode, umask
    )
}
_PAIR = struct.Struct("=QQ")


def parse(message: memoryview) -> Request:
    """A write's data stays a view of `message`."""
    try:
        length, opcode, unique, node, uid, gid, thread = _REQUEST.unpack_from(message)
        if length != len(message):
            raise Malformed(f"a request of {len(message)} bytes says that it has {length}")
        if (layout := _LAYOUTS.get(opcode)) is None:
            return Request(opcode, unique, node, uid, gid, thread, ())
        fields, tail = layout
        arguments = fields.unpack_from(message, _BODY)
        if tail:
            rest = message[_BODY + fields.size :]
            if tail == _NAME:
                name, end, _ = rest.tobytes().partition(b"\0")
                if not (name and end):
                    raise Malformed(f"request {opcode} lacks its name")
                arguments += (name,)
            elif len(rest) != (arguments[1] if tail == _DATA else arguments[0] * _PAIR.size):
                raise Malformed(f"request {opcode} has the wrong length")
            else:
                arguments += (rest if tail == _DATA else list(_PAIR.iter_unpack(rest)),)
    except struct.error as error:
        raise Malformed(str(error)) from None
    return Request(opcode, unique, node, uid, gid, thread, arguments)


def with_node_as_handle(message: memoryview) -> bytes:
    """pyfuse3 tells a handler of FSYNC only the file handle, so the node's number is put in its place."""
    return b"".join([message[:_BODY], message[16:24], message[_BODY + 8 :]])


# The handshake

_INIT_REPLY = struct.Struct("=IIIIHHIIH34x")
_INIT_FEATURES_AT = _BODY + 12


def accept(init: Request, *, cache_symlinks: bool) -> Feature:
    """The features to use, out of those that the kernel offers."""
    major, minor, offered = init.arguments
    if major != _MAJOR or minor < _OLDEST_MINOR or _NEEDED & ~offered:
        raise Unsupported(f"this kernel's FUSE (protocol {major}.{minor}) is older than that of Linux 4.11")
    wanted = sum(feature for feature in Feature if cache_symlinks or feature is not Feature.CACHE_SYMLINKS)
    return Feature(offered & wanted)


def init_for_libfuse(message: memoryview, features: Feature) -> bytes:
    """The kernel's INIT, less the features that a socket cannot carry, such as splicing."""
    rest = message[_INIT_FEATURES_AT + 4 :]
    return b"".join([message[:_INIT_FEATURES_AT], struct.pack("=I", features), bytes(len(rest))])


def init_for_kernel(answer: bytes, init: Request, features: Feature) -> bytes:
    """libfuse's answer to INIT, with the features and sizes that this module relies on."""
    if len(answer) != _REPLY.size + _INIT_REPLY.size or answer[: _REPLY.size] != header(
        init.unique, _INIT_REPLY.size
    ):
        raise Unsupported("libfuse refused the kernel's handshake, or answered it in an unknown way")
    major, minor, readahead, *_ = _INIT_REPLY.unpack_from(answer, _REPLY.size)
    if major != _MAJOR or minor < _OLDEST_MINOR:
        raise Unsupported(f"libfuse speaks protocol {major}.{minor}")
    pages = LARGEST_WRITE // os.sysconf("SC_PAGESIZE")
    body = _INIT_REPLY.pack(major, minor, readahead, features, 0, 0, LARGEST_WRITE, 1, pages)
    return answer[: _REPLY.size] + body


# Replies

_ATTRIBUTES = struct.Struct("=QQQqqq10I")
_ENTRY = struct.Struct("=Q8xQQ8x")
_LIFETIME = struct.Struct("=Q8x")
_LISTED = struct.Struct("=QQII")
_LISTED_BYTES = _ENTRY.size + _ATTRIBUTES.size + _LISTED.size
_SIZE, _OFFSET = struct.Struct("=I4x"), struct.Struct("=Q")
_SECOND = 10**9
NO_ATTRIBUTES = bytes(_ATTRIBUTES.size)
NO_HANDLE = bytes(16)

size, offset = _SIZE.pack, _OFFSET.pack


def header(unique: int, length: int, error: int = 0) -> bytes:
    """What goes before a reply of `length` bytes."""
    return _REPLY.pack(_REPLY.size + length, -error, unique)


def attributes(status: os.stat_result, inode: int, links: int) -> bytes:
    accessed, accessed_ns = divmod(status.st_atime_ns, _SECOND)
    modified, modified_ns = divmod(status.st_mtime_ns, _SECOND)
    changed, changed_ns = divmod(status.st_ctime_ns, _SECOND)
    # fmt: off
    return _ATTRIBUTES.pack(
        inode, status.st_size, status.st_blocks, accessed, modified, changed,
        accessed_ns, modified_ns, changed_ns,
        status.st_mode, links, status.st_uid, status.st_gid, status.st_rdev, 0, 0,
    )
    # fmt: on


def cached_for(lifetime: int, attributes: bytes) -> bytes:
    """The reply to GETATTR and SETATTR."""
    return _LIFETIME.pack(lifetime) + attributes


def entry(node: int, name_lifetime: int, lifetime: int, attributes: bytes) -> bytes:
    """What a name leads to. Node 0 says that it is absent."""
    return _ENTRY.pack(node, name_lifetime, lifetime) + attributes


def listed_size(name: bytes) -> int:
    return _LISTED_BYTES + (len(name) + 7 & ~7)


def listed(entry: bytes, inode: int, kind: int, name: bytes, position: int) -> bytes:
    """One part of a reply to READDIRPLUS. `position` is what the kernel sends to get those after it."""
    return b"".join([entry, _LISTED.pack(inode, position, len(name), kind), name, bytes(-len(name) & 7)])


# Notices, which the server sends unasked

_DROP_INODE, _DROP_ENTRY = 2, 3


def drop_inode(node: int, *, content: bool) -> bytes:
    return _notice(_DROP_INODE, struct.pack("=Qqq", node, 0 if content else -1, 0))


def drop_entry(parent: int, name: bytes) -> bytes:
    return _notice(_DROP_ENTRY, struct.pack("=QI4x", parent, len(name)) + name + b"\0")


def _notice(code: int, body: bytes) -> bytes:
    return _REPLY.pack(_REPLY.size + len(body), code, 0) + body
