"""Who is behind a request: a process, its ancestors, and the stamps that they carry."""

import itertools
import os
import re
from collections.abc import Iterable

from tmfs.fs.deferred import Slow
from tmfs.fs.identity import IS_ROOT, is_guest
from tmfs.ledger.events import Writer
from tmfs.system import processes, stamps
from tmfs.system.build_tools import is_build_tool
from tmfs.system.processes import Process

_MOST_CACHED = 512
_MOST_RECENT = 12
_DEEPEST_ANCESTRY = 64
_STAMP = re.compile(f"\0(?:{stamps.RUN_VARIABLE}|{stamps.DSH_VARIABLE})=([\\w-]{{1,64}})(?=\0)".encode())
_SESSION = re.compile(f"\0{stamps.DSH_SESSION_VARIABLE}=([\\w-]{{1,128}})\0".encode())
_CALL = re.compile(f"\0{stamps.CODEX_CALL_VARIABLE}=([\\w-]{{1,128}})\0".encode())

# Where a process's code, arguments and environment lie, among `stat_fields`. An exec moves them.
_IMAGE_FIELDS = (23, 45, 48)
# The end of /proc/<pid>/stat, which holds the last two of those and nothing that changes otherwise.
_IMAGE_BYTES = 80


def work_together(one: Writer | None, other: Writer) -> bool:
    """Whether two writers have the same author between two barriers: one process, or one stamped call."""
    return one is other or bool(one and one.stamps and one.stamps == other.stamps)


class Writers:
    """Finds and remembers the writer behind each thread that makes a request."""

    def __init__(self) -> None:
        self._by_thread: dict[tuple[object, ...], Slow[Writer]] = {}
        self._by_process: dict[tuple[object, ...], Writer] = {}
        self._numbers = itertools.count(1)
        self._agents: frozenset[int] = frozenset()
        # For the latest threads: their open stat file, which dies with them, its end, and the writer.
        self._recent: dict[int, tuple[int, bytes, Writer]] = {}
        self._latest: dict[Process, Writer] = {}
        self.unknown = Writer(next(self._numbers), "unknown", (Process(0, 0),))
        # Set once a process has been seen that the server may not look into.
        self.has_hidden_users = False

    def note_agents(self, pids: Iterable[int]) -> None:
        """An agent that `make` started is not a build, and neither is what it runs."""
        known, self._agents = self._agents, frozenset(pids)
        new = self._agents - known
        if new and any(w.building and w.lineage[0].pid in new for w in list(self._by_process.values())):
            self._by_thread.clear()
            self._by_process.clear()
            for thread in list(self._recent):
                os.close(self._recent.pop(thread)[0])

    def identify(self, thread: int) -> Writer:
        # Safe on the loop: this file takes no lock that the waiting caller can hold. Its environment
        # and command line do, so they are read in a thread.
        if recent := self._recent.get(thread):
            if _read_stat(recent[0]).endswith(recent[1]):
                return recent[2]
            os.close(self._recent.pop(thread)[0])
        try:
            descriptor = os.open(f"/proc/{thread}/stat", os.O_RDONLY)
        except OSError:
            return self.unknown
        try:
            line = _read_stat(descriptor)
            writer = self._look_into(thread, line.rpartition(b") ")[2].split())
        except BaseException:
            os.close(descriptor)
            raise
        if len(self._recent) >= _MOST_RECENT:
            os.close(self._recent.pop(next(iter(self._recent)))[0])
        self._recent[thread] = (descriptor, line[-_IMAGE_BYTES:] or b"gone", writer)
        return writer

    def _look_into(self, thread: int, fields: list[bytes]) -> Writer:
        key = _image(thread, fields)
        known = self._by_thread.get(key)
        if known is None:
            if len(self._by_thread) > _MOST_CACHED:
                del self._by_thread[next(iter(self._by_thread))]
            known = self._by_thread[key] = Slow(lambda: self.of_thread(thread))
        return known.result()

    def of_process(self, pid: int) -> Writer:
        """This may block, so the file server's loop must use `identify`."""
        return self._of_process(pid, _DEEPEST_ANCESTRY)

    def of_thread(self, thread: int) -> Writer:
        """This may block too."""
        group = processes.read(thread, "status").partition(b"\nTgid:")[2].split(None, 1)
        return self.of_process(int(group[0]) if group else thread)

    def _of_process(self, pid: int, depth: int) -> Writer:
        fields = processes.stat_fields(pid)
        key = _image(pid, fields)
        if known := self._by_process.get(key):
            return known
        process = Process(pid, int(fields[19]) if fields else 0)
        if fields and fields[20] == b"0" and (known := self._latest.get(process)):
            return known  # It is exiting, and its memory has gone with its environment.
        parent = self._of_process(int(fields[1]), depth - 1) if fields and int(fields[1]) and depth else None
        environment = b"\0" + processes.read(pid, "environ") + b"\0"
        carried = tuple(stamp.decode() for stamp in _STAMP.findall(environment))
        if not environment.strip(b"\0") and not IS_ROOT:
            self.has_hidden_users |= depth == _DEEPEST_ANCESTRY and processes.user_of(pid) != os.geteuid()
        if stamps.OWN_STAMP in carried and is_guest(processes.user_of(pid)):
            carried = ()  # Another user may not go unrecorded by claiming to be tmfs.
        # `env -i` and `setproctitle` wipe an environment, but not the descent.
        carried = carried or (parent.stamps if parent and stamps.OWN_STAMP not in parent.stamps else ())
        in_build = parent and parent.building and parent.stamps == carried and pid not in self._agents
        writer = Writer(
            next(self._numbers),
            processes.command_line(pid) or "unknown",
            (process, *(parent.lineage if parent else ())),
            carried,
            _hint(environment) or (parent.session_hint if parent else None),
            bool(in_build) or is_build_tool(processes.read(pid, "cmdline").split(b"\0", 2)),
        )
        if len(self._by_process) > 8 * _MOST_CACHED:
            self._by_process.clear()
            self._latest.clear()
        self._by_process[key] = self._latest[process] = writer
        return writer


def _read_stat(descriptor: int) -> bytes:
    try:
        return os.pread(descriptor, 2048, 0)
    except OSError:
        return b""


def _hint(environment: bytes) -> str | None:
    if call := _CALL.search(environment):
        return stamps.CALL_HINT_PREFIX + call[1].decode()
    session = _SESSION.search(environment)
    return session[1].decode() if session else None


def _image(pid: int, fields: list[bytes]) -> tuple[object, ...]:
    return (pid, fields[19], *[fields[index] for index in _IMAGE_FIELDS]) if len(fields) > 48 else (pid,)
