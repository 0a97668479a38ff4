"""`config`."""

import json
import tomllib
from contextlib import suppress
from typing import Any

from tmfs import configuration
from tmfs.commands.render.text import BOLD, DIM, Reply, Styled
from tmfs.errors import TmfsError
from tmfs.protocol.replies.upkeep import AllSettings, ConfigReply, OneSetting
from tmfs.state import State


def config(state: State | None, key: str | None, value: str | None, unset: bool) -> Reply[ConfigReply]:
    if unset and (key is None or value is not None):
        raise TmfsError(
            "BAD_REQUEST", "--unset takes a key, and no value.", "For example: tmfs config webPort --unset"
        )
    if key is not None:
        key = key.strip()
        if state and (unset or value is not None):
            own = {name: old for name, old in configuration.read(state.settings).items() if name != key}
            configuration.check_key(key, "tmfs config")
            configuration.save(
                state, "workspace", own if value is None else own | {key: _parse(key, value)}, "tmfs config"
            )
        configuration.check_key(key, "tmfs config")
    layers = {"default": configuration.defaults(), **configuration.layers(state)}
    values = {name: given for layer in layers.values() for name, given in layer.items()}
    origins = {name: role for role, layer in layers.items() for name in layer}
    if key is None:
        table = Reply(AllSettings(settings=values, sources=origins, userFile=configuration.user_file()))
        for name, given in values.items():
            changed = origins[name] != "default"
            table.line(
                Styled(BOLD * changed, f"{name} = {json.dumps(given)}"),
                Styled(DIM, f"  ({origins[name]})" * changed),
            )
        return table
    reply = Reply(OneSetting(key=key, value=values[key], source=origins[key]))
    reply.line(values[key] if isinstance(values[key], str) else json.dumps(values[key]))
    if value is not None and key.endswith("KeyEnv"):
        reply.line(
            Styled(
                DIM,
                "It takes effect at the next start: `tmfs unmount`, then `tmfs mount` with the key exported.",
            )
        )
    return reply


def _parse(key: str, text: str) -> Any:
    """Read a value as TOML or JSON. Other text stays as it is, except that a list is split at commas."""
    default, text = configuration.defaults()[key], text.strip()
    if text[:1] in ("[", "{", '"', "'") or not isinstance(default, str | tuple):
        with suppress(ValueError, RecursionError):
            return tomllib.loads(f"value = {text}")["value"]
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        return text
    return [item.strip() for item in text.split(",") if item.strip()] if isinstance(default, tuple) else text
