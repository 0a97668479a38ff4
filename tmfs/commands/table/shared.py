"""Parameters that several commands take."""

from tmfs.commands.spec import Parameter, Takes
from tmfs.protocol.restore_modes import Mode

CHECKPOINT = Parameter("checkpoint", "ID", "a checkpoint: its id, a label, a branch or `latest`")
_MEANINGS = {
    Mode.SAFE: "refuse if others' changes would be destroyed",
    Mode.MERGE: "keep others' changes, line by line",
    Mode.FORCE_CONFLICTS: "merge, and overwrite the files that cannot be merged",
    Mode.FORCE: "overwrite the files that it would refuse; the rescue keeps them",
}
MODES = (
    *(
        Parameter("mode", f"--{mode}", meaning, Takes.SWITCH, value=mode.value)
        for mode, meaning in _MEANINGS.items()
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
    Parameter("keep_git", "--keep-git", "leave Git repositories as they are", Takes.SWITCH),
    Parameter(
        "keep_git", "--no-keep-git", "take back the agent's Git operations too", Takes.SWITCH, value=False
    ),
    Parameter("delete_new_ignored", "--delete-new-ignored", "quarantine new ignored files too", Takes.SWITCH),
    Parameter(
        "require_effects_resolved",
        "--require-effects-resolved",
        "refuse to leave declared effects behind",
        Takes.SWITCH,
    ),
)
STAT = Parameter("stat", "--stat", "count the lines of each file, and show none", Takes.SWITCH)
PREVIEW = Parameter("preview", "--preview", "show what would happen, and change nothing", Takes.SWITCH)
PLAN = Parameter("plan", "--plan PLAN", "do exactly what that preview showed, or nothing")
PLAN = Parameter("plan", "--plan PLAN", "do exactly what that preview showed, or nothing")
RESTORING = (*MODES, PREVIEW, PLAN)
