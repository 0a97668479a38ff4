"""Where a command was asked from, which decides how advice must spell other commands."""

import re
from enum import StrEnum

from tmfs.commands.table import COMMANDS

_ADVICE = re.compile(r"`tmfs (([a-z-]+)[^`]*)`")


class Caller(StrEnum):
    """The interface through which a command arrived."""

    # The command line, or the Python API.
    TERMINAL = "terminal"
    # A `/tm-*` command. The agent may log the output, and send that log to its model's provider.
    AGENT = "agent"
    # The dashboard, or another program that uses the HTTP API.
    HTTP = "http"

    def spell(self, line: str) -> str:
        """Turn a line such as "undo 2" into what this caller has to type.

        A command that an agent does not offer is spelled for a terminal.
        """
        offered = self is Caller.AGENT and COMMANDS[line.partition(" ")[0]].is_offered_by_agents
        return f"/tm-{line}" if offered else f"tmfs {line}"

    def respell(self, text: str) -> str:
        """Turn the advice in a text that was written for a terminal into what this caller has to type."""
        return _ADVICE.sub(
            lambda found: f"`{self.spell(found[1])}`" if found[2] in COMMANDS else found[0], text
        )
