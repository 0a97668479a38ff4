"""Who gets the credit for a write-back, including on kernels that name no thread with it."""

import pytest
from support.unmounted import AGENT, AGENTS_CHILD, USER, WRITERS

from tmfs.fs.mapped_writes import MappedWrites
from tmfs.fs.writers import Writers

NAMED, NO_THREAD = 99, 0


@pytest.mark.parametrize(
    ("thread", "flushing", "found", "last", "expected"),
    [
        (NAMED, False, [AGENT], None, AGENT),
        (NAMED, False, [AGENT, AGENTS_CHILD], USER, AGENT),
        (NAMED, False, [AGENT, USER], AGENT, None),
        (NAMED, False, [], AGENT, None),
        (NAMED, False, None, AGENT, None),
        (NO_THREAD, False, [AGENT], None, None),
        (NO_THREAD, False, [AGENT], USER, None),
        (NO_THREAD, False, [USER], AGENT, None),
        (NO_THREAD, False, [], AGENT, AGENT),
        (NO_THREAD, True, [AGENT], None, AGENT),
        (NO_THREAD, True, [AGENT, USER], None, None),
    ],
)
def test_a_mapped_write_has_an_author_only_if_it_can_have_no_other(thread, flushing, found, last, expected):
    mapped = MappedWrites(writers := Writers())
    mapped.is_flushing = flushing
    mapped._search = lambda *_: found and [WRITERS[number] for number in found]
    assert mapped.writer(None, thread, WRITERS.get(last)) is WRITERS.get(expected, writers.unknown)
