"""Settings, storage and health."""

from tmfs.commands.spec import Command, Parameter, Repeat, Takes
from tmfs.commands.table.compatibility import COMPACT_HISTORY
from tmfs.commands.table.shared import PLAN

COMMANDS: tuple[Command, ...] = (
    Command(
        "config",
        "Show or change this workspace's settings",
        "tmfs.cli.settings:config",
        (
            Parameter("key", "KEY", "one setting (default: all)", repeat=Repeat.OPTIONAL),
            Parameter(
                "value", "VALUE", "its new value; a list may be given with commas", repeat=Repeat.OPTIONAL
            ),
            Parameter("unset", "--unset", "go back to the user's value, or the default", Takes.SWITCH),
        ),
        (
            "config",
            "config restoreMode merge",
            "config nativePaths build,target",
            "config restoreMode --unset",
        ),
        "They apply to the project and its forks, over those in `~/.config/tmfs/config.toml`.",
        local=True,
        reply="upkeep:ConfigReply",
    ),
    Command(
        "storage",
        "Show what takes the space",
        "tmfs.commands.handlers.storage:storage",
        examples=("storage",),
        reply="upkeep:StorageReply",
    ),
    Command(
        "prune",
        "Remove old checkpoints, and free their space",
        "tmfs.commands.handlers.removing:prune",
        (
            Parameter(
                "keep",
                "KEEP",
                "how many of the newest to keep (default 20)",
                Takes.COUNT,
                Repeat.OPTIONAL,
                least=0,
            ),
            Parameter("older_than", "--older-than AGE", "only those older than this, such as 12h or 2w"),
            Parameter(
                "abandoned_branches",
                "--abandoned-branches",
                "also all that no workspace came from",
                Takes.SWITCH,
            ),
            COMPACT_HISTORY,
            Parameter(
                "repack_shadow", "--repack-shadow", "also take apart the store's Git packs", Takes.SWITCH
            ),
            Parameter(
                "dry_run", "--dry-run --preview", "say what would be lost, and change nothing", Takes.SWITCH
            ),
            PLAN,
        ),
        ("prune --dry-run", "prune 100 --older-than 2w", "prune --abandoned-branches"),
        "Branch heads, forks' bases, labelled checkpoints and recent rescues stay. The ledger rows and kept files "
        "from before the oldest checkpoint that remains go too.",
        reply="losses:PruneReply",
    ),
    Command(
        "doctor",
        "Check this machine and workspace, and say how to mend them",
        "tmfs.commands.handlers.doctor:doctor",
        examples=("doctor",),
        details="It exits 1 if it finds a problem.",
        fallback="tmfs.cli.settings:doctor",
        reply="upkeep:DoctorReply",
    ),
    Command(
        "fsck",
        "Check the store and the ledger",
        "tmfs.commands.handlers.fsck:fsck",
        (Parameter("repair", "--repair", "mend what the live files can supply", Takes.SWITCH),),
        ("fsck", "fsck --repair"),
        "It exits 1 and names the damage, if there is any.",
        fallback="tmfs.cli.settings:fsck",
        reply="upkeep:FsckReply",
    ),
)
