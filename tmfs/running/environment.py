"""A command and its environment, as they must be for a fork to run its own code."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tmfs.errors import TmfsError
from tmfs.paths import within
from tmfs.system import relocation

NOT_FOUND, NOT_RUNNABLE = 127, 126
_ENVIRONMENT_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX")


class Invocation(NamedTuple):
    """What to run, where, and with which variables."""

    words: list[str]
    cwd: str
    variables: dict[str, str]


class Relocation(NamedTuple):
    """From a workspace, under each of the paths that it goes by, to a fork of it."""

    known_as: Collection[str]
    fork: str

    def invocation(self, words: list[str], cwd: str, withheld: Collection[str]) -> Invocation:
        variables = {name: self._text(value) for name, value in os.environ.items() if name not in withheld}
        if sources := list(self._editable_sources(os.environ)):
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), *sources]))
        return Invocation([self._text(word) for word in words], cwd, variables | {"PWD": cwd})

    def _text(self, text: str) -> str:
        moved = os.fsdecode(relocation.relocate(os.fsencode(text), self.known_as, self.fork))
        return os.pathsep.join(map(self._through_links, moved.split(os.pathsep)))

    def _through_links(self, path: str) -> str:
        """A path may reach the workspace through a symlink above it. One below it must stay unresolved."""
        if path.startswith("/") and not within(path, self.fork):
            for above in (*reversed(Path(path).parents), Path(path)):
                if (real := os.path.realpath(above)) in self.known_as:
                    return os.path.normpath(os.path.join(self.fork, os.path.relpath(path, above)))
                if not os.path.isdir(real):
                    break
        return path

    def _editable_sources(self, variables: Mapping[str, str]) -> Iterator[str]:
        """An active environment outside the workspace may have it on its path. The fork has to come first."""
        for prefix in filter(None, map(variables.get, _ENVIRONMENT_VARIABLES)):
            for file in (
                Path(prefix).glob("lib/*/site-packages/*.pth") if self._text(prefix) == prefix else ()
            ):
                for line in os.fsdecode(file.read_bytes()).splitlines():
                    if line.startswith("/") and (moved := self._text(line)) != line:
                        yield moved


def check_command(words: list[str], example: str) -> None:
    if isinstance(words, str) or not words:
        raise TmfsError(
            "BAD_REQUEST", "There is no command to run, as a list of words.", f"For example: {example}"
        )


def status_of(error: OSError) -> int:
    """The exit status that a shell gives for a program that could not be started."""
    return NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE
