"""Taking over from the orchestrator of an earlier release.

Its files have been replaced on disk, so any of its commands may fail on an import. The takeover needs only
its greeting and its answer to SIGTERM. File servers run on meanwhile, and what they spool waits for the
new orchestrator, as it does after a crash.
"""

import logging
import os
import signal
import time
from contextlib import closing, suppress

from tmfs import configuration
from tmfs.protocol import versions
from tmfs.protocol.messages import Greeting
from tmfs.state import State
from tmfs.store import keyring
from tmfs.system import processes
from tmfs.system.channel import Channel

log = logging.getLogger(__name__)

# It names no call, so it changes nothing. But it is answered only when the project's lock is free.
_WAIT_FOR_LOCK = {"id": 1, "method": "end_call", "params": {"stamp": "", "outcome": "aborted"}}


def gives_way(state: State) -> bool:
    """Stop the running orchestrator if it is older than this one. Return False if it is to go on serving."""
    with suppress(ConnectionError), closing(Channel(state.socket)) as channel:
        greeting: Greeting = channel.greeting
        if not versions.is_older(greeting["version"]):
            return False
        process = processes.identify(greeting["pid"])
        _inherit_keys(state, process.pid)
        # The first release drops its replies on SIGTERM, so a restore that is under way gets to finish first.
        channel.send(_WAIT_FOR_LOCK)
        while "progress" in channel.receive():
            pass
        log.info("replacing the orchestrator of tmfs %s", greeting["version"])
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGTERM)
        while processes.is_running(process):
            time.sleep(0.02)
    return True


def _inherit_keys(state: State, pid: int) -> None:
    """Take the encryption keys that the old process was started with, since a hook or a new shell has none.

    This raises if the history still cannot be opened. The old process then stays, and goes on protecting.
    """
    settings, environment = configuration.load(state), processes.environment(pid)
    for name in settings.key_variables():
        if not os.environ.get(name, "").strip() and name in environment:
            os.environ[name] = environment[name]
    keyring.unlock(state.keyring, settings, write=False)
