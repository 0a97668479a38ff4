"""The objects that a fork's repositories borrow.

A fork gets a hard link to each of its parent's object files. That takes no space, and leaves it whole
whatever happens to the parent's repository later.
"""

import hashlib
import os
import shutil
from pathlib import Path

from tmfs.git import layout
from tmfs.git.repository import Repository

# Where links are impossible, as across file systems, a fork copies up to this much.
_MOST_COPIED_BYTES = 256 << 20


def _own_objects(upper: str, path: bytes) -> Path:
    return Path(upper, os.fsdecode(path), ".git/objects")


def _lent_objects(upper: str, path: bytes) -> Path:
    return Path(upper).parent / "lent" / hashlib.sha256(path).hexdigest()[:16]


def lenders(original: Repository | None, upper: str, above: list[str], path: bytes) -> list[Path]:
    """The directories in which the fork with the directory `upper` finds objects of the repository at `path`.

    They are its own links, the project's repository, and the copies in the forks `above` it.
    """
    found = [_lent_objects(upper, path)]
    if original:
        found.append(objects := original.common_directory() / "objects")
        further = layout.read_file(f"{objects}/info/alternates").splitlines()
        found += [(objects / os.fsdecode(line)).resolve() for line in further if line]
    found += [each for fork in above for each in (_own_objects(fork, path), _lent_objects(fork, path))]
    return [directory for directory in dict.fromkeys(found) if directory.is_dir()]


def secure(upper: str, path: bytes, sources: list[Path], project: str, root: int) -> bool:
    """Give a new fork its own hold on the objects in `sources`. False if it has to do without some.

    No link can cross a mount, so what is under the path `project` is reached from the descriptor `root`.
    """
    target, allowance = _lent_objects(upper, path), _MOST_COPIED_BYTES
    for source in sources:
        if source.is_relative_to(project):
            source = Path(f"/proc/self/fd/{root}", source.relative_to(project))
        # A pack counts once its index is there, so that goes last.
        for name in sorted(_object_names(source), key=lambda name: name.endswith(".idx")):
            os.makedirs(target / os.path.dirname(name), exist_ok=True)
            try:
                os.link(source / name, target / name)
            except (FileExistsError, FileNotFoundError):
                continue  # it is there already, or Git has just packed it
            except OSError:
                if (allowance := allowance - (source / name).stat().st_size) < 0:
                    return False
                shutil.copy(source / name, target / name)
    return True


def _object_names(directory: Path) -> list[str]:
    names = [
        f"{inner}/{name}"
        for inner in os.listdir(directory)
        if (directory / inner).is_dir()
        for name in os.listdir(directory / inner)
    ]
    return [name for name in names if layout.is_object(os.fsencode(f"objects/{name}"))]


def write_alternates(top: Path, directories: list[Path]) -> None:
    lines = b"".join(os.fsencode(path) + b"\n" for path in directories)
    (top / ".git/objects/info/alternates").write_bytes(lines)


def borrow_directly(upper: str, directories: dict[bytes, list[Path]]) -> None:
    """Keep the repositories of a dropped fork readable with no mount."""
    for path, own in directories.items():
        if (_own_objects(upper, path) / "info").is_dir():  # the fork may have deleted that one
            write_alternates(Path(upper, os.fsdecode(path)), own)


def give_back(upper: str) -> None:
    """Drop a fork's links to the objects that another repository still has, so that it borrows them there."""
    for path in (Path(upper).parent / "lent").glob("*/*/*"):
        if path.stat().st_nlink > 1:
            path.unlink()
