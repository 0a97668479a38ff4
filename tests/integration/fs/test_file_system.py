"""What programs expect of any file system, through the kernel."""

import errno
import mmap
import os
import socket
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest
from support import trees

from tmfs.system import syscalls

START = {"old.txt": "old content\n", "dir/inner.txt": "inner\n", "dir/sub/leaf": "leaf\n", "other": "other\n"}


@pytest.fixture
def starting_tree():
    return START


@pytest.fixture
def root(view):
    return view.path


def fails(code, function, *arguments, **keywords):
    with pytest.raises(OSError) as caught:
        function(*arguments, **keywords)
    assert errno.errorcode[caught.value.errno] == errno.errorcode[code]


def test_reading_writing_appending_and_truncating(root):
    with open(root / "old.txt", "r+b", buffering=0) as file:
        file.write(b"NEW")
        os.pwrite(file.fileno(), b"end", 20)
        os.fsync(file.fileno())
        assert (root / "old.txt").read_bytes() == b"NEW content\n" + bytes(8) + b"end"
        file.truncate(5)
    with open(root / "old.txt", "ab") as file:
        file.write(b"+")
    assert (root / "old.txt").read_bytes() == b"NEW c+"
    os.truncate(root / "other", 2)
    (root / "dir/inner.txt").write_text("x")
    assert ((root / "other").read_text(), (root / "dir/inner.txt").read_text()) == ("ot", "x")
    large = os.urandom(5 << 20)
    (root / "large").write_bytes(large)
    with open(root / "large", "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert file.read() == large


def test_hard_links_share_one_file(root):
    number = (root / "old.txt").stat().st_ino
    os.link(root / "old.txt", root / "dir/twin")
    assert [(s.st_ino, s.st_nlink) for s in map(os.stat, (root / "old.txt", root / "dir/twin"))] == [
        (number, 2)
    ] * 2
    (root / "dir/twin").write_text("both")
    assert (root / "old.txt").read_text() == "both"
    (root / "old.txt").unlink()
    assert ((root / "dir/twin").stat().st_nlink, (root / "dir/twin").read_text()) == (1, "both")


def test_symlinks_fifos_and_sockets(root):
    (root / "link").symlink_to("dir/inner.txt")
    (root / "dangling").symlink_to("/nowhere")
    os.utime(root / "dangling", ns=(1, 2), follow_symlinks=False)
    assert ((root / "link").read_text(), os.readlink(root / "dangling")) == ("inner\n", "/nowhere")
    assert (root / "dangling").lstat().st_mtime_ns == 2
    os.mkfifo(root / "fifo")
    assert subprocess.check_output("echo through > fifo & cat fifo", shell=True, cwd=root) == b"through\n"
    directory = os.open(root, os.O_RDONLY)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"/proc/self/fd/{directory}/socket")
    os.close(directory)
    assert stat.S_ISSOCK((root / "socket").lstat().st_mode)


def test_rename_and_its_flags(root):
    def rename(source, target, flags):
        syscalls.rename(-100, os.fsencode(root / source), -100, os.fsencode(root / target), flags)

    fails(errno.EEXIST, rename, "old.txt", "other", syscalls.RENAME_NOREPLACE)
    rename("old.txt", "other", syscalls.RENAME_EXCHANGE)
    assert ((root / "old.txt").read_text(), (root / "other").read_text()) == ("other\n", "old content\n")
    rename("dir", "other", syscalls.RENAME_EXCHANGE)
    assert ((root / "dir").read_text(), (root / "other/sub/leaf").read_text()) == ("old content\n", "leaf\n")
    rename("old.txt", "free", syscalls.RENAME_NOREPLACE)
    (root / "temporary").write_text("saved")
    (root / "temporary").replace(root / "free")
    assert (root / "free").read_text() == "saved"
    (root / "empty").mkdir()
    fails(errno.ENOTEMPTY, os.rename, root / "empty", root / "other")
    os.rename(root / "other", root / "empty")
    assert trees.texts(root).keys() == {"dir", "free", "empty/inner.txt", "empty/sub/leaf"}


def test_a_directory_is_renamed_with_files_open_inside(root):
    number = (root / "dir/sub/leaf").stat().st_ino
    with open(root / "dir/sub/leaf", "a") as writing, open(root / "dir/inner.txt") as reading:
        os.rename(root / "dir", root / "moved")
        writing.write("more\n")
        assert reading.read() == "inner\n"
    assert (root / "moved/sub/leaf").read_text() == "leaf\nmore\n"
    assert ((root / "moved/sub/leaf").stat().st_ino, (root / "dir").exists()) == (number, False)


def test_files_live_on_while_open(root):
    with open(root / "old.txt") as unread, open(root / "other") as replaced, open(root / "new", "w+") as new:
        (root / "old.txt").unlink()
        (root / "new").unlink()
        os.rename(root / "dir/inner.txt", root / "other")
        for index in range(20):  # none may be given a number that is still in use
            (root / f"filler{index}").write_text("filler")
        new.write("nameless")
        new.flush()
        os.fchmod(new.fileno(), 0o600)
        new.truncate(4)
        new.seek(0)
        assert (unread.read(), replaced.read(), new.read()) == ("old content\n", "other\n", "name")
        assert [os.fstat(file.fileno()).st_nlink for file in (unread, replaced, new)] == [0, 0, 0]
    assert not [name for name in os.listdir(root) if "hidden" in name]


def test_a_reader_sees_what_is_written_after_it_opened(root):
    with open(root / "old.txt", "rb", buffering=0) as reader:
        assert reader.read(3) == b"old"
        with open(root / "old.txt", "a") as writer:
            writer.write("more")
        os.posix_fadvise(reader.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert reader.read() == b" content\nmore"


def test_mapped_writes_reach_a_checkpoint_while_still_mapped(view, root):
    with open(root / "old.txt", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        for word in (b"ONE", b"TWO"):
            mapped[:3] = word
            assert (
                root / f".tm/checkpoints/{view.checkpoint()}/old.txt"
            ).read_bytes() == word + b" content\n"
    assert view.do("blame", "old.txt")["writes"][0]["pid"] == os.getpid()


def test_modes_times_and_statfs(root):
    os.chmod(root / "old.txt", 0o2750)
    os.utime(root / "other", ns=(10**18 + 1, 10**18 + 2))
    os.chmod(root / "dir", 0o700)
    os.mkdir(root / "masked", 0o777)
    assert [stat.S_IMODE((root / n).stat().st_mode) for n in ("old.txt", "dir", "masked")] == [
        0o2750,
        0o700,
        0o755,
    ]
    assert ((root / "other").stat().st_mtime_ns, (root / "other").read_text()) == (10**18 + 2, "other\n")
    os.utime(root / "dir", ns=(5, 5))
    (root / "dir/new").touch()
    assert (root / "dir").stat().st_mtime_ns > 5
    assert os.statvfs(root).f_blocks == os.statvfs(root.parent).f_blocks


def test_the_usual_errors(root):
    fails(errno.ENOTEMPTY, os.rmdir, root / "dir")
    fails(errno.EEXIST, os.mkdir, root / "dir")
    fails(errno.EEXIST, os.open, root / "other", os.O_CREAT | os.O_EXCL)
    fails(errno.ENOENT, os.unlink, root / "missing")
    fails(errno.ENOTDIR, os.listdir, root / "other")
    fails(errno.ENAMETOOLONG, os.mkdir, root / ("x" * 256))


def test_a_deleted_directory_comes_back_empty(root):
    subprocess.run(["rm", "-r", root / "dir"], check=True)
    (root / "dir").mkdir()
    assert (os.listdir(root / "dir"), (root / "dir/inner.txt").exists()) == ([], False)


def test_names_are_bytes(view, root):
    names = {b"\xff\xfe", "文件".encode(), b"new\nline", b" ", b"git~1", b".GIT", b"x" * 255}
    trees.build(root / "names", dict.fromkeys(names, "x"))
    assert set(os.listdir(os.fsencode(root / "names"))) == names
    assert set(os.listdir(os.fsencode(root / f".tm/checkpoints/{view.checkpoint()}/names"))) == names


def test_a_large_listing_skips_and_repeats_nothing_while_it_changes(root):
    names = [f"file-with-a-long-name-{index}" for index in range(3000)]
    trees.build(root / "many", dict.fromkeys(names, ""))
    assert sorted(os.listdir(root / "many")) == sorted(names)
    seen = []
    with os.scandir(root / "many") as entries:
        for entry in entries:
            seen.append(entry.name)
            os.unlink(entry.path)
    assert (sorted(seen), os.listdir(root / "many")) == (sorted(names), [])
    assert subprocess.check_output(["ls", "-a", root / "many"]) == b".\n..\n"


def test_git_and_sqlite_work_inside(view, root):
    view.human("echo more >> other; git add -A; git commit -qm second; git gc -q; git fsck; git stash list")
    assert trees.git(root, "status", "--porcelain") == ""
    with closing(sqlite3.connect(root / "db", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES (7)")
        assert (
            view.human(
                """python3 -c 'import sqlite3; print(*sqlite3.connect("db").execute("SELECT x FROM t"))'"""
            )
            == "(7,)\n"
        )


def test_a_directory_with_the_longest_path(view):
    deepest = "/".join(["d" * 127] * 32)
    view.human(f"mkdir -p {deepest}; ls {deepest}; rmdir -p {deepest}")
    assert view.texts() == START
