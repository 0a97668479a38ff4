"""Which files describe a dependency directory, and which command installs it from them."""

import os
import shlex
from collections.abc import Callable

from tmfs.paths import join, split
from tmfs.restore.planner.verdicts import ShellCommand
from tmfs.settings import PreservedPaths

# In each, the first file that is there decides. A lock file comes before the manifest that it pins.
_NODE = {
    b"pnpm-lock.yaml": "pnpm install --force",
    b"yarn.lock": "yarn install",
    b"bun.lock": "bun install",
    b"bun.lockb": "bun install",
    b"package-lock.json": "npm ci",
    b"package.json": "npm install",
}
_PYTHON = {
    b"uv.lock": "uv sync --reinstall",
    b"poetry.lock": "poetry sync",
    b"requirements.txt": "python3 -m venv --clear {0} && {0}/bin/pip install -r requirements.txt",
    b"pyproject.toml": "python3 -m venv --clear {0} && {0}/bin/pip install -e .",
}
_NODE_DIRECTORY = b"node_modules"
_PYTHON_DIRECTORIES = (b".venv", b"venv")


def is_disposable_cache(path: bytes, preserved: PreservedPaths) -> bool:
    """Whether a tool checks and refills it by itself. Other regenerable paths may have taken long to make."""
    return preserved.is_cache(path) and (b"cache" in split(path)[1] or bool(preserved.dependency_root(path)))


def _installers(dependencies: bytes) -> dict[bytes, str]:
    directory, name = split(dependencies)
    known = _NODE if name == _NODE_DIRECTORY else _PYTHON if b"env" in name else {}
    return {join(directory, manifest): line for manifest, line in known.items()}


def manifests_beside(dependencies: bytes) -> set[bytes]:
    return set(_installers(dependencies))


def described_by(manifest: bytes) -> list[bytes]:
    """The dependency directories that a file describes, if they are there."""
    directory, name = split(manifest)
    names = (_NODE_DIRECTORY,) if name in _NODE else _PYTHON_DIRECTORIES if name in _PYTHON else ()
    return [join(directory, name) for name in names]


def install_command(dependencies: bytes, exists: Callable[[bytes], bool]) -> ShellCommand | None:
    directory, name = split(dependencies)
    line = next((line for manifest, line in _installers(dependencies).items() if exists(manifest)), None)
    return None if line is None else ShellCommand(directory, line.format(shlex.quote(os.fsdecode(name))))
