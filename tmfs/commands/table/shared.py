"""Parameters that several commands take."""

from tmfs.commands.spec import Parameter

CHECKPOINT = Parameter("checkpoint", "ID", "a checkpoint: its id, a label, a branch or `latest`")
MODES = (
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
    Parameter(
        "require_effects_resolved",
        "--require-effects-resolved",
        "refuse to leave declared effects behind",
        "switch",
    ),
)
PREVIEW = Parameter("preview", "--preview", "show what would happen, and change nothing", "switch")
RESTORING = (
    *MODES,
    PREVIEW,
    Parameter("plan", "--plan PLAN", "do exactly what that preview showed, or nothing"),
)
