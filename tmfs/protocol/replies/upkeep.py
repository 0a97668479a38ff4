"""The replies about settings, storage and health."""

from typing import Any, TypedDict


class AllSettings(TypedDict):
    """Every setting, and where each value comes from: default, user, plugin or workspace."""

    settings: dict[str, Any]
    sources: dict[str, str]
    userFile: str


class OneSetting(TypedDict):
    """One setting, and where its value comes from."""

    key: str
    value: Any
    source: str


ConfigReply = AllSettings | OneSetting


class StorageReply(TypedDict):
    """What the history takes up. Sizes are in bytes."""

    storageDir: str
    bytes: int
    files: int
    parts: dict[str, int]
    free: int
    sessions: int
    checkpoints: int
    writes: int
    pruneCandidates: int
    gitObjectsShared: bool
    gitObjectsEncrypted: bool
    dagStateEncrypted: bool
    quarantineEncrypted: bool


class CheckFacts(TypedDict):
    """One finding. Its `status` is ok, note, warning or problem."""

    name: str
    status: str
    detail: str
    fix: str | None


class DoctorReply(TypedDict):
    """The findings about this machine and workspace. It is `ok` if none is a problem."""

    ok: bool
    checks: list[CheckFacts]


class StoreChecked(TypedDict):
    """A store with no damage. `repaired` counts the problems that were mended."""

    ok: bool
    checkpoints: int
    objects: int
    repaired: int


class LedgerSetAside(TypedDict):
    """A damaged ledger was moved to the directory `setAside`."""

    ok: bool
    setAside: str


FsckReply = StoreChecked | LedgerSetAside
