"""A command's answer, as data and as text. All text passes through here, so none can drive a terminal."""

import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tmfs.paths import printable

BOLD, DIM, RED, GREEN, YELLOW, CYAN = "1", "2", "31", "32", "33", "36"
STATUS_STYLES = {"added": GREEN, "deleted": RED, "modified": YELLOW}


class Styled(NamedTuple):
    style: str
    text: str | bytes


Part = str | bytes | Styled


class Reply:
    def __init__(self, **data: Any) -> None:
        self.data = data
        self._lines: list[list[Styled]] = []

    def line(self, *parts: Part) -> "Reply":
        self._lines.append([_safe(part) for part in parts])
        return self

    def verbatim(self, style: str, text: str) -> None:
        """A line of a file. Its CR stays, where it can do no harm, so that a diff still applies."""
        body = text.removesuffix("\r")
        self._lines.append([Styled(style, printable(body)), Styled("", text[len(body) :])])

    def table(self, rows: Iterable[Sequence[Part]], indent: str = "") -> None:
        cells = [[_safe(part) for part in row] for row in rows]
        widths = [max(len(cell.text) for cell in column) for column in zip(*cells, strict=True)]
        for row in cells:
            while row and not row[-1].text:
                row.pop()
            line = [Styled("", indent)]
            for cell, width in zip(row, widths, strict=False):
                line += [cell, Styled("", " " * (width - len(cell.text) + 2))] if width else []
            self._lines.append(line[:-1])

    def render(self, color: bool) -> str:
        return "\n".join("".join(paint(s, str(text), color) for s, text in line) for line in self._lines)


def _safe(part: Part) -> Styled:
    return (
        Styled(part.style, printable(part.text)) if isinstance(part, Styled) else Styled("", printable(part))
    )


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
