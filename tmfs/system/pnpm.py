"""Keeping pnpm's store where it is without the mount.

pnpm wants its store on the project's device. The mount is another device, so left alone pnpm starts a store
inside the project, and refuses the `node_modules` that is already there.
"""

import os
import re

# pnpm reads the first up to version 10, and the second since.
VARIABLES = ("npm_config_store_dir", "pnpm_config_store_dir")
_OTHER_LOCK_FILES = ("package-lock.json", "yarn.lock", "bun.lock", "bun.lockb")
_CHOSEN = re.compile(r"(?m)^\s*(?:store-dir\s*=|storeDir\s*:)")
# The file is YAML or JSON, by pnpm's version. The path ends in the version of the store's layout.
_IN_USE = re.compile(r"""(?m)^\s*"?storeDir"?: ["']?(/.*)/v\d+["']?,?$""")


def variables(root: int, path: str) -> dict[str, str]:
    """The environment for the project at `path`, whose real directory is open as `root`."""
    names = os.listdir(root)
    if "pnpm-lock.yaml" not in names and any(name in names for name in _OTHER_LOCK_FILES):
        return {}  # npm warns about the first variable.
    config = os.path.expanduser(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
    own = (os.path.expanduser("~/.npmrc"), f"{config}/pnpm/rc", f"{config}/pnpm/config.yaml")
    if any(_CHOSEN.search(_text(file, root)) for file in (".npmrc", "pnpm-workspace.yaml", *own)):
        return {}
    in_use = _IN_USE.search(_text("node_modules/.modules.yaml", root))
    return dict.fromkeys(VARIABLES, in_use[1] if in_use else _default_store(root, path))


def _default_store(root: int, path: str) -> str:
    """The store in pnpm's home if that is on the project's disk, and otherwise one at the top of that disk."""
    data = os.path.expanduser(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    home, device = os.environ.get("PNPM_HOME") or f"{data}/pnpm", os.fstat(root).st_dev
    nearest = next(directory for directory in (home, *_above(home)) if os.path.isdir(directory))
    if os.stat(nearest).st_dev != device:
        for directory in reversed(_above(path)):
            if os.stat(directory).st_dev == device and os.access(directory, os.W_OK):
                return os.path.join(directory, ".pnpm-store")
    return f"{home}/store"


def _above(path: str) -> list[str]:
    parent = os.path.dirname(os.path.abspath(path))
    return [] if parent == path else [parent, *_above(parent)]


def _text(path: str, directory: int) -> str:
    """A file that pnpm could not read either says nothing. A pipe in its place must not block."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK, dir_fd=directory), "rb") as file:
            return os.fsdecode(file.read(1 << 24) or b"")
    except OSError:
        return ""
