"""What tmfs can ask of an agent that is running."""

from contextlib import AbstractContextManager
from typing import Protocol


class Host(Protocol):
    """A running agent that holds a conversation."""

    @property
    def pid(self) -> int: ...

    @property
    def can_fork(self) -> bool: ...

    def hold(self) -> AbstractContextManager[None]:
        """Keep the conversation from starting a turn. Refuses if it is in one."""

    def fork(self, session: str, anchor: int | None, cwd: str | None = None) -> str:
        """Start a session with the log of `session` up to `anchor`, here or in `cwd`, and return its id."""
