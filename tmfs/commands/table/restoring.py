"""Changing files back."""

from tmfs.commands.spec import Command, Parameter, Repeat, Takes
from tmfs.commands.table.shared import CHECKPOINT, MODES, PLAN, PREVIEW, RESTORING

_RESTORE = Parameter("restore", "RESTORE", "a restore's id, from the last line of its output")

COMMANDS: tuple[Command, ...] = (
    Command(
        "undo",
        "Take back the session's last turns: files and conversation",
        "tmfs.commands.handlers.restoring:undo",
        (Parameter("count", "N", "how many turns (default 1)", Takes.COUNT, Repeat.OPTIONAL), *RESTORING),
        ("undo", "undo 2 --preview", "undo --merge"),
        "Only this session's work goes, its shell commands and subagents included. Other files are left alone.",
        reply="restoring:RestoreReply",
    ),
    Command(
        "redo",
        "Take back a restore",
        "tmfs.commands.handlers.restoring:redo",
        (
            _RESTORE._replace(help="a restore's id (default: the last one)", repeat=Repeat.OPTIONAL),
            *RESTORING,
        ),
        ("redo", "redo r7"),
        "Repeat it with no id to take back the one before.",
        reply="restoring:RestoreReply",
    ),
    Command(
        "finish",
        "Put back what a restore left",
        "tmfs.commands.handlers.restoring:finish",
        (_RESTORE, Parameter("paths", "PATH", "only these (default: all)", repeat=Repeat.ANY), *RESTORING),
        ("finish r7", "finish r7 .env --force"),
        "A restore prints this command beside each path that it leaves. It merges by default.",
        reply="restoring:RestoreReply",
    ),
    Command(
        "revert",
        "Take out a turn, a tool call, some hunks or a whole session",
        "tmfs.commands.handlers.restoring:revert",
        (
            Parameter("paths", "PATH", "only these (default: all)", repeat=Repeat.ANY),
            Parameter("turn", "--turn N", "that turn of the session", Takes.COUNT),
            Parameter("call", "--call ID", "that tool call"),
            Parameter("all", "--all", "every turn of the session", Takes.SWITCH),
            Parameter(
                "hunks", "--hunk ID", "only this hunk of `show`; repeat it for more", repeat=Repeat.ANY
            ),
            Parameter("patch", "-p --patch", "choose hunks one by one, in a terminal", Takes.SWITCH),
            Parameter("markers", "--markers", "write conflict markers where lines overlap", Takes.SWITCH),
            *RESTORING,
        ),
        (
            "revert --turn 2",
            "revert --turn 2 src/",
            "revert --turn 2 --hunk 3f9c0a71",
            "revert --turn 2 --markers",
            "revert --call call_8f3a --preview",
            "--session run revert --all",
        ),
        "Later turns, others' edits and the conversation stay. It merges by default, and the model is told.",
        front="tmfs.cli.choosing:revert",
        reply="restoring:RestoreReply",
    ),
    Command(
        "preview",
        "Show what going to a checkpoint would do, and make a plan",
        "tmfs.commands.handlers.restoring:preview",
        (
            CHECKPOINT,
            Parameter("paths", "PATH", "plan `restore-files` of just these", repeat=Repeat.ANY),
            *MODES,
        ),
        ("preview c4", "preview c4 --merge", "preview c4 src/"),
        reply="restoring:RestoreReply",
    ),
    Command(
        "rewind",
        "Bring the whole workspace and the conversation to a checkpoint",
        "tmfs.commands.handlers.restoring:rewind",
        (CHECKPOINT, *RESTORING),
        ("rewind c4", 'rewind "tests pass" --force'),
        reply="restoring:RestoreReply",
    ),
    Command(
        "restore",
        "Bring the whole workspace to a checkpoint; the conversation stays",
        "tmfs.commands.handlers.restoring:restore",
        (CHECKPOINT, *RESTORING),
        ("restore c4", "restore c4 --plan plan_3f9c0a71d2e4b658"),
        reply="restoring:RestoreReply",
    ),
    Command(
        "restore-files",
        "Bring some files or directories to a checkpoint",
        "tmfs.commands.handlers.restoring:restore_files",
        (
            CHECKPOINT,
            Parameter("paths", "PATH", "files or directories", repeat=Repeat.AT_LEAST_ONCE),
            *RESTORING,
        ),
        ('restore-files c4 src/ "notes/to do.md"',),
        reply="restoring:RestoreReply",
    ),
    Command(
        "recover",
        "Bring back an earlier version of a file or directory",
        "tmfs.commands.handlers.restoring:recover",
        (
            Parameter("path", "PATH", "an ignored one too, or a deleted `.git`"),
            Parameter("list", "--list", "list its versions, and change nothing", Takes.SWITCH),
            Parameter("at", "--at ID", "that version, or the one at that checkpoint"),
            PREVIEW,
            PLAN,
        ),
        ("recover .env", "recover .env --list", "recover app.db --at c12", "recover .git"),
        "Repeat it to go further back.",
        reply="restoring:RecoverReply",
    ),
)
