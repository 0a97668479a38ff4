"""The dashboard, and the questions that it asks."""

from tmfs.commands.spec import Command

COMMANDS: tuple[Command, ...] = ()
