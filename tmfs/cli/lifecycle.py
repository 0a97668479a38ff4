"""Local commands about tmfs itself."""

import os
import time

from tmfs.cli.terminal import Answer, Terminal
from tmfs.commands import parse, table
from tmfs.errors import TmfsError
from tmfs.system import processes

_EXIT_SECONDS = 3


def unmount(terminal: Terminal) -> Answer:
    """Stop tracking, and wait for the processes to exit. A file server that is still in use is not waited for."""
    directory, _ = terminal.locate()
    terminal.request = terminal.request._replace(directory=directory)
    os.chdir("/")  # Otherwise this process would keep the mount alive.
    answer = terminal.command("stop")
    stopping = [processes.identify(pid) for pid in answer.data.pop("stopping")]
    deadline = time.monotonic() + _EXIT_SECONDS
    while any(map(processes.is_running, stopping)) and time.monotonic() < deadline:
        time.sleep(0.01)
    return answer


def agent_commands(terminal: Terminal) -> Answer:
    commands = [
        {"name": c.name, "summary": c.summary, "usage": parse.usage(c)} for c in table.agent_commands()
    ]
    return Answer({"commands": commands})


def status_without_workspace(terminal: Terminal, error: TmfsError) -> Answer:
    if error.code != "NOT_A_WORKSPACE":
        raise error
    return Answer(
        {"mounted": False, "mode": "off", "pids": [], "socket": None, "dashboard": None}, str(error)
    )
