"""Checkpoints, and who wrote what."""

from tmfs.commands.spec import Command, Parameter, Repeat, Takes
from tmfs.commands.table.shared import STAT

_TURN_OF = Parameter(
    "checkpoint", "ID", "any checkpoint of the turn (default: the last turn)", repeat=Repeat.OPTIONAL
)

COMMANDS: tuple[Command, ...] = (
    Command(
        "checkpoint",
        "Take a checkpoint now",
        "tmfs.commands.handlers.history:checkpoint",
        (Parameter("label", "-m --message LABEL", "a label, which works in place of the id"),),
        ("checkpoint", 'checkpoint -m "tests pass"'),
        reply="history:CheckpointFacts",
    ),
    Command(
        "list",
        "List turns and checkpoints, newest first",
        "tmfs.commands.handlers.history:list_checkpoints",
        (
            Parameter("limit", "LIMIT", "how many to show (default 20)", Takes.COUNT, Repeat.OPTIONAL),
            Parameter("all", "--all", "include the checkpoints before tool calls", Takes.SWITCH),
        ),
        ("list", "list 100 --all"),
        reply="history:ListReply",
    ),
    Command(
        "diff",
        "Show what differs between two checkpoints",
        "tmfs.commands.handlers.history:diff",
        (
            Parameter("old", "A", "a checkpoint"),
            Parameter("new", "B", "another (default: the live files)", repeat=Repeat.OPTIONAL),
            Parameter("paths", "PATH", "only these; put `--` before them", repeat=Repeat.ANY),
            Parameter("names", "--names", "list the paths only", Takes.SWITCH),
            STAT,
        ),
        ("diff c3", "diff c3 c8 --names", "diff c3 --stat -- src/"),
        paged=True,
        reply="history:DiffReply",
    ),
    Command(
        "blame",
        "Show who wrote a line and why, or who changed a file or directory",
        "tmfs.commands.handlers.provenance:blame",
        (
            Parameter(
                "path", "PATH", "it need not exist any more; PATH:LINE or PATH:FIRST-LAST asks for lines"
            ),
            Parameter("lines", "--lines", "every line, with its turn, call and prompt", Takes.SWITCH),
            Parameter("checkpoint", "--at ID", "the lines as they were at that checkpoint"),
            Parameter("limit", "-n --limit N", "how many writes to show (default 100)", Takes.COUNT),
        ),
        ("blame src/app.py:42", "blame src/app.py --lines", "blame data -n 500"),
        paged=True,
        reply="history:AnyBlameReply",
    ),
    Command(
        "agent-writes",
        "List what the agent wrote in a turn",
        "tmfs.commands.handlers.provenance:agent_writes",
        (_TURN_OF,),
        ("agent-writes", "agent-writes c4"),
        reply="history:AgentWritesReply",
    ),
    Command(
        "unattributed",
        "List changes during a turn that were not an agent's",
        "tmfs.commands.handlers.provenance:unattributed",
        (_TURN_OF,),
        ("unattributed", "unattributed c4"),
        reply="history:UnattributedReply",
    ),
    Command(
        "tool-mutations",
        "List a turn's tool calls, with the paths that each changed",
        "tmfs.commands.handlers.provenance:tool_mutations",
        (_TURN_OF,),
        ("tool-mutations", "tool-mutations c4"),
        "Given the checkpoint before one call, it shows that call alone.",
        reply="history:ToolMutationsReply",
    ),
)
