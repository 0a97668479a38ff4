"""Random file operations give the same results, errors and tree as on the bare disk."""

import errno
import os
import stat

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from support import trees

from tmfs.system import syscalls

EXAMPLES = int(os.environ.get("TEST_EXAMPLES", "60"))
START = {"f": "one\n" * 3, "d/f": "two\n" * 2000, "d/d/f": "three\n", "d/d/g": "", "e/g": "four\n"}
NAMES = ["f", "g", "d", "e", "d/f", "d/g", "d/d", "d/e", "d/d/f", "d/d/g", "e/f", "e/g", "e/d", "e/d/f"]


class Place:
    """One directory, and the files that are open in it."""

    def __init__(self, path):
        self.root = os.open(path, os.O_RDONLY)
        self.open = []

    def close(self):
        for descriptor in (self.root, *self.open):
            os.close(descriptor)

    def attempt(self, operation):
        try:
            return operation(self)
        except OSError as error:
            return errno.errorcode[error.errno]

    def held(self, index):
        return self.open[index % len(self.open)] if self.open else 1 << 20


def facts(status):
    return (status.st_mode, *(() if stat.S_ISDIR(status.st_mode) else (status.st_size, status.st_nlink)))


names, slots, offsets = st.sampled_from(NAMES), st.integers(0, 3), st.integers(0, 10_000)
FLAGS = [0, os.O_RDWR, *(os.O_RDWR | os.O_CREAT | more for more in (0, os.O_TRUNC, os.O_APPEND, os.O_EXCL))]
OPERATIONS = {
    "open": (
        lambda p, n, f: p.open.append(os.open(n, f, 0o644, dir_fd=p.root)),
        names,
        st.sampled_from(FLAGS),
    ),
    "close": (lambda p, s: p.open and os.close(p.open.pop(s % len(p.open))), slots),
    "write": (lambda p, s, d, o: os.pwrite(p.held(s), d, o), slots, st.binary(min_size=1), offsets),
    "read": (lambda p, s: os.pread(p.held(s), 20_000, 0), slots),
    "truncate": (lambda p, s, o: os.ftruncate(p.held(s), o), slots, offsets),
    "fsync": (lambda p, s: os.fsync(p.held(s)), slots),
    "fstat": (lambda p, s: facts(os.fstat(p.held(s))), slots),
    "lstat": (lambda p, n: facts(os.lstat(n, dir_fd=p.root)), names),
    "chmod": (lambda p, n, m: os.chmod(n, m, dir_fd=p.root), names, st.sampled_from([0o700, 0o751])),
    "mkdir": (lambda p, n: os.mkdir(n, dir_fd=p.root), names),
    "rmdir": (lambda p, n: os.rmdir(n, dir_fd=p.root), names),
    "unlink": (lambda p, n: os.unlink(n, dir_fd=p.root), names),
    "symlink": (lambda p, t, n: os.symlink(t, n, dir_fd=p.root), names, names),
    "link": (lambda p, a, b: os.link(a, b, src_dir_fd=p.root, dst_dir_fd=p.root), names, names),
    "rename": (
        lambda p, a, b, f: syscalls.rename(p.root, a.encode(), p.root, b.encode(), f),
        names,
        names,
        st.sampled_from([0, syscalls.RENAME_NOREPLACE, syscalls.RENAME_EXCHANGE]),
    ),
}
steps = st.one_of(
    [st.tuples(st.just(name), *OPERATIONS[name][1:]) for name in (*OPERATIONS, "open", "rename", "rename")]
)


@pytest.mark.timeout(180 + EXAMPLES)
@pytest.mark.parametrize("kind", ["mount", "fork"])
def test_random_operations_agree_with_the_disk(spaces, tmp_path, kind):
    # Each example gets a directory that is already there, so that a fork has to copy it up.
    tree = {f"{index}/{name}": text for index in range(EXAMPLES + 10) for name, text in START.items()}
    trees.build(disk := tmp_path / "disk", tree)
    space, unused = spaces(tree), iter(range(EXAMPLES + 10))
    start, view = space.exact(), space.fork() if kind == "fork" else space

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.lists(steps, min_size=30, max_size=60))
    def check(sequence):
        case = str(next(unused))
        real, ours = Place(disk / case), Place(view / case)
        try:
            for name, *arguments in sequence:

                def operation(place, name=name, arguments=arguments):
                    return OPERATIONS[name][0](place, *arguments)

                assert ours.attempt(operation) == real.attempt(operation), (name, arguments)
            held = view / f".tm/checkpoints/{view.checkpoint()}/{case}"
        finally:
            real.close()
            ours.close()
        assert trees.exact(view / case) == trees.exact(held) == trees.exact(disk / case)

    check()
    view.do("stop")
    view.do("mount")
    assert view.exact() == trees.exact(disk)
    view.do("rewind", "c1", "--force")
    assert view.exact() == space.exact() == start
