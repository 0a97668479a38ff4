"""Numbered files of events, on their way from the file server to the database.

The server appends to one segment and closes it at each barrier. The orchestrator commits closed
segments with their number and then deletes them, so either process can die without losing or
repeating an event.
"""

import os
import struct
from collections.abc import Iterator, Sequence

import msgspec

from tmfs.ledger.events import Lasted, Write, Writer
from tmfs.store.sealing import Seal, Tampered
from tmfs.system import files
from tmfs.system.redaction import redact

_LENGTH = struct.Struct("<I")
_decoder: msgspec.msgpack.Decoder[Write | Writer | Lasted] = msgspec.msgpack.Decoder(Write | Writer | Lasted)


class SpoolWriter:
    """The file server's end of the spool."""

    def __init__(self, directory: str, first_segment: int, seal: Seal | None) -> None:
        self._seal = seal
        self._directory = directory
        self._segment = first_segment
        self._descriptor: int | None = None
        self._introduced: set[int] = set()
        self._encode = msgspec.msgpack.Encoder().encode

    def frame(self, events: Sequence[Write | Lasted | Writer]) -> bytes:
        """The events as they lie in a segment."""
        frames = map(self._encode, events)
        sealed = map(self._seal.record, frames) if self._seal else frames
        return b"".join([_LENGTH.pack(len(frame)) + frame for frame in sealed])

    def append(
        self, writer: Writer | None, writes: Sequence[Write | Lasted], framed: Sequence[bytes] = ()
    ) -> None:
        """Add `writes`, and then events that were `framed` earlier.

        Nothing is buffered, so a server that is killed has already recorded all that it did.
        """
        if self._descriptor is None:
            path = f"{self._directory}/{self._segment}"
            self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        frames = self.frame(writes)
        if writer and writer.number not in self._introduced:
            self._introduced.add(writer.number)
            frames = self.frame([msgspec.structs.replace(writer, command=redact(writer.command))]) + frames
        try:
            files.write_chunks(self._descriptor, [frames, *framed])
        except OSError:
            self.close_segment()  # nothing may follow a torn frame
            raise

    def close_segment(self) -> int:
        """Returns the number of the last closed segment."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            self._introduced.clear()
            self._segment += 1
        return self._segment - 1


def segments(directory: str) -> list[int]:
    return sorted(map(int, os.listdir(directory)))


def read_segment(directory: str, segment: int, seal: Seal | None) -> list[tuple[Writer | None, Write]]:
    """The writes of a segment. One that covers many writes to an open file has the time of the last."""
    writers: dict[int | None, Writer] = {}
    writes: list[Write] = []
    latest: dict[bytes, int] = {}
    for event in _events(f"{directory}/{segment}", seal):
        if isinstance(event, Writer):
            writers[event.number] = event
        elif isinstance(event, Write):
            latest[event.path] = len(writes)
            writes.append(event)
        elif (index := latest.get(event.path)) is not None and writes[index].time < event.time:
            writes[index] = msgspec.structs.replace(writes[index], time=event.time)
    return [(writers.get(write.writer), write) for write in writes]


def _events(path: str, seal: Seal | None) -> Iterator[Write | Writer | Lasted]:
    """The events of a segment, up to a torn end if a crash left one."""
    with open(path, "rb") as file:
        while len(length := file.read(_LENGTH.size)) == _LENGTH.size:
            try:
                frame = file.read(min(_LENGTH.unpack(length)[0], files.CHUNK))
                event = _decoder.decode(seal.open_record(frame) if seal else frame)
            except (msgspec.DecodeError, UnicodeError, Tampered):
                return
            yield event
