"""Who is behind a request: a process, its ancestors, and the stamps that they carry."""

import itertools
import os
import re
from collections.abc import Iterable

from tmfs.fs.deferred import Slow
from tmfs.ledger.events import Writer
from tmfs.system import processes, stamps
from tmfs.system.build_tools import is_build_tool
from tmfs.system.processes import Process

_MOST_CACHED = 512
_DEEPEST_ANCESTRY = 64
_STAMP = re.compile(f"\0(?:{stamps.RUN_VARIABLE}|{stamps.DSH_VARIABLE})=([\\w-]{{1,64}})(?=\0)".encode())
_SESSION = re.compile(f"\0{stamps.DSH_SESSION_VARIABLE}=([\\w-]{{1,128}})\0".encode())
_CALL = re.compile(f"\0{stamps.CODEX_CALL_VARIABLE}=([\\w-]{{1,128}})\0".encode())

# Where a process's code, arguments and environment lie, among `stat_fields`. An exec moves them.
_IMAGE_FIELDS = (23, 45, 48)


class Writers:
    """Finds and remembers the writer behind each thread that makes a request."""

    def __init__(self) -> None:
        self._by_thread: dict[tuple[object, ...], Slow[Writer]] = {}
        self._by_process: dict[tuple[object, ...], Writer] = {}
        self._numbers = itertools.count(1)
        self._agents: frozenset[int] = frozenset()

    def note_agents(self, pids: Iterable[int]) -> None:
        """An agent that `make` started is not a build, and neither is what it runs."""
        known, self._agents = self._agents, frozenset(pids)
        new = self._agents - known
        if new and any(w.building and w.lineage[0].pid in new for w in list(self._by_process.values())):
            self._by_thread.clear()
            self._by_process.clear()

    def identify(self, thread: int) -> Writer:
        # Safe on the loop: this file takes no lock that the waiting caller can hold. Its environment
        # and command line do, so they are read in a thread.
        try:
            descriptor = os.open(f"/proc/{thread}/stat", os.O_RDONLY)
            try:
                fields = os.read(descriptor, 4096).rpartition(b") ")[2].split()
            finally:
                os.close(descriptor)
        except OSError:
            fields = []
        key = _image(thread, fields)
        known = self._by_thread.get(key)
        if known is None:
            if len(self._by_thread) > _MOST_CACHED:
                del self._by_thread[next(iter(self._by_thread))]
            known = self._by_thread[key] = Slow(lambda: self._of_thread(thread))
        return known.result()

    def of_process(self, pid: int) -> Writer:
        """This may block, so the file server's loop must use `identify`."""
        return self._of_process(pid, _DEEPEST_ANCESTRY)

    def _of_thread(self, thread: int) -> Writer:
        group = processes.read(thread, "status").partition(b"\nTgid:")[2].split(None, 1)
        return self.of_process(int(group[0]) if group else thread)

    def _of_process(self, pid: int, depth: int) -> Writer:
        fields = processes.stat_fields(pid)
        key = _image(pid, fields)
        if known := self._by_process.get(key):
            return known
        parent = self._of_process(int(fields[1]), depth - 1) if fields and int(fields[1]) and depth else None
        environment = b"\0" + processes.read(pid, "environ") + b"\0"
        carried = tuple(stamp.decode() for stamp in _STAMP.findall(environment))
        # `env -i` and `setproctitle` wipe an environment, but not the descent.
        carried = carried or (parent.stamps if parent and stamps.OWN_STAMP not in parent.stamps else ())
        in_build = parent and parent.building and parent.stamps == carried and pid not in self._agents
        writer = Writer(
            next(self._numbers),
            processes.command_line(pid) or "unknown",
            (Process(pid, int(fields[19]) if fields else 0), *(parent.lineage if parent else ())),
            carried,
            _hint(environment) or (parent.session_hint if parent else None),
            bool(in_build) or is_build_tool(processes.read(pid, "cmdline").split(b"\0", 2)),
        )
        if len(self._by_process) > 8 * _MOST_CACHED:
            self._by_process.clear()
        self._by_process[key] = writer
        return writer


def _hint(environment: bytes) -> str | None:
    if call := _CALL.search(environment):
        return stamps.CALL_HINT_PREFIX + call[1].decode()
    session = _SESSION.search(environment)
    return session[1].decode() if session else None


def _image(pid: int, fields: list[bytes]) -> tuple[object, ...]:
    return (pid, fields[19], *[fields[index] for index in _IMAGE_FIELDS]) if len(fields) > 48 else (pid,)
