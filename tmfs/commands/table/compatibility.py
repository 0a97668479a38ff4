"""The commands and flags that exist for users of dsh-plugin-time-machine."""

from tmfs.commands.spec import Command, Parameter, Repeat, Takes

COMPACT_HISTORY = Parameter(
    "compact_history",
    "--compact-history",
    "has no effect: history is always compacted",
    Takes.SWITCH,
    ignored=True,
)

QUESTIONS: tuple[Command, ...] = (
    Command(
        "checkpoint-for-message",
        "Find the checkpoints around the turn that holds a message",
        "tmfs.commands.compatibility:checkpoint_for_message",
        (Parameter("message", "MESSAGE", "the agent's id of a turn's prompt or last answer"),),
        listed=False,
        reply="compatibility:MessageReply",
    ),
    Command(
        "capabilities",
        "Say what this workspace can do",
        "tmfs.commands.compatibility:capabilities",
        listed=False,
        reply="compatibility:CapabilitiesReply",
    ),
    Command(
        "workspace-route",
        "Say which directory a session works in",
        "tmfs.commands.compatibility:workspace_route",
        listed=False,
        reply="compatibility:RouteReply",
    ),
)
MIGRATIONS: tuple[Command, ...] = (
    Command(
        "shadow-migrate",
        "Confirm that all checkpoints are encrypted",
        "tmfs.commands.compatibility:shadow_migrate",
        examples=("shadow-migrate",),
        details="The migration itself happens at the first start with a key.",
        reply="compatibility:MigratedReply",
    ),
    Command(
        "quarantine-migrate",
        "Confirm that the quarantine is encrypted",
        "tmfs.commands.compatibility:quarantine_migrate",
        (
            Parameter(
                "backup",
                "KEY",
                "has no effect: all of it is encrypted together",
                repeat=Repeat.OPTIONAL,
                ignored=True,
            ),
        ),
        ("quarantine-migrate",),
        "The migration itself happens at the first start with a key.",
        reply="compatibility:MigratedReply",
    ),
)
