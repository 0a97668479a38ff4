"""Taking credentials out of prompts, commands and errors before they are stored."""

import functools
import os
import re

MARK = "[redacted]"
_SHORTEST_KNOWN = 8
_SECRET_WORD = r"(?:secret|token|passw(?:or)?d|passphrase|credentials?|(?:api|access|private|auth)[_-]?key|_key|_pass|_pwd)"
_VALUE = r"""(?:"[^"\n]*"?|'[^'\n]*'?|[^\s"'&;,]+)"""
# In each, the first group stays and the rest goes.
_PATTERNS = (
    r"()-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]{0,30}KEY-----|\Z)",
    r"(://[^\s/:@]{0,200}:)[^\s/]{1,400}(?=@)",
    r"(?i)((?:authorization|cookie)[\"']?: *[\"']?)[^\"'\n]+",
    r"(?i)(\bbearer +)[\w.~+/=-]{8,}",
    rf"(?i)({_SECRET_WORD}(?:[_-]\w{{1,30}})?[\"']? ?[=:] ?)(?![=:]){_VALUE}",
    rf"(?i)(--[\w-]{{0,30}}{_SECRET_WORD} +)(?!-){_VALUE}",
    r"(\s(?:-u|--user)[ =][\"']?[^\s:]{1,100}:)[^\s\"']+",
    r"(\bmysql\w* [^\n|;]{0,200}?-p)(?=\S)" + _VALUE,
    r"()\b(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|npm_(?!config)|pypi-|hf_|AIza)(?=[\w-]*\d)[\w-]{16,}",
    r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"()\beyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?",
)


@functools.cache
def _expressions() -> list[re.Pattern[str]]:
    named = re.compile(f"(?i){_SECRET_WORD}\\Z")
    known = [
        value for name, value in os.environ.items() if named.search(name) and len(value) >= _SHORTEST_KNOWN
    ]
    return [re.compile(pattern) for pattern in (*(f"(){re.escape(value)}" for value in known), *_PATTERNS)]


def redact(text: str) -> str:
    """By their shape, their label, or their being in this process's environment under a telling name."""
    for expression in _expressions():
        text = expression.sub(rf"\g<1>{MARK}", text)
    return text
