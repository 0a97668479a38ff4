"""Giving a worktree's index the meaning that a restore wants, through a draft that takes its place in one step."""

import os
import shutil
import tempfile
from collections.abc import Iterable

from tmfs.git import reading
from tmfs.git.program import Git, GitFailed, fields
from tmfs.git.steps import IndexState
from tmfs.git.vault import Vault
from tmfs.system import files

_DRAFT = "tmfs-index"


class Index:
    """The index of one Git directory. Hold its lock while using this."""

    def __init__(self, git: Git, vault: Vault) -> None:
        self._git = git
        self._vault = vault
        self._path = f"{git.directory}/index"
        self._draft = f"{git.directory}/{_DRAFT}"
        self._in_draft = {"GIT_INDEX_FILE": self._draft}

    def is_at(self, state: IndexState) -> bool:
        if state.commit and self._git.ask("cat-file", "-e", state.commit) is None:
            return False
        staged = reading.staged(self._git, state.commit)
        if staged == state.staged:
            return True
        # Staging what the commit has anyway is the same as staging nothing.
        self._write_draft(state)
        try:
            return reading.staged(self._git, state.commit, self._in_draft) == staged
        finally:
            self.remove_draft()

    def become(self, state: IndexState) -> None:
        self._write_draft(state)
        self._set_flags(self._vault.read(state.flags))
        if not os.path.exists(self._draft):
            return  # there was no index, and there is nothing to put in one
        if old := files.lstat_or_none(self._path):
            # Git distrusts the stat data of files that are no older than the index, and must go on doing so.
            os.utime(self._draft, ns=(old.st_atime_ns, old.st_mtime_ns))
        files.sync([self._draft])
        os.replace(self._draft, self._path)

    def discard_if_damaged(self) -> None:
        """The vault's copy is a link, so it shares whatever was written over the original."""
        try:
            reading.flags(self._git)
        except GitFailed:
            os.unlink(self._path)

    def remove_draft(self) -> None:
        for path in filter(os.path.lexists, (self._draft, self._draft + ".lock")):
            os.unlink(path)

    def _write_draft(self, state: IndexState) -> None:
        """Only the entries that differ are touched, so the others keep their stat data."""
        self.remove_draft()
        if os.path.exists(self._path):
            shutil.copy(self._path, self._draft)
        present = reading.differences(self._git, state.commit)
        wanted = {path: difference.committed for path, difference in present.items()} | state.staged
        wanted = {
            path: value
            for path, value in wanted.items()
            if path not in present or present[path].staged != value
        }
        if not wanted:
            return
        nothing = b"0" * len(state.commit or self._git.read("hash-object", "--stdin").strip())
        lines = [b"0 %s\t%s" % (nothing, path) for path in wanted]
        for path, value in wanted.items():
            if value not in (reading.REMOVED, reading.INTENDED):
                lines += [b"%s\t%s" % (entry, path) for entry in value.split(b"\n")]
        self._update("--index-info", lines)
        self._intend([path for path, value in wanted.items() if value == reading.INTENDED])

    def _update(self, option: str, lines: Iterable[bytes]) -> None:
        if text := b"".join(line + b"\0" for line in lines):
            source = () if option == "--index-info" else ("--stdin",)
            self._git.write("update-index", "-z", option, *source, input=text, variables=self._in_draft)

    def _intend(self, paths: list[bytes]) -> None:
        """Only `git add` can make such an entry, and it wants to see a file."""
        if not paths:
            return
        with tempfile.TemporaryDirectory(prefix="tmfs-", dir=self._git.directory) as tree:
            for path in paths:
                os.makedirs(os.path.dirname(file := f"{tree}/{os.fsdecode(path)}"), exist_ok=True)
                open(file, "x").close()
            words = (
                "add",
                "--intent-to-add",
                "--force",
                "--sparse",
                "--pathspec-from-file=-",
                "--pathspec-file-nul",
            )
            self._git.write(
                *words, input=b"\0".join(paths), variables=self._in_draft | {"GIT_WORK_TREE": tree}
            )

    def _set_flags(self, wanted: bytes) -> None:
        listed = fields(self._git.read("ls-files", "-v", "-z", variables=self._in_draft))
        present = {line[2:]: line[:1] for line in listed if line[:1] not in b"Mm"}
        marks = {line[2:]: line[:1] for line in fields(wanted)}
        for flag, letters in (("skip-worktree", b"Ss"), ("assume-unchanged", b"sh")):
            has = {path for path, mark in present.items() if mark in letters}
            wants = {path for path, mark in marks.items() if mark in letters and path in present}
            self._update(f"--{flag}", sorted(wants - has))
            self._update(f"--no-{flag}", sorted(has - wants))
