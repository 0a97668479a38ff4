"""What a restore does about other people's changes."""

import enum


class Mode(enum.StrEnum):
    """Each is also a flag, such as `--merge`."""

    SAFE = "safe"
    MERGE = "merge"
    # Merge what can be merged, and overwrite the rest.
    FORCE_CONFLICTS = "force-conflicts"
    FORCE = "force"

    @property
    def forces(self) -> bool:
        return self in (Mode.FORCE, Mode.FORCE_CONFLICTS)
