"""Where settings come from: the user's file, then the DSH plugin's block, then this workspace's own.

None of them lies in a workspace, where an agent or a cloned repository could plant an adapter command.
"""

import difflib
import json
import os
import tomllib
from typing import Any

import msgspec

from tmfs.errors import TmfsError
from tmfs.settings import Settings
from tmfs.state import State
from tmfs.system import files

FIELDS = {field.encode_name: field for field in msgspec.structs.fields(Settings)}
_LARGEST_FILE = 1 << 20
_REPLACED = {
    "storageDir": "Set the environment variable TMFS_STATE_DIR instead.",
    "enableAgentWriteLedger": "The ledger is always on, so remove it.",
}
# What a pattern in `Settings` asks for, by the ending of the key.
_SHAPES = {
    "KeyEnv": "the name of an environment variable, not the key itself",
    "Paths": "a list of names or paths inside the workspace, with no wildcards",
    "Origins": 'a list such as ["https://example.org:8443"]',
    "Prefix": "a name such as refs/dsh-tm, outside refs/heads, refs/tags and refs/remotes",
    "Adapters": 'a table of argument lists, such as {db = ["python3", "/path/to/undo.py"]}',
    "Bytes": "a whole number of bytes, or 0 for no limit",
    "Ms": "a whole number of milliseconds",
    "Mode": "safe, merge or force",
    "Host": "127.0.0.1, localhost or ::1",
}


def user_file() -> str:
    return os.path.expanduser(f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/tmfs/config.toml")


def sources(state: State | None) -> dict[str, str]:
    """The settings files by their role. A later one overrides an earlier one."""
    own = {"plugin": state.plugin_settings, "workspace": state.settings} if state else {}
    return {"user": user_file(), **own}


def fingerprint(state: State) -> list[object]:
    """A value that changes whenever one of the settings files does."""
    statuses = [os.stat(path) if os.path.exists(path) else None for path in sources(state).values()]
    return [status and (status.st_ino, status.st_ctime_ns, status.st_size) for status in statuses]


def read(path: str) -> dict[str, Any]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            if len(text := file.read(_LARGEST_FILE + 1)) > _LARGEST_FILE:
                raise ValueError(f"it is longer than {_LARGEST_FILE} characters")
        return dict(tomllib.loads(text) if path.endswith(".toml") else json.loads(text))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError, RecursionError, OSError) as error:
        hint = "Mend it, and save it as UTF-8. docs/settings.md has an example."
        raise TmfsError("BAD_CONFIG", f"{path} cannot be read: {error}.", hint) from None


def check_key(key: str, where: str) -> None:
    if key not in FIELDS:
        plain = {name.lower(): name for name in FIELDS}
        close = difflib.get_close_matches(key[:100].lower().replace("_", "").replace("-", ""), plain, 1)
        hint = f"Did you mean {plain[close[0]]}?" if close else "`tmfs config` lists the settings."
        raise TmfsError(
            "BAD_CONFIG", f"{where}: there is no setting {key[:100]!r}.", _REPLACED.get(key, hint)
        )


def _in_own_case(key: str, value: Any) -> Any:
    """Words that tmfs defines may be written in any letter case. Names and paths stay as they are."""
    kind = msgspec.inspect.type_info(FIELDS[key].type)
    is_word = isinstance(
        kind, msgspec.inspect.LiteralType | msgspec.inspect.EnumType | msgspec.inspect.BoolType
    )
    if is_word and isinstance(value, str):
        return value.strip().lower()
    if key == "webAllowedOrigins" and isinstance(value, list):  # browsers send origins in lower case
        return [origin.lower() if isinstance(origin, str) else origin for origin in value]
    return value


def checked(values: dict[str, Any], where: str) -> dict[str, Any]:
    """Return the values in their plain form, or raise an error that names the first bad one."""
    result = {}
    for key, value in values.items():
        check_key(key, where)
        try:
            result[key] = msgspec.to_builtins(
                msgspec.convert(_in_own_case(key, value), FIELDS[key].type, strict=False)
            )
        except (msgspec.ValidationError, UnicodeError) as error:
            shape = next((shape for ending, shape in _SHAPES.items() if key.endswith(ending)), None)
            # The value is not repeated: it may be a key that was put in the wrong place.
            hint = f"It takes {shape}." if shape else f"Its default is {json.dumps(defaults()[key])}."
            detail = "" if "regex" in str(error) else f" ({error})"
            raise TmfsError("BAD_CONFIG", f"{where}: {key} has a bad value{detail}.", hint) from None
    return result


def defaults() -> dict[str, Any]:
    return dict(msgspec.to_builtins(Settings()))


def layers(state: State | None) -> dict[str, dict[str, Any]]:
    return {role: checked(read(path), path) for role, path in sources(state).items()}


def combine(given: dict[str, dict[str, Any]]) -> Settings:
    settings = msgspec.convert(
        {key: value for layer in given.values() for key, value in layer.items()}, Settings
    )
    if settings.shadow_store_encryption_key_env and not settings.shadow_store:
        cause = "shadowStore is false, which would put readable copies of encrypted checkpoints in the repository."
        raise TmfsError("BAD_CONFIG", cause, "Set shadowStore to true, or unset shadowStoreEncryptionKeyEnv.")
    return settings


def load(state: State | None) -> Settings:
    return combine(layers(state))


def save(state: State, role: str, values: dict[str, Any], where: str) -> None:
    path, values = sources(state)[role], checked(values, where)
    others = {
        other: checked(read(file), file) if other != role else values
        for other, file in sources(state).items()
    }
    combine(others)
    if values != read(path):
        files.save(path, json.dumps(values, indent=2).encode() + b"\n")
