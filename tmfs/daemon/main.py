"""The orchestrator process: one for each project."""

import json
import logging
import os
import resource
import sys
import time

import trio

from tmfs.daemon import predecessor
from tmfs.daemon.failures import reporting
from tmfs.daemon.orchestrator import Orchestrator
from tmfs.errors import TmfsError
from tmfs.state import State
from tmfs.system import background, files

log = logging.getLogger(__name__)

_LOCK_WAIT_SECONDS = 120
_RETRY_SECONDS = 0.02
# Directories nest as deep as a path is long, and the scanner recurses with them.
_RECURSION_LIMIT = 10_000


def _become_the_orchestrator(state: State) -> bool:
    """Take the project's lock, or return False if an orchestrator that is no older than this one is serving.

    One that is starting or stopping is waited for.
    """
    for _ in range(int(_LOCK_WAIT_SECONDS / _RETRY_SECONDS)):
        if files.try_lock(state.lock) is not None:
            return True
        if not predecessor.gives_way(state):
            return False
        time.sleep(_RETRY_SECONDS)
    raise TmfsError(
        "WORKSPACE_BUSY", "Another orchestrator is running but not answering.", f"See {state.log}."
    )


def main() -> None:
    arguments = json.load(sys.stdin)
    state = State(arguments["state"])
    os.umask(0o077)
    background.log_to(state.log, "orchestrator")
    sys.setrecursionlimit(_RECURSION_LIMIT)
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    try:
        with reporting(state, "the orchestrator"):
            if _become_the_orchestrator(state):
                trio.run(Orchestrator(state, arguments["root"]).serve)
            else:
                background.report_start()
    except TmfsError as error:
        background.report_start(error)


if __name__ == "__main__":
    main()
