"""Running the `git` program so that it runs nothing of the repository's, and reaches no network."""

import functools
import os
import subprocess
from collections.abc import Mapping

from tmfs.errors import TmfsError
from tmfs.paths import printable
from tmfs.system import programs

_LONGEST_SECONDS = 600
_SETTINGS = {
    "core.hooksPath": "/dev/null",
    "core.fsmonitor": "false",
    "core.bare": "false",
    "log.showSignature": "false",
    "sparse.expectFilesOutsideOfPatterns": "true",
    "advice.sparseIndexExpanded": "false",
    "core.fsync": "all",
}
_VARIABLES = {
    "LC_ALL": "C",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_COMMITTER_NAME": "tmfs",
    "GIT_COMMITTER_EMAIL": "tmfs@localhost",
    "GIT_AUTHOR_NAME": "tmfs",
    "GIT_AUTHOR_EMAIL": "tmfs@localhost",
}

Word = str | bytes


class GitFailed(TmfsError):
    """Git could not read or change a repository."""

    def __init__(self, directory: str, problem: str) -> None:
        hint = "`git status` there says what is wrong with the repository."
        super().__init__("GIT_FAILED", f"Git failed in {printable(directory)}: {problem}", hint)
        self.problem = problem


class Git:
    """One Git directory, such as a `.git`.

    Git is told that this directory is the working tree too. It then finds no tracked file to read, and
    so has none to run a filter on.
    """

    def __init__(self, directory: str) -> None:
        self.directory = directory

    def read(self, *words: Word, input: bytes = b"", variables: Mapping[str, Word] = {}) -> bytes:
        return self._run(words, input, variables, _SETTINGS, (0,)).stdout

    def ask(self, *words: Word, input: bytes = b"") -> bytes | None:
        """For a command that exits with status 1 to say no."""
        done = self._run(words, input, {}, _SETTINGS, (0, 1))
        return None if done.returncode else done.stdout

    def write(self, *words: Word, input: bytes = b"", variables: Mapping[str, Word] = {}) -> bytes:
        return self._run(words, input, variables, _SETTINGS | self._without_configured_hooks, (0,)).stdout

    @functools.cached_property
    def _without_configured_hooks(self) -> dict[str, str]:
        """Since Git 2.54, the config can name hooks that `core.hooksPath` has no say over."""
        names = self.ask("config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$") or b""
        return {os.fsdecode(name[: -len(b"event")]) + "enabled": "false" for name in fields(names)}

    def _run(
        self,
        words: tuple[Word, ...],
        input: bytes,
        variables: Mapping[str, Word],
        settings: dict[str, str],
        expected: tuple[int, ...],
    ) -> "subprocess.CompletedProcess[bytes]":
        if (program := programs.find("git")) is None:
            raise GitFailed(self.directory, "the git program is not on the PATH")
        environment: dict[str, Word] = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
        environment |= {"GIT_DIR": self.directory, "GIT_WORK_TREE": self.directory, **_VARIABLES, **variables}
        environment["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        try:
            done = subprocess.run(
                [program, "-C", environment["GIT_WORK_TREE"], *words],
                input=input,
                env=environment,
                capture_output=True,
                timeout=_LONGEST_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise GitFailed(self.directory, f"it gave no answer in {_LONGEST_SECONDS} seconds") from None
        if done.returncode not in expected:
            problem = b" ".join(done.stderr.removeprefix(b"fatal: ").split())[:300]
            raise GitFailed(self.directory, printable(problem) or f"exit status {done.returncode}")
        return done


def fields(output: bytes) -> list[bytes]:
    """What a command printed with `-z`."""
    return output.split(b"\0")[:-1]
