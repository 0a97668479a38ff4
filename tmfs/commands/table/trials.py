"""Running the user's commands in forks. They run in the caller's process, and the unlisted rows serve them."""

from tmfs.commands.spec import Command, Parameter
from tmfs.commands.table.shared import CHECKPOINT
from tmfs.protocol.verdicts import Verdict

_GOOD = Parameter("good", "--good ID", "a checkpoint at which it passes (default: look for the newest)")
_TOKEN = Parameter("token", "TOKEN", "from the reply that began it")

COMMANDS: tuple[Command, ...] = (
    Command(
        "exec",
        "Run a command in a throwaway fork of a checkpoint",
        "tmfs.cli.trials:execute",
        (CHECKPOINT,),
        ("exec c4 -- pytest -q", "exec latest -- make install-check"),
        "It passes on the command's terminal, signals and exit status. What the command writes there is thrown away.",
        local=True,
        rest="-- COMMAND...",
        reply="trials:ExecReply",
    ),
    Command(
        "bisect",
        "Find the turn and the tool call after which a command fails",
        "tmfs.cli.trials:bisect",
        (_GOOD,),
        ("bisect -- pytest -q", "bisect --good c4 -- npm test"),
        "It runs in a throwaway fork, and changes neither files nor history. Exit status 125 skips a moment.",
        local=True,
        rest="-- COMMAND...",
        reply="trials:BisectReply",
    ),
    Command(
        "exec-begin",
        "Mount a throwaway fork for the caller",
        "tmfs.commands.handlers.trials:begin_exec",
        (CHECKPOINT,),
        listed=False,
        reply="trials:TrialReply",
    ),
    Command(
        "bisect-begin",
        "Mount a throwaway fork at the first moment to test",
        "tmfs.commands.handlers.trials:begin_bisect",
        (_GOOD,),
        listed=False,
        reply="trials:TrialReply",
    ),
    Command(
        "bisect-next",
        "Take a verdict, and move to the next moment to test",
        "tmfs.commands.handlers.trials:next_step",
        (_TOKEN, Parameter("verdict", "VERDICT", "on the last moment", choices=tuple(Verdict))),
        listed=False,
        reply="trials:TrialReply",
    ),
    Command(
        "trial-end",
        "Remove a throwaway fork",
        "tmfs.commands.handlers.trials:end",
        (_TOKEN,),
        listed=False,
        reply="trials:TrialEndedReply",
    ),
)
