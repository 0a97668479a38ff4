"""Every command. The command line, `/tm-*`, the help and the reference page all derive from this."""

from tmfs.commands.spec import Command, Parameter

_ID = Parameter("checkpoint", "ID", "a checkpoint: its id, a label, a branch or `latest`")
_TURN_OF = Parameter("checkpoint", "ID", "any checkpoint of the turn (default: the last turn)", repeat="?")
_MODES = (
    Parameter("mode", "--safe", "refuse if others' changes would be destroyed", "switch", value="safe"),
    Parameter("mode", "--merge", "keep others' changes, line by line", "switch", value="merge"),
    Parameter("mode", "--force", "overwrite others' changes; the rescue keeps them", "switch", value="force"),
    Parameter(
        "preserve_hand_edits", "--preserve-hand-edits", "leave files that others changed whole", "switch"
    ),
    Parameter(
        "preserve_hand_edits", "--no-preserve-hand-edits", "do not leave them whole", "switch", value=False
    ),
    Parameter("delete_new_ignored", "--delete-new-ignored", "quarantine new ignored files too", "switch"),
)
_PREVIEW = Parameter("preview", "--preview", "show what would happen, and change nothing", "switch")
_RESTORING = (
    *_MODES,
    _PREVIEW,
    Parameter("plan", "--plan PLAN", "do exactly what that preview showed, or nothing"),
)

_TABLE = (
    Command(
        "mount",
        "Start tracking this directory",
        "tmfs.commands.tracking:mount",
        (
            Parameter("at", "--at PATH", "mount there, and leave the real directory reachable"),
            Parameter("no_mount", "--no-mount", "track without FUSE", "switch"),
        ),
        ('mount && cd "$PWD"', "mount --at ~/views/app", "-C ~/app mount --no-mount"),
        "It covers the directory in place, returns when the first checkpoint is taken, and is safe to repeat.",
        creates=True,
        in_agent=False,
    ),
    Command(
        "unmount",
        "Stop tracking; the files and the history stay",
        "tmfs.cli.lifecycle:unmount",
        examples=("unmount",),
        local=True,
    ),
    Command(
        "status", "Show how this workspace is tracked", "tmfs.commands.tracking:status", examples=("status",)
    ),
    Command(
        "dsh",
        "Run DeepSeek Harness in the workspace, with the plugin",
        "tm_plugin.dsh.launch:run_dsh",
        examples=("dsh", "dsh web --port 8080", 'dsh headless --patch mine.yml "fix the tests"'),
        details="It mounts first. The arguments are DSH's own; with none, it starts the `web` profile.",
        local=True,
        rest="[ARGS...]",
    ),
    Command(
        "run",
        "Run any command as one agent turn",
        "tmfs.cli.run:run",
        examples=("run -- ./codemod.sh", "--session aider run -- aider"),
        details="It mounts first, and passes on the command's terminal, signals and exit status.",
        local=True,
        rest="-- COMMAND...",
    ),
    Command(
        "plugin",
        "Add the plugin to every DSH profile, or remove it",
        "tm_plugin.dsh.install:plugin",
        (Parameter("action", "ACTION", "`install` or `uninstall`"),),
        ("plugin install", "plugin uninstall"),
        "It edits `cordis.patch.yml` in `$DSH_HOME` (default `~/.dsh`), and keeps the rest of that file.",
        local=True,
    ),
    Command(
        "checkpoint",
        "Take a checkpoint now",
        "tmfs.commands.history:checkpoint",
        (Parameter("label", "-m --message LABEL", "a label, which works in place of the id"),),
        ("checkpoint", 'checkpoint -m "tests pass"'),
    ),
    Command(
        "list",
        "List turns and checkpoints, newest first",
        "tmfs.commands.history:list_checkpoints",
        (
            Parameter("limit", "LIMIT", "how many to show (default 20)", "count", "?"),
            Parameter("all", "--all", "include the checkpoints before tool calls", "switch"),
        ),
        ("list", "list 100 --all"),
    ),
    Command(
        "diff",
        "Show what differs between two checkpoints",
        "tmfs.commands.history:diff",
        (
            Parameter("old", "A", "a checkpoint"),
            Parameter("new", "B", "another (default: the live files)", repeat="?"),
            Parameter("names", "--names", "list the paths only", "switch"),
        ),
        ("diff c3", "diff c3 c8 --names"),
    ),
    Command(
        "blame",
        "Show who changed a file or directory, newest first",
        "tmfs.commands.provenance:blame",
        (
            Parameter("path", "PATH", "it need not exist any more"),
            Parameter("limit", "-n --limit N", "how many writes to show (default 100)", "count"),
        ),
        ("blame src/app.py", "blame data -n 500"),
    ),
    Command(
        "agent-writes",
        "List what the agent wrote in a turn",
        "tmfs.commands.provenance:agent_writes",
        (_TURN_OF,),
        ("agent-writes", "agent-writes c4"),
    ),
    Command(
        "unattributed",
        "List changes during a turn that were not an agent's",
        "tmfs.commands.provenance:unattributed",
        (_TURN_OF,),
        ("unattributed", "unattributed c4"),
    ),
    Command(
        "tool-mutations",
        "List a turn's tool calls, with the paths that each changed",
        "tmfs.commands.provenance:tool_mutations",
        (_TURN_OF,),
        ("tool-mutations", "tool-mutations c4"),
        "Given the checkpoint before one call, it shows that call alone.",
    ),
    Command(
        "undo",
        "Take back the session's last turns: files and conversation",
        "tmfs.commands.restoring:undo",
        (Parameter("count", "N", "how many turns (default 1)", "count", "?"), *_RESTORING),
        ("undo", "undo 2 --preview", "undo --merge"),
        "Only this session's work goes, its shell commands and subagents included. Other files are left alone.",
    ),
    Command(
        "redo",
        "Take back the last restore",
        "tmfs.commands.restoring:redo",
        _RESTORING,
        ("redo",),
        "Repeat it to take back the one before.",
    ),
    Command(
        "revert",
        "Take out one turn, one tool call or a whole session",
        "tmfs.commands.restoring:revert",
        (
            Parameter("turn", "--turn N", "that turn of the session", "count"),
            Parameter("call", "--call ID", "that tool call"),
            Parameter("all", "--all", "every turn of the session", "switch"),
            *_RESTORING,
        ),
        ("revert --turn 2", "revert --call call_8f3a --preview", "--session run revert --all"),
        "Later turns, others' edits and the conversation stay. It merges by default, and the model is told.",
    ),
    Command(
        "preview",
        "Show what going to a checkpoint would do, and make a plan",
        "tmfs.commands.restoring:preview",
        (_ID, Parameter("paths", "PATH", "plan `restore-files` of just these", repeat="*"), *_MODES),
        ("preview c4", "preview c4 --merge", "preview c4 src/"),
    ),
    Command(
        "rewind",
        "Bring the whole workspace and the conversation to a checkpoint",
        "tmfs.commands.restoring:rewind",
        (_ID, *_RESTORING),
        ("rewind c4", 'rewind "tests pass" --force'),
    ),
    Command(
        "restore",
        "Bring the whole workspace to a checkpoint; the conversation stays",
        "tmfs.commands.restoring:restore",
        (_ID, *_RESTORING),
        ("restore c4", "restore c4 --plan plan_3f9c0a71d2e4b658"),
    ),
    Command(
        "restore-files",
        "Bring some files or directories to a checkpoint",
        "tmfs.commands.restoring:restore_files",
        (_ID, Parameter("paths", "PATH", "files or directories", repeat="+"), *_RESTORING),
        ('restore-files c4 src/ "notes/to do.md"',),
    ),
    Command(
        "recover",
        "Bring back the last kept content of a file or directory",
        "tmfs.commands.restoring:recover",
        (Parameter("path", "PATH", "an ignored one too, or a deleted `.git`"), _PREVIEW),
        ("recover .env", "recover .git"),
    ),
    Command(
        "fsck",
        "Check the store and the ledger",
        "tmfs.commands.checking:fsck",
        examples=("fsck",),
        details="It exits 1 and names the damage, if there is any.",
    ),
    # What `run`, `dsh` and the plugins use.
    Command("attach", "Track as last asked", "tmfs.commands.tracking:attach", creates=True, listed=False),
    Command("stop", "Stop tracking", "tmfs.commands.tracking:stop", listed=False),
    Command("agent-commands", "List /tm-*", "tmfs.cli.lifecycle:agent_commands", local=True, listed=False),
)

COMMANDS = {command.name: command for command in _TABLE}


def agent_commands() -> list[Command]:
    return [command for command in _TABLE if command.listed and command.in_agent and not command.local]
