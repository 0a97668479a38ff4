"""Extended attributes, holes, copies and nameless files, and what it means that files are never opened."""

import errno
import mmap
import os
import signal
import subprocess
import sys

import pytest
from scripted.dsh import until
from support import space as support
from support import trees

from tmfs.system import mounts, syscalls

PYTHON = sys.executable
MIB = 1 << 20


def test_extended_attributes(view):
    file = view / "notes.txt"
    os.setxattr(file, "user.colour", b"red")
    os.setxattr(view / "src", "user.empty", b"")
    assert (os.listxattr(file), os.getxattr(file, "user.colour")) == (["user.colour"], b"red")
    assert os.getxattr(view / "src", "user.empty") == b""
    with pytest.raises(FileExistsError):
        os.setxattr(file, "user.colour", b"blue", os.XATTR_CREATE)
    os.removexattr(file, "user.colour")
    with pytest.raises(OSError, match=os.strerror(errno.ENODATA)):
        os.getxattr(file, "user.colour")
    assert (os.listxattr(file), file.read_text()) == ([], "notes\n")
    assert view.do("blame", "notes.txt")["writes"][0]["pid"] == os.getpid()


def test_undo_brings_back_a_deleted_files_attributes(space):
    os.setxattr(space / ".env", "user.colour", b"red")
    space.agent("rm .env")
    space.do("undo")
    assert os.getxattr(space / ".env", "user.colour") == b"red"


def test_what_a_hole_or_a_copy_destroys_is_kept(view):
    (view / "data/big").write_bytes(old := os.urandom(3 * MIB))
    before = view.exact()
    copy = "import os; os.copy_file_range(os.open('app.py', 0), os.open('.env', os.O_WRONLY), 4)"
    view.agent(f'fallocate -p -o 1M -l 1M data/big; fallocate -l 4M data/big; {PYTHON} -c "{copy}"')
    assert (view / "data/big").read_bytes() == old[:MIB] + bytes(MIB) + old[2 * MIB :] + bytes(MIB)
    assert (view / ".env").read_text() == "lineN=1\n"
    view.do("undo")
    assert view.exact() == before


def test_holes_are_found_but_never_where_a_mapping_has_data(view):
    with open(view / "out.log", "w+b") as file:
        file.truncate(4 * MIB)
        os.pwrite(file.fileno(), b"x", 3 * MIB)
        with mmap.mmap(file.fileno(), 0) as mapped:
            mapped[MIB] = 1
            start = os.lseek(file.fileno(), 0, os.SEEK_DATA)
            assert start <= MIB < os.lseek(file.fileno(), start, os.SEEK_HOLE) < 3 * MIB


def test_one_call_copies_a_large_file_whole(space):
    (space / "out.log").write_bytes(content := os.urandom(6 * MIB))
    with open(space / "out.log", "rb") as source, open(space / "copy.log", "wb") as target:
        assert os.copy_file_range(source.fileno(), target.fileno(), 1 << 30) == len(content)
    assert (space / "copy.log").read_bytes() == content


def test_a_nameless_file_is_recorded_once_it_has_a_name(view):
    before = view.exact()
    view.agent(
        f"""{PYTHON} -c "import os
file = os.open('src', os.O_TMPFILE | os.O_RDWR, 0o666)
os.write(file, b'made'); assert os.fstat(file).st_nlink == 0
os.link(f'/proc/self/fd/{{file}}', 'new', dst_dir_fd=os.open('src', 0), follow_symlinks=True)
os.write(file, b' and named')" """
    )
    assert ((view / "src/new").read_text(), (view / "src/new").stat().st_mode) == ("made and named", 0o100644)
    view.do("undo")
    assert view.exact() == before


def test_what_is_cached_is_read_without_the_server(view):
    view.checkpoint()
    script, server = "cat src/lib.py src/deep/*; ls -R src", view.pid("fileServer")
    expected = [view.human(script) for _ in range(3)][-1]
    with subprocess.Popen(
        ["sh", "-c", f"echo; read _; {script}"], cwd=view / "src/..", stdin=-1, stdout=-1, text=True
    ) as reader:
        reader.stdout.readline()
        (view / "src/lib.py").stat()  # a fork's root shows ignored files, and so is not cached for long
        os.kill(server, signal.SIGSTOP)
        try:
            assert reader.communicate("\n", timeout=20)[0] == expected
        finally:
            os.kill(server, signal.SIGCONT)


def test_each_write_is_its_own_processs(space):
    with open(space / "notes.txt", "ab", 0) as shared, space.turn() as call:
        call(f"echo agent >> /proc/{os.getpid()}/fd/{shared.fileno()}")
        subprocess.run(["echo", "child"], stdout=shared, check=True)
        shared.write(b"opener\n")
    opener, child, agent = space.do("blame", "notes.txt")["writes"]
    assert (opener["pid"], child["command"], agent["evidence"]) == (os.getpid(), "echo child", "stamp")


def test_a_mapped_write_is_not_the_agents_if_another_could_have_made_it(space):
    script = f"""{PYTHON} -c "import mmap
file = open('notes.txt', 'r+b'); mapped = mmap.mmap(file.fileno(), 0); mapped[0] = 65; mapped.flush()" """
    with open(space / "notes.txt", "r+b") as file, mmap.mmap(file.fileno(), 0):
        space.agent(script)
    assert {write["evidence"] for write in space.do("blame", "notes.txt")["writes"]} == {"foreign"}


def test_a_checkpoint_cannot_be_changed_through_a_mapping(space):
    past = space / f".tm/checkpoints/{space.checkpoint()}/notes.txt"
    with open(past, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] = 65
        with pytest.raises(OSError):
            mapped.flush()
    space.checkpoint()
    assert past.read_text() == "notes\n"


def test_a_file_that_a_fork_never_copied_can_be_written_after_it_is_deleted(space):
    fork = space.fork()
    with open(fork / ".env", "r+b", 0) as file:
        (fork / ".env").unlink()
        file.write(b"t")
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(file.fileno(), 99, 0) == b"tOKEN=1\n"
    assert (space / ".env").read_text() == "TOKEN=1\n"


def test_an_open_file_outlasts_a_change_of_modes_without_roots_powers(spaces, monkeypatch):
    if os.geteuid() == 0:
        drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner"]
        monkeypatch.setattr(support, "TMFS", [*drop, *support.TMFS])
    space = spaces(mount=None)
    assert space.cli("mount").returncode == 0
    with open(space / "src/deep/util.py", "r+b", 0) as file:
        space.human("chmod 000 src/deep/util.py src/deep src")
        assert (file.read(), file.write(b"more\n"), os.fstat(file.fileno()).st_mode) == (
            b"util\n",
            5,
            0o100000,
        )
    assert (space / "src").stat().st_mode == 0o40000
    space.human("chmod 755 src src/deep; chmod 644 src/deep/util.py")
    assert (space / "src/deep/util.py").read_text() == "util\nmore\n"


def test_a_listing_stays_right_while_another_program_changes_and_lists_it(view):
    names = [f"file-with-a-long-name-{index}" for index in range(1500)]
    trees.build(view / "many", dict.fromkeys(names, ""))
    staying, seen = set(names[::2]), []
    with os.scandir(view / "many") as entries:
        for count, entry in enumerate(entries):
            seen.append(entry.name)
            if count % 100 == 0 and count < len(names):
                for name in names[count + 1 : count + 100 : 2]:
                    os.rename(view / "many" / name, view / "many" / f"{name}-renamed")
                os.listdir(view / "many")
    assert sorted(name for name in seen if name in staying) == sorted(staying)


def test_the_mount_goes_when_the_server_dies_with_no_orchestrator(space):
    project, server = space.state.project, space.pid("fileServer")
    support.kill(space.pid("orchestrator"))
    support.kill(server)
    until(lambda: not mounts.find(project, "main"), 20)
    assert (space / "notes.txt").read_text() == "notes\n"


def test_an_unknown_way_to_allocate_is_refused(space):
    collapse = 0x08
    with open(space / "notes.txt", "r+b") as file, pytest.raises(OSError, match="not supported"):
        syscalls.allocate(file.fileno(), collapse, 0, 4096)
