"""The weave, line matching, hunks, and reading a time."""

import random
from datetime import datetime

import pytest

from tmfs.restore.versions.content import InMemory
from tmfs.restore.versions.versions import File
from tmfs.review.hunks import hunks_of, without
from tmfs.review.lines import reformatted_lines
from tmfs.review.own_changes import OwnChange
from tmfs.review.periods import moment_of
from tmfs.review.weave import Weave
from tmfs.store.entry import Kind


def edited(chance, text):
    lines = text.split(b"\n")
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(lines))
        new = [
            b"%d" % chance.randrange(20) + b"\r" * (chance.random() < 0.1) for _ in range(chance.randrange(9))
        ]
        lines[at : at + chance.randrange(3)] = new
    return b"\n".join(lines)


def test_every_version_stays_in_the_weave_in_its_own_order():
    for seed in range(100):
        chance, texts = random.Random(seed), [b""]
        weave = Weave(b"")
        for step in range(1, 12):
            texts.append(edited(chance, texts[-1]) if chance.random() < 0.8 else chance.choice(texts))
            chance.choice([weave.write, weave.bring_back])(texts[-1], step)
            assert [line for line in weave if line.killed is None] == weave.alive
        for text in (*texts, edited(chance, texts[5])):
            lines = set(weave.find(text))
            assert b"".join(line.text for line in weave if line in lines) == text


def test_a_line_that_comes_back_keeps_its_author():
    weave = Weave(b"a\n")
    weave.write(b"a\nb\n", "one")
    weave.write(b"c\na\n", "two")
    weave.bring_back(b"c\na\nb\nd\n", "revert")
    assert [line.born for line in weave.alive] == ["two", None, "one", "revert"]


def test_whitespace_makes_no_difference_to_a_line():
    assert reformatted_lines([b"f(\n", b" a)\n", b"x=1\n", b"y\n"], [b"f(a)\n", b"x = 1\n", b"z\n"]) == {
        0: 0,
        1: 2,
    }


def test_a_file_without_all_of_its_hunks_is_the_old_file():
    for seed in range(100):
        chance = random.Random(seed)
        old = b"\n".join(b"line %d" % number for number in range(40))
        change = OwnChange(
            b"a", b"a", *(File(Kind.FILE, 0o644, InMemory(t)) for t in (old, edited(chance, old)))
        )
        assert without(change, hunks_of(change)).content.whole() == old


@pytest.mark.parametrize(
    ("given", "moment"),
    [
        ("today", "05-17 00:00"),
        ("2h", "05-17 10:00"),
        ("1 day ago", "05-16 12:00"),
        ("9:30", "05-17 09:30"),
        ("2026-05-01", "05-01 00:00"),
    ],
)
def test_a_time_is_read_as_people_give_it(given, moment):
    assert moment_of(given, datetime(2026, 5, 17, 12)) == datetime.fromisoformat(f"2026-{moment}").timestamp()
