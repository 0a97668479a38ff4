"""The shape of the command table."""

import importlib
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple, get_args

from tmfs.errors import TmfsError

# The handler of a command that a layer above provides, as an entry point of this group with the command's name.
PROVIDED = "tmfs.commands"


class Takes(Enum):
    """The kind of value that a parameter takes."""

    TEXT = auto()
    COUNT = auto()
    SWITCH = auto()


class Repeat(Enum):
    """How often a positional argument may be given. The values are argparse's `nargs`."""

    ONCE = None
    OPTIONAL = "?"
    ANY = "*"
    AT_LEAST_ONCE = "+"


class Parameter(NamedTuple):
    """One argument or option of a command."""

    # The handler's keyword.
    name: str
    # "ID" for a positional argument; "--flag" or "-m --message LABEL" for an option.
    syntax: str
    help: str
    kind: Takes = Takes.TEXT
    repeat: Repeat = Repeat.ONCE
    # What a switch sets. Switches that share a name exclude each other.
    value: object = True
    # The smallest count.
    least: int = 1
    # The only words that it accepts, if it is limited to some.
    choices: tuple[str, ...] = ()
    # It is accepted for compatibility, and never reaches the handler.
    ignored: bool = False

    @property
    def flags(self) -> list[str]:
        """The spellings of an option. A positional argument has none."""
        return [word for word in self.syntax.split() if word.startswith("-")]

    @property
    def is_list(self) -> bool:
        return self.repeat in (Repeat.ANY, Repeat.AT_LEAST_ONCE)

    @property
    def is_required(self) -> bool:
        return not self.flags and self.repeat in (Repeat.ONCE, Repeat.AT_LEAST_ONCE)


class Command(NamedTuple):
    """One row of the command table."""

    name: str
    summary: str
    # "module:function", or PROVIDED. The orchestrator imports and runs it, unless the command is local.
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
    # In a terminal, long output goes to the user's pager.
    paged: bool = False
    # A local handler that gets the command first when it is typed in a terminal, and sends it on.
    front: str | None = None
    # "module:Type" in tmfs.protocol.replies. It is a name, so that the command line need not import it.
    reply: str = ""

    @property
    def is_offered_by_agents(self) -> bool:
        """Whether it can be typed inside an agent, as `/tm-NAME`."""
        return self.listed and self.in_agent and not self.local

    def reply_types(self) -> tuple[type, ...]:
        """The TypedDicts that its reply may be."""
        module, _, name = self.reply.partition(":")
        declared = getattr(importlib.import_module(f"tmfs.protocol.replies.{module}"), name)
        return get_args(declared) or (declared,)

    def load(self, name: str | None = None) -> Callable[..., Any]:
        if (name or self.handler) == PROVIDED:
            return _provided(self.name)
        module, _, function = (name or self.handler).partition(":")
        handler: Callable[..., Any] = getattr(importlib.import_module(module), function)
        return handler


def _provided(name: str) -> Callable[..., Any]:
    from importlib.metadata import entry_points  # It is slow to import, and few commands need it.

    for entry in entry_points(group=PROVIDED, name=name):
        handler: Callable[..., Any] = entry.load()
        return handler
    raise TmfsError(
        "START_FAILED",
        f"The installed package does not list the command `{name}`, so it is older than its source.",
        "Install tmfs again. In a checkout, that is `pip install --editable .`",
    )
