"""What /proc says about other processes. Without /proc, each question has an empty answer."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tmfs.paths import within
from tmfs.system import redaction

_LONGEST_COMMAND = 500


class Process(NamedTuple):
    """A pid with its start time in clock ticks since boot, which tells it from a later reuse."""

    pid: int
    started: int


class OpenFile(NamedTuple):
    """A file that a process has open."""

    pid: int
    path: str
    writable: bool
    locked: bool


def read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


def stat_fields(pid: int) -> list[bytes]:
    """The fields of /proc/<pid>/stat after the name: state is [0], parent [1], start time [19]."""
    return read(pid, "stat").rpartition(b") ")[2].split()


def identify(pid: int) -> Process:
    fields = stat_fields(pid)
    return Process(pid, int(fields[19]) if fields else 0)


def is_running(process: Process) -> bool:
    if fields := stat_fields(process.pid):
        return fields[0] != b"Z" and int(fields[19]) == process.started
    try:
        os.kill(process.pid, 0)
    except OSError:
        return False
    return not process.started


def ticks_since_boot() -> int:
    clock = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
    return int(time.clock_gettime(clock) * os.sysconf("SC_CLK_TCK"))


def command_line(pid: int) -> str:
    """A process's arguments, with the secrets of its own environment masked."""
    words = read(pid, "cmdline").rstrip(b"\0").replace(b"\0", b" ") or read(pid, "comm").strip()
    # It is cut afterwards, since half a secret would no longer be found.
    text = words[: 20 * _LONGEST_COMMAND].decode(errors="replace")
    return redaction.mask(text, redaction.secrets_in(environment(pid)))[:_LONGEST_COMMAND]


def describe(pid: int) -> str:
    return f"{read(pid, 'comm').strip().decode(errors='replace')} (pid {pid})"


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()] if os.path.isdir("/proc") else []


def children(parent: int) -> list[Process]:
    every = ((pid, stat_fields(pid)) for pid in all_pids())
    return [Process(pid, int(fields[19])) for pid, fields in every if fields and int(fields[1]) == parent]


def working_in(directory: str) -> list[int]:
    """The processes whose working directory is at or below `directory`."""
    found = []
    for pid in all_pids():
        with suppress(OSError):
            if within(os.readlink(f"/proc/{pid}/cwd"), directory):
                found.append(pid)
    return found


def working_on(device: int) -> Iterator[int]:
    """The processes whose working directory is on a device, under whatever name they see it."""
    return (pid for pid in all_pids() if _leads_to(f"/proc/{pid}/cwd", device))


def any_using(device: int) -> bool:
    return any(working_on(device)) or any(holding_files_on(device))


def holding_files_on(device: int) -> Iterator[int]:
    """The processes that have a file of a device open or mapped."""
    mapped = b" %02x:%02x " % (os.major(device), os.minor(device))
    for pid in all_pids():
        with suppress(OSError):
            opened = (f"/proc/{pid}/fd/{descriptor}" for descriptor in os.listdir(f"/proc/{pid}/fd"))
            if any(_leads_to(link, device) for link in opened) or mapped in read(pid, "maps"):
                yield pid


def shares_mapping(pid: int, device: int, inode: int) -> bool:
    """Whether a process has a shared mapping of a file. One that is read-only now may not always have been."""
    file = b" %02x:%02x %d " % (os.major(device), os.minor(device), inode)
    table = read(pid, "maps")
    return file in table and any(
        file in line and line.split()[1].endswith(b"s") for line in table.splitlines()
    )


def open_paths(pid: int) -> Iterator[bytes]:
    """The paths of a process's open files. Reading them asks nothing of their file systems."""
    with suppress(OSError):
        for descriptor in os.listdir(b"/proc/%d/fd" % pid):
            with suppress(OSError):
                yield os.readlink(b"/proc/%d/fd/%s" % (pid, descriptor))


def user_of(pid: int) -> int:
    """A process's real user id, or this one's if it has gone."""
    ids = read(pid, "status").partition(b"\nUid:")[2].split(None, 1)
    return int(ids[0]) if ids else os.getuid()


def _leads_to(link: str, device: int) -> bool:
    with suppress(OSError):
        return os.stat(link).st_dev == device
    return False


def environment(pid: int) -> dict[str, str]:
    """The variables that a process was started with."""
    entries = (os.fsdecode(entry).partition("=") for entry in read(pid, "environ").split(b"\0") if entry)
    return {name: value for name, _, value in entries}


def open_files(*directories: str) -> Iterator[OpenFile]:
    """What other processes hold open below any of `directories`, with paths relative to it."""
    for pid in all_pids():
        if pid == os.getpid():
            continue
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    path = os.readlink(f"/proc/{pid}/fd/{descriptor}")
                    inside = next((d for d in directories if path.startswith(d + "/")), None)
                    if inside and (info := read(pid, f"fdinfo/{descriptor}")):
                        flags = int(info.partition(b"flags:")[2].split()[0], 8)
                        writable = flags & os.O_ACCMODE != os.O_RDONLY
                        yield OpenFile(pid, path[len(inside) + 1 :], writable, b"\nlock:" in info)


def mapped_files(*directories: str) -> Iterator[OpenFile]:
    """Like `open_files`, for mappings, which outlast the descriptors that they were made from."""
    for pid in set(all_pids()) - {os.getpid()}:
        table = read(pid, "maps")
        for directory in set(directories):
            prefix = b" " + os.fsencode(directory) + b"/"
            for line in table.splitlines() if prefix in table else ():
                mapping, found, path = line.partition(prefix)
                if found and b"/" not in mapping:
                    rights = mapping.split()[1]
                    yield OpenFile(pid, os.fsdecode(path), b"w" in rights and b"s" in rights, False)
