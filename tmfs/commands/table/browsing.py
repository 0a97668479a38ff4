"""The dashboard, and the questions that it asks."""

from tmfs.commands.spec import Command, Parameter, Repeat, Takes
from tmfs.commands.table.shared import CHECKPOINT

_SIDES = (
    Parameter("old", "--old ID", "a checkpoint (default: nothing, so that every file is new)"),
    Parameter("new", "--new ID", "another (default: the live files)"),
)

COMMANDS: tuple[Command, ...] = (
    Command(
        "ui",
        "Open the dashboard in a browser",
        "tmfs.cli.ui:ui",
        (Parameter("no_open", "--no-open", "only print its address", Takes.SWITCH),),
        ("ui", "ui --no-open"),
        "The address holds a token: whoever has it can read and restore this project's files.",
        local=True,
        reply="local:UiReply",
    ),
    Command(
        "sessions",
        "List the sessions, for --session",
        "tmfs.commands.handlers.conversations:sessions",
        examples=("sessions",),
        reply="conversations:SessionsReply",
    ),
    Command(
        "dag",
        "Give the history of the project and its forks as a graph",
        "tmfs.commands.handlers.dashboard_history:dag",
        (Parameter("after", "--after N", "only the nodes after checkpoint number N", Takes.COUNT),),
        listed=False,
        reply="browsing:GraphReply",
    ),
    Command(
        "calls",
        "List a turn's tool calls, with the checkpoints around each",
        "tmfs.commands.handlers.dashboard_calls:calls",
        (Parameter("checkpoint", "ID", "any checkpoint of the turn"),),
        listed=False,
        reply="browsing:CallsReply",
    ),
    Command(
        "changes",
        "List what differs between two checkpoints, and who wrote it",
        "tmfs.commands.handlers.browsing:list_changes",
        _SIDES,
        listed=False,
        reply="browsing:ChangesReply",
    ),
    Command(
        "file-diff",
        "Show how one file differs between two checkpoints",
        "tmfs.commands.handlers.browsing:file_diff",
        (Parameter("path", "PATH", "from the top of the workspace"), *_SIDES),
        listed=False,
        reply="browsing:FileDiffReply",
    ),
    Command(
        "browse",
        "Show a directory or a file as a checkpoint holds it",
        "tmfs.commands.handlers.browsing:browse",
        (
            Parameter(
                "path", "PATH", "from the top of the workspace (default: the top)", repeat=Repeat.OPTIONAL
            ),
            Parameter("checkpoint", "--at ID", f"{CHECKPOINT.help} (default: the live files)"),
        ),
        listed=False,
        reply="browsing:BrowseReply",
    ),
)
