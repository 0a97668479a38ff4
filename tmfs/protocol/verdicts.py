"""What a run of the user's command says about a moment."""

from enum import StrEnum


class Verdict(StrEnum):
    """Whether the command passed, failed, or could not tell."""

    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"
