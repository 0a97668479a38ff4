"""Forks, and history that leaves the project."""

from tmfs.commands.spec import Command

COMMANDS: tuple[Command, ...] = ()
