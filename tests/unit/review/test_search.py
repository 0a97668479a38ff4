"""Which states a bisect tests."""

import pytest

from tmfs.protocol.verdicts import Verdict
from tmfs.review import search

VERDICTS = {"+": Verdict.GOOD, "-": Verdict.BAD, "?": Verdict.SKIP}


def drive(indexes, row):
    tested = []
    try:
        tested.append(next(indexes))
        while True:
            tested.append(indexes.send(VERDICTS[row[tested[-1]]]))
    except StopIteration as end:
        assert len(tested) == len(set(tested))
        return end.value, len(tested)


def test_any_boundary_among_a_thousand_takes_ten_runs():
    for good in range(1, 1000, 37):
        found, runs = drive(search.narrow(0, 999), "+" * good + "-" * (1000 - good))
        assert found == (good - 1, good) and runs <= 10


@pytest.mark.parametrize(("row", "found"), [("+??+--", (3, 4)), ("++??--", (1, 4)), ("+-???-", (0, 1))])
def test_skips_widen_the_answer_only_where_they_touch_it(row, found):
    assert drive(search.narrow(0, len(row) - 1), row)[0] == found


def test_a_lone_passing_state_is_found_wherever_it_is():
    for index in range(19):
        assert drive(search.find_passing(20), "-" * index + "+" + "-" * (19 - index))[0] == index


def test_the_newest_pass_is_preferred_and_the_search_for_one_ends():
    assert drive(search.find_passing(9), "+---++---")[0] == 4
    assert drive(search.find_passing(1), "-") == (None, 0)
    assert drive(search.find_passing(1000), "-" * 1000) == (None, search.MOST_GUESSES - 1)
