"""What tmfs can ask of an agent that is running."""

from contextlib import AbstractContextManager
from typing import Protocol

from tmfs.ledger.turns import Position


class Host(Protocol):
    """A running agent that holds a conversation."""

    @property
    def pid(self) -> int: ...

    @property
    def can_fork(self) -> bool: ...

    def hold(self) -> AbstractContextManager[None]:
        """Keep the conversation from starting a turn. Refuses if it is in one."""

    def fork(self, position: Position, cwd: str | None = None) -> str:
        """Start a session with the conversation up to `position`, here or in `cwd`, and return its id."""

    def show(self, text: str) -> None:
        """Show news to the user in this conversation, if the agent has a place for it."""

    def expect_stopped(self, stamps: list[str]) -> None:
        """Say that the jobs of these calls are about to be stopped, so that their end starts no turn."""
