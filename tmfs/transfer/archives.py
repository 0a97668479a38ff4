"""Writing a checkpoint out as plain files: a directory, a tar or a zip."""

import os
import tarfile
import time
import zipfile
from typing import Literal

from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.paths import printable, within
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import FILE_TYPES, Entry, Kind
from tmfs.system import files

_TAR_MODES: dict[str, Literal["x", "x:gz", "x:xz", "x:bz2"]] = {
    ".tar": "x",
    ".tar.gz": "x:gz",
    ".tgz": "x:gz",
    ".tar.xz": "x:xz",
    ".tar.bz2": "x:bz2",
}
_OTHER_ARCHIVES = (".gz", ".xz", ".bz2", ".zst", ".7z", ".rar")


def write(engine: Engine, checkpoint: Checkpoint, without: frozenset[bytes], path: str, name: str) -> int:
    """Write to `path` in the form that `name` ends with. Returns the number of files."""
    entries = [
        (p, entry)
        for p, entry in trees.walk(engine, checkpoint.tree)
        if not entry.is_left_out and not any(within(p, top) for top in without)
    ]
    if mode := next((mode for ending, mode in _TAR_MODES.items() if name.lower().endswith(ending)), None):
        with tarfile.open(path, mode) as archive:
            _fill_tar(archive, engine, entries, checkpoint.time)
    elif name.lower().endswith(".zip"):
        with zipfile.ZipFile(path, "x") as zipped:
            _fill_zip(zipped, engine, entries, checkpoint.time)
    elif name.lower().endswith(_OTHER_ARCHIVES):
        raise TmfsError(
            "BAD_REQUEST", f"tmfs does not write archives like {name}.", "Use .tar.gz, .tar.xz or .zip."
        )
    else:
        _fill_directory(os.fsencode(path), engine, entries)
    return sum(entry.has_content for _, entry in entries)


def _fill_directory(root: bytes, engine: Engine, entries: list[tuple[bytes, Entry]]) -> None:
    os.mkdir(root)
    for path, entry in entries:
        target = os.path.join(root, path)
        if entry.is_directory:
            os.mkdir(target)
        elif entry.kind is Kind.LINK:
            os.symlink(engine.read(entry.id), target)
        else:
            with files.opened(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
                files.write_chunks(descriptor, engine.chunks(entry.id))
    for path, entry in reversed(entries):
        if entry.kind is not Kind.LINK:
            os.chmod(os.path.join(root, path), entry.mode)
    os.chmod(root, 0o755)


def _fill_tar(
    archive: tarfile.TarFile, engine: Engine, entries: list[tuple[bytes, Entry]], when: float
) -> None:
    for path, entry in entries:
        member = tarfile.TarInfo(os.fsdecode(path))
        member.mode, member.mtime = entry.mode, int(when)
        if entry.kind is Kind.FILE:
            member.size = engine.size(entry.id)
            with files.as_file(engine.chunks(entry.id)) as stream:
                archive.addfile(member, stream)
                stream.read()  # the hash is checked at the end
            continue
        member.type = tarfile.DIRTYPE if entry.is_directory else tarfile.SYMTYPE
        member.linkname = "" if entry.is_directory else os.fsdecode(engine.read(entry.id))
        archive.addfile(member)


def _fill_zip(
    archive: zipfile.ZipFile, engine: Engine, entries: list[tuple[bytes, Entry]], when: float
) -> None:
    for path, entry in entries:
        try:
            member = zipfile.ZipInfo(path.decode() + "/" * entry.is_directory, time.localtime(when)[:6])
        except UnicodeDecodeError:
            cause = f"A zip cannot hold the name {printable(path)}, which is not UTF-8."
            raise TmfsError("BAD_REQUEST", cause, "Export to a .tar.gz instead.") from None
        member.external_attr = (FILE_TYPES[entry.kind] | entry.mode) << 16
        member.compress_type = zipfile.ZIP_DEFLATED
        member.file_size = engine.size(entry.id) if entry.has_content else 0
        with archive.open(member, "w") as target:
            target.writelines(engine.chunks(entry.id) if entry.has_content else ())
