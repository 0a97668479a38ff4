"""The shape of the command table."""

import importlib
from collections.abc import Callable
from typing import Any, Literal, NamedTuple


class Parameter(NamedTuple):
    # The handler's keyword.
    name: str
    # "ID" for a positional argument; "--flag" or "-m --message LABEL" for an option.
    syntax: str
    help: str
    kind: Literal["text", "count", "switch"] = "text"
    # For a positional argument, as in argparse.
    repeat: Literal["?", "*", "+"] | None = None
    # What a switch sets. Switches that share a name exclude each other.
    value: object = True
    # The smallest count.
    least: int = 1


class Command(NamedTuple):
    name: str
    summary: str
    # "module:function". The orchestrator imports and runs it, unless the command is local.
    handler: str
    parameters: tuple[Parameter, ...] = ()
    examples: tuple[str, ...] = ()
    details: str = ""
    # Runs in the `tmfs` process itself.
    local: bool = False
    # A local handler that answers, given the error, where the orchestrator cannot be reached.
    fallback: str | None = None
    # Starts tracking a directory that is not yet a workspace.
    creates: bool = False
    # Takes the rest of the line as it is; this names it in the help.
    rest: str | None = None
    in_agent: bool = True
    listed: bool = True

    def load(self, name: str | None = None) -> Callable[..., Any]:
        module, _, function = (name or self.handler).partition(":")
        handler: Callable[..., Any] = getattr(importlib.import_module(module), function)
        return handler
