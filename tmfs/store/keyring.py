"""The keys of a project's three stores.

Each store has a random data key, kept wrapped under a key that scrypt derives from the user's. So a
rotation is one atomic replacement of one small file.
"""

import functools
import hashlib
import os
from typing import NamedTuple

import msgspec

from tmfs.errors import TmfsError
from tmfs.settings import Settings
from tmfs.store.sealing import Seal, Tampered
from tmfs.system import files

_SCRYPT_COST = 1 << 15
_MOST_MEMORY = 1 << 28


class Keys(NamedTuple):
    """The data key of each store, or None for one that is not encrypted."""

    state: bytes | None = None
    store: bytes | None = None
    quarantine: bytes | None = None


class _Role(NamedTuple):
    setting: str
    attribute: str
    code: str


ROLES = {
    "state": _Role("stateEncryption", "state_encryption", "DAG_STATE_KEY_INVALID"),
    "store": _Role("shadowStoreEncryption", "shadow_store_encryption", "SHADOW_KEY_INVALID"),
    "quarantine": _Role("quarantineEncryption", "quarantine_encryption", "QUARANTINE_KEY_INVALID"),
}


class _Keyring(msgspec.Struct):
    salt: bytes
    cost: int = _SCRYPT_COST
    wrapped: dict[str, bytes] = {}


def seal_of(key: bytes | None) -> Seal | None:
    return Seal(key) if key else None


def variable_of(settings: Settings, role: str, *, previous: bool = False) -> str:
    return str(getattr(settings, f"{ROLES[role].attribute}{'_previous' * previous}_key_env"))


def unlock(path: str, settings: Settings, *, write: bool = True) -> Keys:
    """The data keys of the stores that the settings encrypt. Nothing is written unless all of them open."""
    try:
        with open(path, "rb") as file:
            keyring = msgspec.json.decode(file.read(), type=_Keyring)
    except FileNotFoundError:
        keyring = _Keyring(os.urandom(16))
    except msgspec.DecodeError:
        raise lost(path) from None

    @functools.cache
    def wrapper(variable: str) -> Seal:
        secret = os.environb[variable.encode()].strip()
        try:
            return Seal(
                hashlib.scrypt(
                    secret, salt=keyring.salt, n=keyring.cost, r=8, p=1, maxmem=_MOST_MEMORY, dklen=32
                )
            )
        except (ValueError, TypeError):
            raise lost(path) from None

    def unwrap(role: str, variable: str) -> bytes | None:
        try:
            return (
                wrapper(variable).open_record(keyring.wrapped[role], role.encode())
                if _is_set(variable)
                else None
            )
        except Tampered:
            return None

    keys, before = {}, dict(keyring.wrapped)
    for role, (setting, _, code) in ROLES.items():
        current, previous = variable_of(settings, role), variable_of(settings, role, previous=True)
        if not current and role in before:
            cause = f"This history is encrypted, and {setting}KeyEnv is not set. Nothing was changed."
            raise TmfsError(code, cause, f"Run `tmfs config {setting}KeyEnv VARIABLE`.")
        if not current:
            continue
        if not _is_set(current):
            cause = f"{setting}KeyEnv names the variable {current}, which is empty or not set. Nothing was changed."
            raise TmfsError(code, cause, f"Export {current}, and run this again.")
        if role not in before or not (key := unwrap(role, current)):
            if not (key := unwrap(role, previous) if role in before else os.urandom(32)):
                cause = f"The key in {current} is not the one that this history was encrypted with. Nothing was changed."
                hint = f"Give the right key. To change keys, name the old one's variable in {setting}PreviousKeyEnv."
                raise TmfsError(code, cause, hint)
            keyring.wrapped[role] = wrapper(current).record(key, role.encode())
        keys[role] = key
    if write and keyring.wrapped != before:
        files.save(path, msgspec.json.encode(keyring))
    return Keys(**keys)


def _is_set(variable: str) -> bool:
    return bool(os.environ.get(variable, "").strip())


def lost(path: str) -> TmfsError:
    return TmfsError(
        "DAG_STATE_KEY_INVALID",
        f"{path} is missing or damaged, and the history cannot be read without it. Your files are intact.",
        f"Put it back from a backup, or move {os.path.dirname(path)} aside to start a new history.",
    )
