"""Running agents under tmfs."""

from tmfs.commands.spec import Command, Parameter

COMMANDS: tuple[Command, ...] = (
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
    Command("agent-commands", "List /tm-*", "tmfs.cli.lifecycle:agent_commands", local=True, listed=False),
)
