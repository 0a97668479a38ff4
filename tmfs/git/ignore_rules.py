"""Git's ignore rules, on byte names.

libgit2's own check rejects names that are not UTF-8, and needs a repository.
"""

import functools
import re
from typing import NamedTuple

_TOKEN = re.compile(
    rb"(?P<any_directories>(?<![^/])\*{2,}/)|(?P<everything>(?<![^/])\*{2,}\Z)|(?P<star>\*+)|(?P<one>\?)"
    rb"|\[(?P<negated>[!^]?+)(?P<set>(?:\[:\w+:\]|\\.|.)(?:\[:\w+:\]|\\.|[^\]\\])*+)\]"
    rb"|\\(?P<escaped>.)|(?P<broken>[\[\\])|.",
    re.DOTALL,
)
_SET_ITEM = re.compile(rb"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_CLASSES = {
    b"alnum": rb"a-zA-Z0-9",
    b"alpha": rb"a-zA-Z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9a-fA-F",
}
_ANY_DIRECTORIES, _STAR = rb"(?:[^/]*/)*?", rb"[^/]*?"
_PLAIN = {"any_directories": _ANY_DIRECTORIES, "everything": rb".+", "star": _STAR, "one": rb"[^/]"}
_NEVER = rb"(?!)"


def _translate_set(items: bytes, negated: bool) -> bytes:
    body = b""
    for name, low, high in _SET_ITEM.findall(items):
        if name and name not in _CLASSES:
            return _NEVER
        body += _CLASSES[name] if name else b"\\x%02x-\\x%02x" % (low[0], max(low, high)[0])
    return b"(?!/)[%s%s]" % (b"^" if negated else b"", body)


def _translate(token: re.Match[bytes]) -> bytes:
    if token["set"]:
        return _translate_set(token["set"], bool(token["negated"]))
    if token["broken"]:
        return _NEVER
    return _PLAIN.get(token.lastgroup or "") or re.escape(token["escaped"] or token[0])


def _expression(glob: bytes) -> bytes:
    stretches = _TOKEN.sub(_translate, glob).split(_ANY_DIRECTORIES)
    return _joined([_joined(stretch.split(_STAR), _STAR) for stretch in stretches], _ANY_DIRECTORIES)


def _joined(parts: list[bytes], wildcard: bytes) -> bytes:
    """Between two wildcards the earliest match is as good as any, and trying others takes exponential time."""
    middle = b"".join(b"(?>%s%s)" % (wildcard, part) for part in parts[1:-1])
    return parts[0] + middle + wildcard + parts[-1] if len(parts) > 1 else parts[0]


class _Matcher:
    """Many patterns as one expression, the last in the file first, because the last match wins."""

    def __init__(self, patterns: list[tuple[int, bytes]]) -> None:
        self._lines = [line for line, _ in reversed(patterns)]
        source = b"|".join(b"%s\\Z()" % pattern for _, pattern in reversed(patterns))
        self._match = re.compile(source or _NEVER, re.DOTALL).match

    def last_line(self, text: bytes) -> int:
        match = self._match(text)
        return self._lines[(match.lastindex or 1) - 1] if match else -1


class Patterns:
    """One ignore file."""

    def __init__(self, text: bytes) -> None:
        self._ignores: dict[int, bool] = {}
        parsed = []
        for number, line in enumerate(text.removeprefix(b"\xef\xbb\xbf").split(b"\n")):
            line = re.sub(rb"(\\.)| +\Z", rb"\1", line.removesuffix(b"\r"), flags=re.DOTALL)
            if line and not line.startswith(b"#"):
                self._ignores[number] = not line.startswith(b"!")
                glob = line.removeprefix(b"!").removesuffix(b"/")
                pattern = _expression(glob.removeprefix(b"/"))
                parsed.append((number, pattern, b"/" in glob, line.endswith(b"/")))
        self._matchers = [
            [
                _Matcher(
                    [(n, p) for n, p, has_slash, only in parsed if has_slash == by_path and only <= is_dir]
                )
                for by_path in (False, True)
            ]
            for is_dir in (False, True)
        ]

    def verdict(self, path: bytes, name: bytes, is_directory: bool) -> bool | None:
        by_name, by_path = self._matchers[is_directory]
        return self._ignores.get(max(by_name.last_line(name), by_path.last_line(path)))


_parse = functools.lru_cache(1024)(Patterns)


class Rules(NamedTuple):
    """The ignore files in force in one directory, the strongest first.

    Each comes with the path from its own directory down to this one.
    """

    files: tuple[tuple[Patterns, bytes], ...] = ()

    def adding(self, text: bytes) -> "Rules":
        return Rules(((_parse(text), b""), *self.files)) if text else self

    def inside(self, name: bytes) -> "Rules":
        return Rules(tuple([(patterns, prefix + name + b"/") for patterns, prefix in self.files]))

    def ignore(self, name: bytes, is_directory: bool) -> bool:
        for patterns, prefix in self.files:
            if (verdict := patterns.verdict(prefix + name, name, is_directory)) is not None:
                return verdict
        return False
