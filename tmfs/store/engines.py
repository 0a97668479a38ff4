"""Choosing an engine by the name that the ledger records."""

from tmfs.state import State
from tmfs.store import keyring
from tmfs.store.engine import Engine
from tmfs.store.git import GitEngine
from tmfs.store.manifest import ManifestEngine, SealedEngine
from tmfs.store.sealing import Seal


def open_engine(name: str, state: State, key: bytes | None = None) -> Engine:
    if name != SealedEngine.name:
        return GitEngine(state.store) if name == GitEngine.name else ManifestEngine(state.store)
    if key is None:
        raise keyring.lost(state.keyring)
    return SealedEngine(state.sealed_store, Seal(key))
