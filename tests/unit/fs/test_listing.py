"""Positions in a listing that changes under its reader."""

import random

import pytest

from tmfs.fs.listing import DOTS, Listing


@pytest.mark.parametrize("seed", range(5))
def test_a_name_that_stays_is_read_exactly_once(seed):
    chance, listing = random.Random(seed), Listing()
    staying, others = [b"stays%d" % n for n in range(200)], [b"other%d" % n for n in range(200)]
    read, position = [], 0
    while True:
        names = staying + chance.sample(others, max(0, 150 - len(read) // 4))
        listing.update(chance.sample(names, len(names)))  # another reader starts at the beginning
        if not (page := list(listing.after(position))[:9]):
            break
        read += [name for _, name in page]
        position = page[-1][0]
    assert sorted(name for name in read if name not in others) == sorted([*DOTS, *staying])
