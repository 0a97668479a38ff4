"""The places where the tests inject a crash or a racing write.

They are named here, rather than found by a function's name, so that no refactoring can drop one unnoticed.
"""

import enum
from collections.abc import Callable


class Point(enum.StrEnum):
    """A place between two steps that change the disk."""

    # Between a capture's barrier and its reading of the files.
    BEFORE_SCAN = "before-scan"
    # A restore, in order.
    RESTORE_BEGUN = "restore-begun"
    FILE_STAGED = "file-staged"
    ALL_STAGED = "all-staged"
    BEFORE_RENAME = "before-rename"
    AFTER_OPERATION = "after-operation"
    MID_PATCH = "mid-patch"
    BEFORE_VERIFY = "before-verify"
    GIT_STEP = "git-step"  # after each change to a repository
    BEFORE_COMMIT = "before-commit"
    COMMITTED = "committed"
    SLOT_CLEARED = "slot-cleared"
    CLEANED_UP = "cleaned-up"
    # A prune, in order.
    ROWS_REMOVED = "rows-removed"
    PRUNE_COMMITTED = "prune-committed"
    BEFORE_COLLECT = "before-collect"
    COLLECTED = "collected"


# Empty, except under a test.
observers: list[Callable[[Point], None]] = []


def reach(point: Point) -> None:
    for observer in observers:
        observer(point)
