"""Changes that go around the mount."""

import mmap
import os
import select
import signal
import subprocess
import time

import pytest
from inotify_simple import INotify, flags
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


def test_a_new_process_reads_what_was_just_written_beneath(both):
    real, view = both
    (real / "src/lib.py").write_text("first")
    view.checkpoint()
    load = ["sh", "-c", "while :; do ls -lR . > busy.log; done"]
    with subprocess.Popen(load, cwd=view.path, stderr=subprocess.DEVNULL) as busy:
        try:
            for round in range(1000):
                name, text = (
                    f"src/{round}" if round % 4 == 3 else "src/lib.py",
                    f"{round:0{3 + round % 7 // 3}}",
                )
                assert (view / name).exists() == (round % 4 != 3)
                (real / ("src/draft" if round % 4 == 2 else name)).write_text(text)
                if round % 4 == 2:
                    (real / "src/draft").replace(real / name)
                assert subprocess.check_output(["cat", view / name], text=True) == text
        finally:
            busy.kill()


def test_a_file_in_use_outlasts_its_deletion_from_beneath(both):
    real, view = both
    with open(view / "notes.txt", "r+b", 0) as file:
        file.write(b"N")
        time.sleep(0.3)  # long enough for the server to close a file that nobody has open
        real.human("rm notes.txt; echo other > other")
        view.checkpoint()
        file.write(b"O")
        assert (os.pread(file.fileno(), 9, 0), (real / "other").read_text()) == (b"NOtes\n", "other\n")


def test_watchers_inside_hear_of_changes_beneath_which_stay_as_they_are(both):
    real, view = both
    wanted = {
        ("lib.py", flags.MODIFY),
        ("lib.py", flags.CLOSE_WRITE),
        ("new", flags.MODIFY),
        ("deep", flags.DELETE),
    }
    with INotify() as watcher:
        watcher.add_watch(view / "src", flags.MODIFY | flags.CLOSE_WRITE | flags.DELETE)
        real.human("echo more >> src/lib.py; echo new > src/new; touch -d @5 src/new; rm -r src/deep")
        while wanted and select.select([watcher], [], [], 20)[0]:
            wanted -= {(event.name, event.mask) for event in watcher.read()}
    assert (wanted, (real / "src/new").stat().st_mtime) == (set(), 5)
    assert {write["evidence"] for write in view.do("blame", "src/new")["writes"]} == {"unobserved"}


def test_nothing_is_cached_of_a_file_system_that_reports_no_changes(spaces, tmp_path):
    (host := tmp_path / "host").mkdir()
    (guest := tmp_path / "guest").mkdir()
    options = ["--no-allow-other", "-o", "attr_timeout=0,entry_timeout=0,negative_timeout=0"]
    subprocess.run(["bindfs", *options, host, guest], check=True)
    try:
        space = spaces(name="guest/work")
        for text in ("one\n", "two\n"):
            assert space.texts() == trees.texts(host / "work")
            for name in ("notes.txt", f"src/{text.strip()}"):
                (host / "work" / name).write_text(text)
                os.utime(host / "work" / name, (1, 1))
        space.agent("sed -i s/^/agent:/ notes.txt")
        assert (host / "work/notes.txt").read_text() == "agent:two\n"
        space.do("undo")
        assert (host / "work/notes.txt").read_text() == "two\n"
        space.close()
    finally:
        subprocess.run(["fusermount3", "-uz", guest], check=True)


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
    server, working = view.pid("fileServer"), os.open(view / "src/deep", os.O_RDONLY)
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
    # Dropping a name that has not changed would mark it deleted, and detach a sandbox's mounts on it.
    assert os.readlink(f"/proc/self/fd/{working}") == str(view / "src/deep")
    os.close(working)


def test_writes_that_raise_no_event_are_not_lost_to_a_turn(both, tmp_path):
    real, view = both
    os.link(real / "app.py", tmp_path / "link")
    view.human("touch app.py")
    view.checkpoint()
    assert (view / "app.py").read_text() == trees.lines()
    (tmp_path / "link").write_text("linked\n")
    with open(real / "notes.txt", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:5] = b"NOTES"
        time.sleep(0.02)  # so that the checkpoint is a tick of the file clock later
        assert (view / f".tm/checkpoints/{view.checkpoint()}/app.py").read_text() == "linked\n"
        view.agent("sed -i s/^/x/ app.py; rm notes.txt")
    assert view.texts()["app.py"] == "xlinked\n"
    view.do("undo")
    assert (view.texts()["app.py"], view.texts()["notes.txt"]) == ("linked\n", "NOTES\n")


def test_a_mapped_outside_write_is_found_after_the_turn(both):
    real, view = both
    with open(real / "notes.txt", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:5] = b"NOTES"
        view.agent("true")
        until(lambda: (view / f".tm/checkpoints/{view.checkpoint()}/notes.txt").read_text() == "NOTES\n", 20)
        assert (view / "notes.txt").read_text() == "NOTES\n"
