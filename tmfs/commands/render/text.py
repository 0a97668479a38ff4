"""A command's answer, as data and as text. All text passes through here, so none can drive a terminal."""

import time
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, Self, TypeVar

from tmfs.paths import printable

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
STATUS_STYLES = {"added": GREEN, "deleted": RED, "modified": YELLOW}


class Styled(NamedTuple):
    """Text with the ANSI style that it has in a terminal."""

    style: str
    text: str | bytes


Part = str | bytes | Styled


class _Cell(NamedTuple):
    """Text that has been made safe to print."""

    style: str
    text: str


_Data = TypeVar("_Data", covariant=True)


class Reply(Generic[_Data]):
    """What a handler returns: `data` of a type from tmfs.protocol.replies, and the same in words."""

    def __init__(self, data: _Data) -> None:
        self.data = data
        self._lines: list[list[_Cell]] = []

    def line(self, *parts: Part) -> Self:
        self._lines.append([_safe(part) for part in parts])
        return self

    def extend(self, other: "Reply[object]") -> None:
        """Add the words of another reply."""
        self._lines += other._lines

    def verbatim(self, style: str, text: str) -> None:
        """Add a line of a file. A final CR is kept, since it is harmless there and a diff needs it to apply."""
        body = text.removesuffix("\r")
        self._lines.append([_Cell(style, printable(body)), _Cell("", text[len(body) :])])

    def table(self, rows: Iterable[Sequence[Part]], indent: str = "") -> None:
        cells = [[_safe(part) for part in row] for row in rows]
        widths = [max(width_of(cell.text) for cell in column) for column in zip(*cells, strict=True)]
        for row in cells:
            while row and not row[-1].text:
                row.pop()
            line = [_Cell("", indent)]
            for cell, width in zip(row, widths, strict=False):
                line += [cell, _Cell("", " " * (width - width_of(cell.text) + 2))] if width else []
            self._lines.append(line[:-1])

    def render(self, color: bool) -> str:
        return "\n".join("".join(paint(s, text, color) for s, text in line) for line in self._lines)


def _safe(part: Part) -> _Cell:
    return _Cell(part.style, printable(part.text)) if isinstance(part, Styled) else _Cell("", printable(part))


def width_of(text: str) -> int:
    """The number of columns that text takes in a terminal. Chinese takes two for each character."""
    if text.isascii():
        return len(text)
    spacing = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in ("W", "F") else 1 for character in spacing)


def paint(style: str, text: str, color: bool) -> str:
    return f"\x1b[{style}m{text}\x1b[0m" if color and style and text else text


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def clock(moment: float) -> str:
    then = time.localtime(moment)
    return time.strftime("%H:%M:%S" if then[:3] == time.localtime()[:3] else "%Y-%m-%d %H:%M", then)


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"
