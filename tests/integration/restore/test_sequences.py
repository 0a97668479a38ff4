"""Random mixes of two agents, hand edits and every kind of restore, held against support/restore_model.py."""

import os
from collections import Counter

import pytest
from support.restore_model import IGNORE_RULES, Sequence

SEQUENCES = int(os.environ.get("TEST_SEQUENCES", 60))
FIRST = int(os.environ.get("TEST_SEED", 0))
# Each project takes this many, so that a long run has no long history.
BATCH = min(100, SEQUENCES // 2)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("first", range(FIRST, FIRST + SEQUENCES, BATCH))
def test_after_each_restore_every_path_is_right_or_is_named(spaces, first):
    space, counts = spaces({".gitignore": IGNORE_RULES}, git=first // BATCH % 2 == 0), Counter()
    with space.connect() as connection:
        for seed in range(first, first + BATCH):
            counts.update(Sequence(space, connection, seed).run())
    print(dict(counts))
    assert {"undo", "redo", "revert", "refusal", "finish"} <= counts.keys()
