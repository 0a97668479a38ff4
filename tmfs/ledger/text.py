"""Making text from users and agents fit to be stored."""

from tmfs.paths import without_surrogates
from tmfs.system.redaction import redact

_LONGEST_TEXT = 2000


def storable(text: str) -> str:
    """A name or id, cut to a bounded length and made valid Unicode."""
    return without_surrogates(text[:_LONGEST_TEXT])


def redacted(text: str) -> str:
    """Free text with its secrets masked. It is cut afterwards, since half a secret may not look like one."""
    return storable(redact(text[: 2 * _LONGEST_TEXT]))
