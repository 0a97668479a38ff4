"""Running a command of the table. Every interface goes through here."""

from typing import Any

from tmfs.commands import parse
from tmfs.commands.spec import Command


def dispatch(command: Command, given: object, arguments: dict[str, Any]) -> Any:
    """Check the arguments against the table, and return what the command's handler does.

    `given` is the handler's first argument: a `Terminal` for a local command, and otherwise a `Context`.
    """
    # The rest of a line is passed on as it was typed, so the table does not describe it.
    described = {name: value for name, value in arguments.items() if not (command.rest and name == "words")}
    parse.check_arguments(command, described)
    ignored = {parameter.name for parameter in command.parameters if parameter.ignored}
    return command.load()(given, **{name: value for name, value in arguments.items() if name not in ignored})
