"""Starting and stopping."""

from tmfs.commands.spec import Command, Parameter, Repeat, Takes

COMMANDS: tuple[Command, ...] = (
    Command(
        "mount",
        "Start tracking this directory",
        "tmfs.commands.handlers.tracking:mount",
        (
            Parameter("at", "--at PATH", "mount there, and leave the real directory reachable"),
            Parameter(
                "here", "--here", "only this directory, even if it is part of a repository", Takes.SWITCH
            ),
            Parameter("no_mount", "--no-mount", "track without FUSE", Takes.SWITCH),
        ),
        ('mount && cd "$PWD"', "mount --at ~/views/app", "-C ~/app mount --no-mount"),
        "It covers the directory in place, or in a repository all of that. It returns when the first checkpoint is taken, and is safe to repeat.",
        creates=True,
        in_agent=False,
        reply="tracking:MountReply",
    ),
    Command(
        "unmount",
        "Stop tracking; the files and the history stay",
        "tmfs.cli.lifecycle:unmount",
        examples=("unmount",),
        local=True,
        reply="tracking:UnmountReply",
    ),
    Command(
        "status",
        "Show how this workspace is tracked",
        "tmfs.commands.handlers.tracking:status",
        examples=("status",),
        fallback="tmfs.cli.lifecycle:status_without_workspace",
        reply="tracking:StatusReply",
    ),
    Command(
        "remount",
        "Mount again every project that was never unmounted",
        "tmfs.cli.remounting:remount",
        (Parameter("path", "PATH", "only the project that holds this directory", repeat=Repeat.OPTIONAL),),
        ("remount", "remount ."),
        "Hooks, `shell-init` and `autostart` do this for you. It exits 1 if a project cannot be mounted.",
        local=True,
        reply="tracking:RemountReply",
    ),
    Command(
        "autostart",
        "Have systemd run `remount` when you log in, or stop that",
        "tmfs.cli.remounting:autostart",
        (Parameter("action", "ACTION", "`install` or `uninstall`", choices=("install", "uninstall")),),
        ("autostart install", "autostart uninstall"),
        "It writes and enables the user unit `tmfs.service`.",
        local=True,
        reply="local:InstallReply",
    ),
    Command(
        "shell-init",
        "Print what keeps a shell inside the mount, with completion",
        "tmfs.cli.shells:shell_init",
        (Parameter("shell", "SHELL", "`bash`, `zsh` or `fish`", choices=("bash", "zsh", "fish")),),
        ("shell-init bash", "shell-init fish"),
        'Put `eval "$(tmfs shell-init bash)"` in ~/.bashrc, the same for zsh at the end of ~/.zshrc, '
        "or `tmfs shell-init fish | source` in config.fish.",
        local=True,
        reply="local:CompletionReply",
    ),
    Command(
        "resume",
        "Track again whatever was never turned off",
        "tmfs.commands.handlers.tracking:resume",
        listed=False,
        reply="tracking:ResumeReply",
    ),
    Command(
        "attach",
        "Track as last asked",
        "tmfs.commands.handlers.tracking:attach",
        (Parameter("native", "--native", "get nativePaths ready too", Takes.SWITCH),),
        creates=True,
        listed=False,
        reply="tracking:AttachReply",
    ),
    Command(
        "attach-plugin",
        "Take the DSH plugin's settings, then attach",
        "tmfs.cli.settings:attach_plugin",
        (Parameter("settings", "JSON", "its `config` block"),),
        local=True,
        listed=False,
        reply="tracking:AttachReply",
    ),
    Command(
        "stop",
        "Stop tracking",
        "tmfs.commands.handlers.tracking:stop",
        listed=False,
        reply="tracking:StopReply",
    ),
)
