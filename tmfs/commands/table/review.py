"""Reviewing the agent's work."""

from tmfs.commands.spec import Command, Parameter, Repeat, Takes
from tmfs.commands.table.shared import PREVIEW, STAT

_LOG = Command(
    "log",
    "List turns, newest first: prompts, files and line counts",
    "tmfs.commands.handlers.log:log",
    (
        Parameter("path", "PATH", "only the turns that changed it", repeat=Repeat.OPTIONAL),
        Parameter("since", "--since WHEN", "only from then on: `today`, `2h`, `14:30` or a date"),
        Parameter("limit", "-n --limit N", "how many (default 20, or all with --since)", Takes.COUNT),
    ),
    ("log", "log src/app.py", "log --since today"),
    "It covers every session, unless one is named.",
    paged=True,
    reply="conversations:TurnsReply",
)

COMMANDS: tuple[Command, ...] = (
    _LOG,
    _LOG._replace(
        name="turns",
        summary="The same as `log`, for one session",
        handler="tmfs.commands.handlers.log:turns",
        parameters=(
            *_LOG.parameters,
            Parameter("message", "--message ID", "only the turn that holds this message of the agent's"),
            Parameter(
                "page", "--page", "answer in JSON, for the buttons in an agent's web page", Takes.SWITCH
            ),
        ),
        examples=("turns", "turns 100"),
        details="A number in place of PATH is the limit.",
    ),
    Command(
        "show",
        "Show the agent's own diff for a turn or a tool call",
        "tmfs.commands.handlers.show:show",
        (
            Parameter("paths", "PATH", "only these (default: all)", repeat=Repeat.ANY),
            Parameter("turn", "--turn N", "that turn of the session (default: the last)", Takes.COUNT),
            Parameter("call", "--call ID", "that tool call"),
            STAT,
        ),
        ("show", "show --turn 2 --stat", "show --call call_8f3a src/"),
        "Others' edits are left out. It names the ignored files and Git operations, and gives each hunk an id.",
        paged=True,
        reply="review:ShowReply",
    ),
    Command(
        "commit",
        "Commit the agents' work to Git, and leave yours uncommitted",
        "tmfs.commands.handlers.commit:commit",
        (
            Parameter("per_turn", "--per-turn", "make one commit for each turn", Takes.SWITCH),
            Parameter("message", "-m --message MESSAGE", "the message (default: from the prompts)"),
            PREVIEW,
        ),
        ("commit", "commit --per-turn --preview", 'commit -m "Add the parser"'),
        "Git makes them, with your identity, signing and hooks. It covers every session, unless one is named.",
        reply="review:CommitReply",
    ),
)
