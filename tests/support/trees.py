"""A tree as a flat literal, used both to build a fixture and to check a result."""

import os
import stat
import subprocess
from pathlib import Path


def build(root, tree):
    for name, content in tree.items():
        path = Path(root, os.fsdecode(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(content))


def exact(root, skip=(".git",)):
    """Every path with its type, permission bits and bytes."""
    found = {}
    for directory, directories, names in os.walk(root):
        directories[:] = [name for name in directories if name not in skip]
        for name in (*directories, *(name for name in names if name not in skip)):
            path = os.path.join(directory, name)
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            content = Path(path).read_bytes() if stat.S_ISREG(mode) else content
            found[os.path.relpath(path, root)] = (stat.filemode(mode), content)
    return found


def texts(root):
    """The regular files alone, as text."""
    return {path: os.fsdecode(content) for path, (mode, content) in exact(root).items() if mode[0] == "-"}


def git(root, *arguments):
    done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return os.fsdecode(done.stdout)


def make_repository(root, tree):
    Path(root).mkdir(parents=True, exist_ok=True)
    build(root, tree)
    git(root, "init", "-q", "-b", "main")
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", "first")


def git_state(root):
    """What tmfs must never write: the index, HEAD, refs, reflogs, config and hooks."""
    return {
        path: entry for path, entry in exact(Path(root, ".git")).items() if not path.startswith("objects")
    }


def lines(*numbers, **changed):
    """Numbered lines, of which `l3="x"` replaces the third."""
    return "".join(changed.get(f"l{n}", f"line {n}") + "\n" for n in numbers or range(1, 13))
