"""Running agents under tmfs."""

from tmfs.commands.spec import PROVIDED, Command, Parameter

COMMANDS: tuple[Command, ...] = (
    Command(
        "dsh",
        "Run DeepSeek Harness in the workspace, with the plugin",
        PROVIDED,
        examples=("dsh", "dsh web --port 8080", 'dsh headless --patch mine.yml "fix the tests"'),
        details="It mounts first. The arguments are DSH's own; with none, it starts the `web` profile.",
        local=True,
        rest="[ARGS...]",
        reply="local:DshReply",
    ),
    Command(
        "run",
        "Run any command as one agent turn",
        "tmfs.cli.run:run",
        examples=("run -- ./codemod.sh", "--session aider run -- aider"),
        details="It mounts first, and passes on the command's terminal, signals and exit status.",
        local=True,
        rest="-- COMMAND...",
        reply="local:RunReply",
    ),
    Command(
        "plugin",
        "Add the plugin to every DSH profile, or remove it",
        PROVIDED,
        (Parameter("action", "ACTION", "`install` or `uninstall`", choices=("install", "uninstall")),),
        ("plugin install", "plugin uninstall"),
        "It edits `cordis.patch.yml` in `$DSH_HOME` (default `~/.dsh`), and keeps the rest of that file.",
        local=True,
        reply="local:InstallReply",
    ),
    Command(
        "hooks",
        "Add hooks to Claude Code, Codex or Gemini CLI, or remove them",
        PROVIDED,
        (
            Parameter("action", "ACTION", "`install` or `uninstall`", choices=("install", "uninstall")),
            Parameter(
                "agent", "AGENT", "`claude`, `codex` or `gemini`", choices=("claude", "codex", "gemini")
            ),
            Parameter("settings", "--settings FILE", "edit this file, not the agent's user settings"),
        ),
        (
            "hooks install claude",
            "hooks install claude --settings .claude/settings.local.json",
            "hooks uninstall codex",
        ),
        "It keeps the rest of the agent's settings as they are. The hooks act only where tmfs is tracking.",
        local=True,
        reply="local:HooksReply",
    ),
    Command(
        "end-turn",
        "End a turn that its agent left open",
        "tmfs.commands.handlers.end_turn:end_turn",
        examples=("end-turn", "--session 3f2a end-turn"),
        details="Use it if `undo` says that a session is still working when it is not. No file changes.",
        in_agent=False,
        reply="conversations:EndTurnReply",
    ),
    Command(
        "completion",
        "Print the completion script for a shell",
        "tmfs.cli.completion:completion",
        (Parameter("shell", "SHELL", "`bash`, `zsh` or `fish`", choices=("bash", "zsh", "fish")),),
        (
            "completion bash > ~/.local/share/bash-completion/completions/tmfs",
            "completion fish > ~/.config/fish/completions/tmfs.fish",
        ),
        "In zsh, put `source <(tmfs completion zsh)` in ~/.zshrc, after `compinit`.",
        local=True,
        reply="local:CompletionReply",
    ),
    Command(
        "complete",
        "List what the last word could become",
        "tmfs.cli.completion:complete",
        local=True,
        rest="-- WORDS...",
        listed=False,
        reply="local:CompleteReply",
    ),
    Command(
        "agent-commands",
        "List /tm-*",
        "tmfs.cli.lifecycle:agent_commands",
        local=True,
        listed=False,
        reply="local:AgentCommandsReply",
    ),
)
