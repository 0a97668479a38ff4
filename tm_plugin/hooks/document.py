"""Editing JSON in place, so that comments, layout and everything else in the text stay as they are."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\]|\\.)*"'
_STRING_OR_IGNORED = re.compile(rf"({_STRING})|//[^\r\n]*|/\*.*?\*/|\A\ufeff", re.DOTALL)
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()

Path = tuple[str | int, ...]


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


class Document:
    """The text of a JSON file, which may have comments. `remove` exactly reverses `append`.

    It raises `json.JSONDecodeError` for text that is not JSON.
    """

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r'\n([ \t]+)"', text)
        self._indent = indented[1] if indented else "  "
        self._load(text)

    def _load(self, text: str) -> None:
        self.text = text
        # Comments become spaces, so that every position stays the same.
        self._bare = _STRING_OR_IGNORED.sub(lambda m: m[1] or re.sub(r"[^\n]", " ", m[0]), text)
        self.value: Any = json.loads(self._bare)

    def _skip(self, position: int) -> int:
        between = _BETWEEN_VALUES.match(self._bare, position)
        assert between is not None
        return between.end()

    def _members(self, opening: int) -> Iterator[_Member]:
        position, index = self._skip(opening + 1), 0
        while self._bare[position] not in "]}":
            key, value_start = index, position
            if self._bare[opening] == "{":
                key, after_key = _DECODER.raw_decode(self._bare, position)
                value_start = self._skip(after_key)
            end = _DECODER.raw_decode(self._bare, value_start)[1]
            yield _Member(key, position, value_start, end)
            position, index = self._skip(end), index + 1

    def _find(self, path: Path) -> _Member:
        found = _Member(0, self._skip(0), self._skip(0), len(self._bare.rstrip()))
        for key in path:  # Of two members with one name, the last counts.
            found = [member for member in self._members(found.value_start) if member.key == key][-1]
        return found

    def append(self, path: Path, value: object, key: str | None = None) -> None:
        """Add a last member to the array or object at `path`, after any comment that ends it."""
        container = self._find(path)
        members = list(self._members(container.value_start))
        name = "" if key is None else f"{json.dumps(key)}: "
        lines = (name + self._format(value)).split("\n")
        added = "".join(self._newline + self._indent * (len(path) + 1) + line for line in lines)
        end = len(self.text[: container.end - 1].rstrip())
        last = members[-1].end if members else end
        self._load(self.text[:last] + "," * bool(members) + self.text[last:end] + added + self.text[end:])

    def _format(self, value: object) -> str:
        if value in ({}, []):  # `is_hollow` relies on this.
            return "\n".join(json.dumps(value))
        return json.dumps(value, indent=self._indent, ensure_ascii=False)

    def remove(self, path: Path) -> None:
        member, text = self._find(path), self.text
        start = len(text[: member.start].rstrip())
        before, after = self._bare[: member.start].rstrip(), self._bare[member.end :].lstrip()
        if text[start - 1] != self._bare[start - 1] and not re.match(r",?[ \t]*\r?\n", text[member.end :]):
            start = member.start  # This line break ends a comment, so it has to stay.
        if after.startswith(","):
            comma = len(text) - len(after)
            self._load(text[:start] + text[member.end : comma] + text[comma + 1 :])
        elif before.endswith(","):
            self._load(text[: len(before) - 1] + text[len(before) : start] + text[member.end :])
        else:
            self._load(text[:start] + text[member.end :])

    def is_hollow(self, path: Path) -> bool:
        """Tell whether removals have left only blank space inside. A bare `{}` was the user's, and is not hollow."""
        member = self._find(path)
        return self.text[member.value_start + 1 : member.end - 1].isspace()
