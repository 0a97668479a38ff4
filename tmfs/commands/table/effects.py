"""Effects outside the files."""

from tmfs.commands.spec import Command

COMMANDS: tuple[Command, ...] = ()
