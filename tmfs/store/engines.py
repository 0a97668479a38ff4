"""Choosing an engine by the name that the ledger records."""

from tmfs.store.engine import Engine
from tmfs.store.git import GitEngine
from tmfs.store.manifest import ManifestEngine


def open_engine(name: str, directory: str) -> Engine:
    return GitEngine(directory) if name == GitEngine.name else ManifestEngine(directory)
