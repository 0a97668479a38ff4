"""Local commands about settings and health. They work where no orchestrator can start."""

import json
import sys
from typing import Any

from tmfs import client, configuration
from tmfs.cli.terminal import Answer, Terminal
from tmfs.commands.handlers import config as configuring
from tmfs.commands.render.text import Reply
from tmfs.errors import TmfsError
from tmfs.state import State


def _state(terminal: Terminal, *, create: bool = False) -> State | None:
    try:
        return terminal.locate(create=create)[1].state
    except TmfsError:
        if create:
            raise
        return None


def _answer(terminal: Terminal, reply: Reply[Any]) -> Answer:
    return Answer(
        reply.data, reply.render(terminal.has_color(sys.stdout)), int(reply.data.get("ok") is False)
    )


def config(
    terminal: Terminal, key: str | None = None, value: str | None = None, unset: bool = False
) -> Answer:
    state = _state(terminal, create=value is not None)
    return _answer(terminal, configuring.config(state, key, value, unset))


def attach_plugin(terminal: Terminal, settings: str) -> Answer:
    state = terminal.locate(create=True)[1].state
    configuration.save(state, "plugin", json.loads(settings), "The DSH plugin's config")
    return terminal.command("attach")


def doctor(terminal: Terminal, error: TmfsError) -> Answer:
    from tmfs.commands.handlers import doctor as diagnosis  # This imports as much as an orchestrator does.

    directory = client.resolve_directory(terminal.request.directory)
    return _answer(terminal, diagnosis.without_orchestrator(_state(terminal), directory, error))


def fsck(terminal: Terminal, error: TmfsError) -> Answer:
    from tmfs.commands.handlers import fsck as checking
    from tmfs.upkeep import salvage

    if error.code != salvage.CODE or not terminal.request.arguments.get("repair"):
        raise error
    return _answer(terminal, checking.start_new_ledger(terminal.locate()[1].state))
