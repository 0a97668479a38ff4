"""Parameters that several commands take."""

from tmfs.commands.spec import Parameter, Takes

CHECKPOINT = Parameter("checkpoint", "ID", "a checkpoint: its id, a label, a branch or `latest`")
MODES = (
    Parameter("mode", "--safe", "refuse if others' changes would be destroyed", Takes.SWITCH, value="safe"),
    Parameter("mode", "--merge", "keep others' changes, line by line", Takes.SWITCH, value="merge"),
    Parameter(
        "mode", "--force", "overwrite others' changes; the rescue keeps them", Takes.SWITCH, value="force"
    ),
    Parameter(
        "preserve_hand_edits", "--preserve-hand-edits", "leave files that others changed whole", Takes.SWITCH
    ),
    Parameter(
        "preserve_hand_edits",
        "--no-preserve-hand-edits",
        "do not leave them whole",
        Takes.SWITCH,
        value=False,
    ),
    Parameter("delete_new_ignored", "--delete-new-ignored", "quarantine new ignored files too", Takes.SWITCH),
    Parameter(
        "require_effects_resolved",
        "--require-effects-resolved",
        "refuse to leave declared effects behind",
        Takes.SWITCH,
    ),
)
PREVIEW = Parameter("preview", "--preview", "show what would happen, and change nothing", Takes.SWITCH)
PLAN = Parameter("plan", "--plan PLAN", "do exactly what that preview showed, or nothing")
RESTORING = (*MODES, PREVIEW, PLAN)
