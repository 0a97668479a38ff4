"""Which lines go into a commit. A file is written as one word for each line."""

from types import SimpleNamespace

import pytest

from tmfs.restore.planner.history import State
from tmfs.restore.planner.merge import Merger
from tmfs.restore.planner.tracks import Track
from tmfs.restore.versions.content import InMemory
from tmfs.restore.versions.versions import File
from tmfs.review.drafts import Draft, Placed, Tangled
from tmfs.review.steps import Step, turn_of, with_returns
from tmfs.store.entry import Kind


def file(words):
    if words is None:
        return None
    text = "".join(f"{word}\n" for word in words.rstrip("*").split())
    return File(Kind.FILE, 0o755 if words.endswith("*") else 0o644, InMemory(text.encode()))


def committed(first, *changes, head=...):
    """Each change is an author, perhaps with a Git subcommand, and the file after it. A star makes it executable."""
    place, steps = Track(None).find(b"f").place, []
    for index, (author, words) in enumerate(changes):
        who, _, git = author.partition(" ")
        row = SimpleNamespace(id=index, turn=index + 1 if who == "agent" else None, restore=None)
        before = steps[-1].after if steps else State(place, file(first))
        steps.append(Step(index, index + 1, [row], before, State(place, file(words)), bool(git), git or None))
    steps, start = list(with_returns(steps)), file(first if head is ... else head)
    draft = Draft(steps, start and Placed(b"f", start), set(range(len(changes))), lambda at: set(range(at)))
    draft.series(filter(turn_of, steps))
    now = draft.now()
    return now and " ".join(now.file.content.whole().decode().split()) + "*" * (now.file.mode == 0o755)


STORIES = [
    ("a b c", [("agent", "a B c")], "a B c"),
    ("a b c", [("agent", "a c")], "a c"),
    ("a b c", [("agent", "a b c*")], "a b c*"),
    ("a b c", [("agent", None)], None),
    (None, [("agent", "a")], "a"),
    ("a b c", [("user", "mine b*")], "a b c"),
    ("a b c", [("user", None)], "a b c"),
    ("a b c d e", [("user", "mine b d e"), ("agent", "mine b d E")], "a b c d E"),
    ("a b c", [("user", "a mine c"), ("agent", "a X c"), ("agent", "a Y c")], "a Y c"),
    ("a b c", [("agent", "A b c TOKEN=abc"), ("user", "A b c")], "A b c"),
    ("a b c", [("agent", "A b c TOKEN=abc"), ("user", "A b mine")], "A b c"),
    ("a b c", [("agent", "a B c"), ("user", "a c")], "a b c"),
    ("a b c", [("agent", "a B c"), ("user", "a b c mine")], "a b c"),
    ("a b c", [("agent", "a B c"), ("user", "a B2 c")], "a B c"),
    ("a b c", [("agent", "a b new c"), ("user", "a b new2 c"), ("user", "a b c mine")], "a b c"),
]


@pytest.mark.parametrize(("first", "changes", "expected"), STORIES)
def test_only_the_agents_standing_work_is_committed_whoever_stashes_it(first, changes, expected):
    assert committed(first, *changes) == expected
    for one, other in (("user", "user"), ("agent", "agent"), ("user", "agent"), ("agent", "user")):
        stash = [(f"{one} reset", first), (f"{other} stash", changes[-1][1])]
        assert committed(first, *changes, *stash) == expected
        assert committed(first, *changes, *stash, *stash) == expected


def test_an_autostash_keeps_the_agents_deletions():
    rebase = [("user reset", "a b c d e"), ("user rebase", "a b c d up"), ("user stash", "A c d up")]
    assert committed("a b c d e", ("agent", "A c d e"), *rebase, head="a b c d up") == "A c d up"


def test_an_edit_from_before_the_history_is_replaced_after_a_stash():
    changes = ("agent", "a X c"), ("user reset", "a b c"), ("user stash", "a X c")
    assert committed("a mine c", *changes, head="a b c") == "a X c"


def test_a_copy_that_is_put_back_keeps_its_authors():
    start = "a b c d e", ("user", "mine b d e"), ("agent checkout", "a b c d e")
    assert committed(*start, ("agent", "mine b d E")) == "a b c d E"
    assert committed(*start, ("agent", "a b c try e"), ("agent", "mine b d e")) == "a b c d e"
    assert committed(*start, ("agent", "a b c d E")) == "a b c d E"


def test_what_cannot_be_committed_safely_is_left():
    with pytest.raises(Tangled, match="secret"):
        committed("a", ("agent", "a TOKEN=abc"), ("user", "a TOKEN=$T"))
    with pytest.raises(Tangled, match="you made it"):
        committed(None, ("user", "mine"), ("agent clean", None), ("agent checkout-index", "mine"))


def test_a_forced_merge_overwrites_only_what_overlaps(tmp_path):
    merger = Merger(str(tmp_path))
    result = merger.forced(file("a b X c d"), file("top a b mine c d end"), file("a b old c d"))
    assert result.content.whole() == file("top a b old c d end").content.whole()
    assert merger.forced(file("a"), file("b"), None) is None
    merger.close()
