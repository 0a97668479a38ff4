"""Running the user's commands in forks. They run in the caller's process, and the unlisted rows serve them."""

from tmfs.commands.spec import Command, Parameter, Repeat, Takes
from tmfs.commands.table.shared import CHECKPOINT
from tmfs.protocol.replies.attempts import Stage
from tmfs.protocol.verdicts import Verdict

_GOOD = Parameter("good", "--good ID", "a checkpoint at which it passes (default: look for the newest)")
_TRY = Parameter("name", "TRY", "such as try2 (default: the newest)", repeat=Repeat.OPTIONAL)
_TOKEN = Parameter("token", "TOKEN", "from the reply that began it")
# An exit status is negative for a signal.
_STATUS = Parameter("status", "--status N", "the command's exit status", Takes.COUNT, least=-255)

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
        "try",
        "Run a command in several forks at once, and compare the results",
        "tmfs.cli.attempts:attempt",
        (
            Parameter("count", "-n N", "how many attempts (default 3)", Takes.COUNT),
            Parameter("check", "--check LINE", "a shell line that tests each one afterwards"),
        ),
        ("try -n 3 --check 'pytest -q' -- tmfs dsh headless 'fix the tests'", "try -n 2 -- ./codemod.sh"),
        "Each gets its number in TMFS_ATTEMPT, and a free port in PORT. It exits 1 if none passes.",
        local=True,
        rest="-- COMMAND...",
        reply="attempts:AttemptsReply",
    ),
    Command(
        "attempts",
        "Show the attempts of a try",
        "tmfs.commands.handlers.attempts:listed",
        (_TRY,),
        ("attempts", "attempts try2"),
        reply="attempts:AttemptsReply",
    ),
    Command(
        "drop-attempts",
        "Remove the forks of a try, and keep their checkpoints",
        "tmfs.commands.handlers.attempts:drop",
        (_TRY, Parameter("keep", "--keep BRANCH", "leave this one")),
        ("drop-attempts", "drop-attempts try2 --keep try2-1"),
        reply="attempts:AttemptsDroppedReply",
    ),
    Command(
        "try-begin",
        "Make the forks of a try",
        "tmfs.commands.handlers.attempts:begin",
        (Parameter("count", "N", "how many", Takes.COUNT),),
        listed=False,
        reply="attempts:TryBegunReply",
    ),
    Command(
        "try-record",
        "Note how far an attempt has got",
        "tmfs.commands.handlers.attempts:record",
        (
            Parameter("branch", "BRANCH", "the attempt"),
            Parameter("stage", "STAGE", "the one that it has reached", choices=tuple(Stage)),
            _STATUS,
            _STATUS._replace(name="check", syntax="--check N", help="the check's exit status"),
            Parameter("milliseconds", "--milliseconds N", "how long the command took", Takes.COUNT, least=0),
        ),
        listed=False,
        reply="attempts:RecordedReply",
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
