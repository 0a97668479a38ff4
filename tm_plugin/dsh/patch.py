"""The rows that make DSH load the plugin."""

import os
import sys
from typing import Any

ROW_ID = "tmfs"
SERVICE = "tmfs"
AGENT_LOOP = "agent-loop"
COMMAND = [sys.executable, "-P", "-m", "tmfs"]
LAUNCH_VARIABLE = "TMFS_LAUNCH"
ENTRY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "index.js")


def rows(settings: dict[str, Any]) -> list[dict[str, Any]]:
    config = settings | {"tmfs": COMMAND}
    return [
        {"insert": [{"id": ROW_ID, "name": ENTRY, "config": config}]},
        # DSH only warns about a plugin that fails. This way it cannot run a turn without this one.
        {"id": AGENT_LOOP, "inject": [SERVICE]},
    ]


def page_mending_rows() -> list[dict[str, Any]]:
    """The web page of DSH's wheel does not start without these."""
    return [
        {"id": "workspace-controller", "disabled": True},
        {
            "insert": [
                {"id": "tmfs-mend-page", "name": os.path.join(os.path.dirname(ENTRY), "mend-page/index.js")}
            ]
        },
    ]
