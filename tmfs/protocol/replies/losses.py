"""The replies of `prune` and `drop`, which say what is lost."""

from typing import TypedDict


class LostTurn(TypedDict):
    """A turn that a prune affects."""

    session: str
    turn: int
    prompt: str


class BranchTip(TypedDict):
    """A Git branch, and the first line of its newest commit's message."""

    branch: str
    summary: str


class ForkWork(TypedDict):
    """What a fork holds that the workspace it came from does not."""

    branch: str
    changes: list[str]
    ignored: list[str]
    commits: list[BranchTip]


class PruneLosses(TypedDict):
    """What a prune takes away.

    `turns` can no longer be undone. No checkpoint holds the work of `turnsLeftBehind` any more. `keptFiles` lose
    earlier content that only the quarantine had. `rescues` counts checkpoints from just before a restore.
    """

    turns: list[LostTurn]
    turnsLeftBehind: list[LostTurn]
    keptFiles: list[str]
    rescues: int
    forks: list[ForkWork]


class PruneReply(TypedDict):
    """What a prune removed. With `dryRun` it is what one would remove, and `plan` holds a later prune to that."""

    dryRun: bool
    plan: str | None
    expires: float | None
    lost: PruneLosses
    wouldRemoveCheckpointIds: list[str]
    removedCheckpointIds: list[str]
    reclaimedBytes: int
    quarantineReclaimedBytes: int
    shadowObjectsReclaimedBytes: int


class DropPreview(TypedDict):
    """The work that dropping a fork would leave behind."""

    branch: str
    work: ForkWork
    plan: str
    expires: float | None


class DroppedReply(TypedDict):
    """A dropped fork. `id` is its last checkpoint, and `kept` is the directory with what no checkpoint holds."""

    branch: str
    work: ForkWork
    id: str
    kept: str


DropReply = DroppedReply | DropPreview
