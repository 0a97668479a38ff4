"""Running `git` for the user, as their own shell would: with their identity, signing, filters and hooks.

Only `commit` and `adopt --commits` do this. All else in tmfs runs none of those.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from tmfs.errors import TmfsError
from tmfs.git.program import Word, fields

# Git sets these for a hook, and they would lead to another repository than the workspace's.
_PLACES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_LONGEST_OUTPUT = 4000


class Blob(NamedTuple):
    """A file in a commit or an index. Both fields are as Git prints them."""

    mode: bytes
    id: bytes


class Refused(TmfsError):
    """Git, or a hook of the user's, said no. `output` is what it printed."""

    def __init__(self, command: str, output: str) -> None:
        super().__init__("GIT_FAILED", f"`git {command}` failed:\n{output}".strip())
        self.output = output


class UserGit:
    """The repository that holds a directory. Paths are relative to its top, and `prefix` leads to the directory."""

    def __init__(self, directory: str, environment: Mapping[str, str]) -> None:
        self._environment = {name: value for name, value in environment.items() if name not in _PLACES}
        self._top: Word = directory
        self.prefix = self.run("rev-parse", "--show-prefix")[:-1]
        self._top = self.run("rev-parse", "--show-toplevel")[:-1]
        self._index = os.path.join(self._top, self.run("rev-parse", "--git-path", "index")[:-1])

    def run(
        self, *words: Word, input: bytes = b"", index: str | None = None, may_deny: bool = False
    ) -> bytes:
        """With `may_deny`, exit status 1 is an answer and no failure."""
        environment = self._environment | ({"GIT_INDEX_FILE": index} if index else {})
        try:
            done = subprocess.run(
                ["git", *words], input=input, cwd=self._top, env=environment, capture_output=True
            )
        except FileNotFoundError as error:
            raise TmfsError(
                "GIT_FAILED", f"Git could not be run: {error}.", "Put `git` on the PATH."
            ) from None
        if done.returncode and not (may_deny and done.returncode == 1):
            output = (done.stdout + done.stderr).decode(errors="replace").strip()
            raise Refused(next(os.fsdecode(w) for w in words if w[:1] != "-"), output[-_LONGEST_OUTPUT:])
        return done.stdout

    def resolve(self, name: Word) -> bytes | None:
        return self.run("rev-parse", "-q", "--verify", name, may_deny=True).strip() or None

    def check_ready(self) -> None:
        if os.path.lexists(lock := self._index + b".lock"):
            hint = f"Try again when it is done. If none is running, delete {os.fsdecode(lock)}."
            raise TmfsError("GIT_BUSY", "Another Git command holds the index.", hint)

    def changed_paths(self) -> list[bytes]:
        """The files below the directory that are not as HEAD has them, in the index or on disk."""
        words = (
            "--no-optional-locks",
            "status",
            "--porcelain",
            "-z",
            "-uall",
            "--no-renames",
            "--ignore-submodules",
        )
        return [path for each in fields(self.run(*words)) if (path := each[3:]).startswith(self.prefix)]

    def committed(self) -> dict[bytes, Blob]:
        listed = self.run("ls-tree", "-r", "-z", "HEAD") if self.resolve("HEAD") else b""
        rows = (each.split(b"\t", 1) for each in fields(listed))
        return {path: Blob(*facts.split()[::2]) for facts, path in rows}

    def staged(self, index: str | None = None) -> dict[bytes, Blob]:
        rows = (each.split(b"\t", 1) for each in fields(self.run("ls-files", "-s", "-z", index=index)))
        return {path: Blob(*facts.split()[:2]) for facts, path in rows}

    def unstaged_paths(self, index: str) -> list[bytes]:
        """The files that are not on disk as an index has them, the untracked ones included."""
        return list(fields(self.run("ls-files", "-z", "-m", "-o", "--exclude-standard", index=index)))

    def amend(self, index: str) -> None:
        """Give the last commit the files of an index. Its hooks have run, and would only stage the same again."""
        flags = ("-q", "--amend", "--no-edit", "--cleanup=verbatim")
        self.run("-c", "core.hooksPath=/dev/null", "commit", *flags, index=index)

    def read(self, path: bytes, id: bytes, *, filtered: bool) -> bytes:
        """`filtered` gives the file as a checkout would write it."""
        return self.run("cat-file", *(("--filters", b"--path=" + path) if filtered else ("blob",)), id)

    def hash(self, path: bytes, content: bytes, *, filtered: bool, write: bool) -> bytes:
        """`filtered` takes the file as `git add` would."""
        flags = (b"--path=" + path if filtered else "--no-filters", *["-w"] * write)
        return self.run("hash-object", "--stdin", *flags, input=content).strip()

    def put(self, files: Mapping[bytes, Blob | None], index: str | None = None) -> None:
        """Change these paths in an index. None removes one."""
        if gone := [path for path, blob in files.items() if blob is None]:
            self.run("update-index", "--force-remove", "-z", "--stdin", input=_listed(gone), index=index)
        if lines := [b"%s %s\t%s" % (*blob, path) for path, blob in files.items() if blob]:
            self.run("update-index", "-z", "--index-info", input=_listed(lines), index=index)

    @contextmanager
    def spare_index(self) -> Iterator[str]:
        """An index that holds HEAD, so that what the user has staged is in no commit made from it."""
        with tempfile.TemporaryDirectory(prefix="tmfs-") as directory:
            index = f"{directory}/index"
            with suppress(FileNotFoundError):
                shutil.copy2(
                    self._index, os.fsencode(index)
                )  # its stat data spares Git from reading every file
            self.run(
                "read-tree", *(("--reset", "HEAD") if self.resolve("HEAD") else ("--empty",)), index=index
            )
            yield index

    def differs_from_head(self, index: str) -> bool:
        return bool(self.run("diff", "--cached", "--name-only", "--no-relative", index=index))


def _listed(items: Iterable[bytes]) -> bytes:
    return b"".join(item + b"\0" for item in items)
