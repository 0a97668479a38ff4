"""Choosing which of a row of states to test next. The last state is known to fail.

Each search is a generator that yields an index, and is sent the verdict on it.
"""

import itertools
from collections.abc import Generator

from tmfs.protocol.verdicts import Verdict

# How many states are tried in the hope that one passes.
MOST_GUESSES = 24
_STRIDE = 4


def find_passing(count: int) -> Generator[int, Verdict, int | None]:
    """Go back in growing strides, and then into the widest gaps.

    The newest state that passes is the one of interest, and the oldest may well be older than the test.
    """
    tried = [count - 1]
    while len(tried) < min(count, MOST_GUESSES):
        if tried[0]:
            index = max(0, count - 1 - _STRIDE ** (len(tried) - 1))
        else:
            index = sum(max(itertools.pairwise(tried), key=lambda gap: (gap[1] - gap[0], gap))) // 2
        if (yield index) is Verdict.GOOD:
            return index
        tried = sorted([*tried, index])
    return None


def narrow(good: int, bad: int) -> Generator[int, Verdict, tuple[int, int]]:
    """Return a state that passes and a later one that fails, with only skipped ones between them."""
    skipped: set[int] = set()
    while untested := [index for index in range(good + 1, bad) if index not in skipped]:
        index = untested[len(untested) // 2]
        match (yield index):
            case Verdict.GOOD:
                good = index
            case Verdict.BAD:
                bad = index
            case Verdict.SKIP:
                skipped.add(index)
    return good, bad
