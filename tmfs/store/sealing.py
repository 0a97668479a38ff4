"""Authenticated encryption of streams and of single records, with AES-256-GCM.

A stream is a random salt, then frames of a length and a ciphertext. Its key comes from the salt and
its name, and a frame's nonce is its number and whether it is the last. So frames cannot be changed,
reordered, cut off or moved to another stream.
"""

import hmac
import itertools
import os
import struct
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_SALT = 16
_NONCE = 12
_TAG = 16
_FRAME = 1 << 16
_HEADER = struct.Struct("<I?")
RECORD_OVERHEAD = _NONCE + _TAG


class Tampered(Exception):
    """Sealed data is damaged, or was sealed under another key."""


class Seal:
    """Encrypts and authenticates under one data key."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._records = AESGCM(self.derive(b"records"))

    def derive(self, purpose: bytes) -> bytes:
        return hmac.digest(self._key, purpose, "sha256")

    def record(self, plain: bytes, context: bytes = b"") -> bytes:
        nonce = os.urandom(_NONCE)
        return nonce + self._records.encrypt(nonce, plain, context)

    def open_record(self, sealed: bytes, context: bytes = b"") -> bytes:
        try:
            return self._records.decrypt(sealed[:_NONCE], sealed[_NONCE:], context)
        except (InvalidTag, ValueError):
            raise Tampered from None

    def stream(self, chunks: Iterable[bytes], name: bytes = b"") -> Iterator[bytes]:
        salt, pending, numbers = os.urandom(_SALT), b"", itertools.count()
        cipher = AESGCM(self.derive(b"stream" + salt + name))

        def frame(plain: bytes, last: bool) -> bytes:
            return _HEADER.pack(len(plain), last) + cipher.encrypt(_nonce(next(numbers), last), plain, None)

        for chunk in chunks:
            pending += chunk
            if whole := max(0, len(pending) - 1) // _FRAME * _FRAME:
                yield salt + b"".join(
                    [frame(pending[at : at + _FRAME], False) for at in range(0, whole, _FRAME)]
                )
                salt, pending = b"", pending[whole:]
        yield salt + frame(pending, True)

    def open_stream(self, file: BinaryIO, name: bytes = b"") -> Iterator[bytes]:
        cipher = AESGCM(self.derive(b"stream" + file.read(_SALT) + name))
        for number in itertools.count():
            try:
                length, last = _HEADER.unpack(file.read(_HEADER.size))
                yield cipher.decrypt(_nonce(number, last), file.read(min(length, _FRAME) + _TAG), None)
            except (InvalidTag, struct.error):
                raise Tampered from None
            if last:
                return


def _nonce(number: int, last: bool) -> bytes:
    return (number << 1 | last).to_bytes(_NONCE)
