"""Changes that go around the mount."""

import mmap
import os
import signal

import pytest
from scripted.dsh import until
from support import trees
from support.space import Space


@pytest.fixture
def both(spaces, tmp_path):
    """The real directory, and its mount elsewhere with everything cached."""
    real = spaces(mount=["--at", tmp_path / "view"])
    view = Space(tmp_path / "view")
    assert view.exact() == real.exact()
    return real, view


def test_inode_numbers_are_the_real_ones(both):
    real, view = both
    assert [(view / path).stat().st_ino for path in real.exact()] == [
        (real / path).stat().st_ino for path in real.exact()
    ]


@pytest.mark.parametrize(
    "script",
    [
        "echo NOTES > notes.txt",
        "sed -i s/line/row/ app.py; chmod 600 notes.txt",
        "rm -r src data; echo file > src; mkdir notes",
        "mkdir -p a/b/c; echo deep > a/b/c/d; ln -s a link; ln notes.txt twin; echo x >> twin",
        "mv src/deep moved; mv src moved/src; echo again > moved/src/lib.py; mkdir src",
        "mv src ../gone; echo x > ../gone/lib.py; mkdir ../come; echo y > ../come/y; mv ../come src",
    ],
)
def test_the_mount_and_checkpoints_follow(both, script):
    real, view = both
    assert not (view / "a").exists()
    real.human(script)
    taken = view.checkpoint()
    assert view.exact() == real.exact()
    assert trees.exact(view / f".tm/checkpoints/{taken}") == trees.exact(real.path, (".git", "data", ".env"))
    real.human("for d in $(find . -type d -not -path './.git*'); do echo later > $d/later; done")
    view.checkpoint()
    assert view.exact() == real.exact()


def test_a_read_straight_after_an_outside_write_sees_it(both):
    real, view = both
    for size in range(1, 200):
        (real / "notes.txt").write_text("x" * size)
        assert (view / "notes.txt").read_text() == "x" * size


def test_an_outside_write_during_a_turn_is_not_the_agents(both):
    real, view = both
    with view.turn() as call:
        call("echo agent >> app.py")
        real.human("echo human >> app.py; echo human > .env")
    assert [(w["session"], w["evidence"]) for w in view.do("blame", "app.py")["writes"]] == [
        (None, "unobserved"),
        ("agent", "stamp"),
    ]
    assert [change["path"] for change in view.do("unattributed")["changes"]] == ["app.py", ".env"]
    view.refused("WORKSPACE_DRIFT", "undo")


def test_appends_from_both_sides_lose_nothing(both):
    real, view = both
    with open(view / "notes.txt", "ab", 0) as inside, open(real / "notes.txt", "ab", 0) as outside:
        for _ in range(100):
            inside.write(b"in\n")
            outside.write(b"out\n")
    assert (real / "notes.txt").read_text() == "notes\n" + "in\nout\n" * 100
    until(lambda: (view / "notes.txt").read_text() == (real / "notes.txt").read_text(), 5)


def test_an_overflowed_event_queue_loses_nothing(both):
    real, view = both
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        events = int(limit.read())
    server = view.pid("fileServer")
    os.kill(server, signal.SIGSTOP)
    try:
        for index in range(events + 10):
            os.chmod(real / ("app.py" if index % 2 else ".env"), 0o644)
        real.human("echo unseen > notes.txt; rm src/lib.py; mkdir new; echo x > new/x")
    finally:
        os.kill(server, signal.SIGCONT)
    taken = view.checkpoint()
    assert view.exact() == real.exact()
    assert (view / f".tm/checkpoints/{taken}/notes.txt").read_text() == "unseen\n"


def test_a_mapped_outside_write_is_found_after_the_turn(both):
    real, view = both
    with open(real / "notes.txt", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:5] = b"NOTES"
        view.agent("true")
        until(lambda: (view / f".tm/checkpoints/{view.checkpoint()}/notes.txt").read_text() == "NOTES\n", 20)
        assert (view / "notes.txt").read_text() == "NOTES\n"
