"""Settings, storage and health."""

from tmfs.commands.spec import Command

COMMANDS: tuple[Command, ...] = (
    Command(
        "fsck",
        "Check the store and the ledger",
        "tmfs.commands.checking:fsck",
        examples=("fsck",),
        details="It exits 1 and names the damage, if there is any.",
    ),
)
