"""The orchestrator's side of the dashboard: its address, and running commands for it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tmfs.daemon.orchestrator import Orchestrator


class Web:
    def __init__(self, orchestrator: Orchestrator) -> None:
        self._orchestrator = orchestrator
        # With its token. None if the dashboard is off.
        self.url: str | None = None

    async def serve(self) -> None:
        """Runs until the orchestrator stops."""
