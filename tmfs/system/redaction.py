"""Taking credentials out of prompts, commands and errors before they are stored."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

MARK = "[redacted]"
_SHORTEST_KNOWN = 8
_SECRET_WORD = r"(?:secret|token|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|auth)[_-]?key|_key|_pass|_pwd)"
_VALUE = r"""(?:"[^"\n]*"?|'[^'\n]*'?|[^\s"'&;,]+)"""
# In each pattern the first group is kept, and the rest of the match is masked.
_PATTERNS = (
    r"()-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]{0,30}KEY-----|\Z)",
    # A URL's password may hold a slash. A port with a path after it is no password.
    r"(://[^\s/:@\[]{0,200}:)(?!\d{1,5}[/?#])[^\s\"']{1,400}(?=@)",
    r"(?i)((?:authorization|cookie)[\"']?: *[\"']?)[^\"'\n]+",
    r"(?i)(\bbearer +)[\w.~+/=-]{8,}",
    rf"(?i)({_SECRET_WORD}(?:[_-]\w{{1,30}})?[\"']? ?[=:] ?)(?![=:]){_VALUE}",
    rf"(?i)(--[\w-]{{0,30}}{_SECRET_WORD} +)(?!-){_VALUE}",
    r"(\s(?:-u|--user)[ =][\"']?[^\s:]{1,100}:)[^\s\"']+",
    r"(\bmysql\w* [^\n|;]{0,200}?-p)(?=\S)" + _VALUE,
    # For these programs `-p` is a password, and for most others it is not.
    r"(\bsshpass(?: +-[^p\s]\S{0,100}){0,5} +-p *)" + _VALUE,
    r"(\b(?:docker|podman|nerdctl|buildah|skopeo|oras|registry|az|oc|cf) +login\b[^\n|;&]{0,200}? -p[ =]*)"
    + _VALUE,
    r"(\bredis-cli\b[^\n|;&]{0,200}? (?:-a|--pass) +)" + _VALUE,
    r"()\b(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|npm_(?!config)|pypi-|hf_|AIza)(?=[\w-]*\d)[\w-]{16,}",
    r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"()\beyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?",
)


_SECRET_NAME = re.compile(f"(?i){_SECRET_WORD}\\Z")
_callers_secrets: ContextVar[tuple[str, ...]] = ContextVar("callers_secrets", default=())


def secrets_in(environment: Mapping[str, str]) -> tuple[str, ...]:
    """Return the values of the variables whose names suggest a secret."""
    return tuple(
        value
        for name, value in environment.items()
        if len(value) >= _SHORTEST_KNOWN and _SECRET_NAME.search(name)
    )


@contextmanager
def knowing(secrets: tuple[str, ...]) -> Iterator[None]:
    """Have `redact` mask these values too, in this thread. They are those of the process that sent a request."""
    token = _callers_secrets.set(secrets)
    try:
        yield
    finally:
        _callers_secrets.reset(token)


def mask(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):  # One secret may be a part of another.
        text = text.replace(secret, MARK)
    return text


@functools.cache
def _own_secrets() -> tuple[str, ...]:
    """An effect's adapter inherits this process's environment, and may quote it in an error."""
    return secrets_in(os.environ)


@functools.cache
def _expressions() -> list[re.Pattern[str]]:
    return [re.compile(pattern) for pattern in _PATTERNS]


def redact(text: str) -> str:
    """Mask whatever has the shape or the label of a secret, and known secrets wherever they stand."""
    text = mask(text, (*_callers_secrets.get(), *_own_secrets()))
    for expression in _expressions():
        text = expression.sub(rf"\g<1>{MARK}", text)
    return text
