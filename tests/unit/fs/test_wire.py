"""The wire format, and the checks of the handshake."""

import os
import random
import struct

import pytest

from tmfs.fs.fuse import wire
from tmfs.fs.fuse.wire import Feature, Opcode

EVERY_FEATURE = (1 << 32) - 1
ATOMIC_O_TRUNC, SPLICING, WRITEBACK_CACHE = 1 << 3, 7 << 7, 1 << 16


def message(opcode, body=b"", unique=5):
    return memoryview(struct.pack("=IIQQIII4x", 40 + len(body), opcode, unique, 7, 1000, 100, 42) + body)


def write(data, size=None):
    fields = struct.pack("=QQIIQI4x", 0, 4096, len(data) if size is None else size, 1, 0, os.O_APPEND)
    return message(Opcode.WRITE, fields + data)


def init(major=7, minor=38, features=EVERY_FEATURE):
    return message(Opcode.INIT, struct.pack("=IIIII44x", major, minor, 1 << 17, features, EVERY_FEATURE))


def test_a_request_is_read_as_the_kernel_lays_it_out():
    assert wire.parse(write(b"data")) == wire.Request(
        16, 5, 7, 1000, 100, 42, (4096, 4, 1, os.O_APPEND, b"data")
    )
    assert wire.parse(message(Opcode.LOOKUP, b"\xff name\0")).arguments == (b"\xff name",)
    forgets = struct.pack("=I4xQQQQ", 2, 8, 1, 9, 3)
    assert wire.parse(message(Opcode.BATCH_FORGET, forgets)).arguments == (2, [(8, 1), (9, 3)])
    assert wire.parse(message(9999, b"anything")).arguments == ()


@pytest.mark.parametrize(
    "damaged",
    [
        write(b"data", size=5),
        write(b"data")[:-1],
        message(Opcode.LOOKUP, b"no end"),
        message(Opcode.UNLINK, b"\0"),
        message(Opcode.SETATTR, bytes(87)),
        message(Opcode.BATCH_FORGET, struct.pack("=I4xQQ", 2, 8, 1)),
        memoryview(b"short"),
    ],
)
def test_a_damaged_request_is_refused(damaged):
    with pytest.raises(wire.Malformed):
        wire.parse(damaged)


def test_any_bytes_are_either_parsed_or_refused():
    chance, parsed, refused = random.Random(0), set(), 0
    for _ in range(int(os.environ.get("WIRE_FUZZ_ROUNDS", "30000"))):
        body = bytes(chance.choices(b"\0\0\0\0\0\1a\xff", k=chance.randrange(chance.choice([12, 50, 100]))))
        raw = bytearray(message(chance.choice([*Opcode, 0, 4096]), body))
        if chance.random() < 0.3:
            raw[chance.randrange(len(raw))] = chance.randrange(256)
        try:
            request = wire.parse(
                memoryview(raw[: chance.choice([len(raw)] * 9 + [chance.randrange(len(raw))])])
            )
        except wire.Malformed:
            refused += 1
            continue
        parsed.add(request.opcode)
        assert all(name and b"\0" not in name for name in request.arguments if isinstance(name, bytes))
        assert request.opcode != Opcode.WRITE or len(request.arguments[-1]) == request.arguments[1]
    assert parsed >= set(Opcode) and refused > 1000


def test_features_that_would_lose_truncations_or_authors_are_never_taken():
    features = wire.accept(wire.parse(init()), cache_symlinks=False)
    assert not features & (ATOMIC_O_TRUNC | SPLICING | WRITEBACK_CACHE | Feature.CACHE_SYMLINKS)
    assert wire.init_for_libfuse(init(), features)[52:] == struct.pack("=I48x", features)


@pytest.mark.parametrize(
    "offer", [init(major=8), init(minor=23), init(features=EVERY_FEATURE ^ Feature.NO_OPEN_SUPPORT.value)]
)
def test_a_kernel_that_needs_opens_is_refused(offer):
    with pytest.raises(wire.Unsupported, match="kernel"):
        wire.accept(wire.parse(offer), cache_symlinks=True)


@pytest.mark.parametrize(
    "answer",
    [
        wire.header(5, 0, 71),
        wire.header(6, 64) + struct.pack("=II56x", 7, 38),
        wire.header(5, 64) + struct.pack("=II56x", 7, 19),
    ],
)
def test_an_unexpected_answer_from_libfuse_is_refused(answer):
    with pytest.raises(wire.Unsupported, match="libfuse"):
        wire.init_for_kernel(answer, wire.parse(init()), Feature(0))
