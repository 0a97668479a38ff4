"""The processes around a hook: the agent that ran it, and the agent's other children."""

import itertools
import os
import time
from contextlib import suppress

from tm_plugin.hooks.protocols import MODULE
from tmfs.system import processes

_TOGETHER_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 5


def _runs_this_hook(pid: int) -> bool:
    """Whether it is the hook, or a shell or wrapper that runs it. An agent's prompt may merely quote the line."""
    line, words = f" -m {MODULE} ".encode(), processes.read(pid, "cmdline").split(b"\0")
    return any(
        (flag == b"-m" and word == MODULE.encode()) or (flag in (b"-c", b"-lc", b"-ec") and line in word)
        for flag, word in itertools.pairwise(words)
    )


def agent() -> int:
    """Find the agent's process. It is the hook's parent, unless the user has put a wrapper in between."""
    pid = os.getppid()
    while _runs_this_hook(pid) and (fields := processes.stat_fields(pid)):
        pid = int(fields[1])
    return pid


def child_writing_to(agent: int, suffix: str) -> int | None:
    for child in processes.children(agent):
        with suppress(OSError):
            if os.readlink(f"/proc/{child.pid}/fd/1").endswith(suffix):
                return child.pid
    return None


def wait_for_other_hooks(agent: int) -> None:
    """Wait for the agent's other hooks, so that what a formatter among them writes is part of the edit."""
    started, together = processes.identify(os.getpid()).started, _TOGETHER_SECONDS * os.sysconf("SC_CLK_TCK")
    others = [
        child
        for child in processes.children(agent)
        if abs(child.started - started) <= together and not _runs_this_hook(child.pid)
    ]
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while any(map(processes.is_running, others)) and time.monotonic() < deadline:
        time.sleep(0.01)
