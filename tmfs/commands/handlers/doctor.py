"""`doctor`: what stands between this machine and a good mount, and the command that mends each thing."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from tmfs import configuration
from tmfs.capture.trackers import MountTracker
from tmfs.commands import probes
from tmfs.commands.context import Context
from tmfs.commands.render.text import DIM, GREEN, RED, YELLOW, Reply, Styled, size
from tmfs.errors import TmfsError
from tmfs.ledger.workspaces import TrackingMode
from tmfs.paths import in_git_directory
from tmfs.protocol.replies.upkeep import CheckFacts, DoctorReply
from tmfs.settings import Settings
from tmfs.state import State, state_home
from tmfs.store import keyring, trees
from tmfs.store.entry import Kind
from tmfs.system import files, mounts, processes, programs
from tmfs.workspace import mounting
from tmfs.workspace.workspace import Workspace


class Verdict(StrEnum):
    """How much a finding matters. Only a problem makes `doctor` fail."""

    OK = "ok"
    NOTE = "note"
    WARNING = "warning"
    PROBLEM = "problem"


_STYLES = {Verdict.OK: GREEN, Verdict.NOTE: DIM, Verdict.WARNING: YELLOW, Verdict.PROBLEM: RED}
_OLDEST_DSH = (0, 1, 5)
_TESTED_DSH = ("0.1.5", "0.2.1")
_RECENT_WRITES = 200_000
_BUSY_WRITES = 10_000


class Finding(NamedTuple):
    """The result of one check, with the command or advice that mends it."""

    name: str
    status: Verdict
    detail: str
    fix: str | None = None


def doctor(context: Context) -> Reply[DoctorReply]:
    workspace, project = context.workspace, context.project
    found = [
        *_machine(project.state, workspace),
        *_tried(workspace.path, workspace),
        _plugin(context),
        *_busy_directories(workspace),
    ]
    try:
        project.check_settings()
    except TmfsError as error:
        found.append(_failed("settings", error))
    else:
        sealed = [keyring.ROLES[role].setting for role, key in project.keys._asdict().items() if key]
        found += [Finding("settings", Verdict.OK, configuration.user_file()), _keys(project.settings, sealed)]
    if not mounting.is_on(workspace):
        was_asked_for = workspace.ledger.record.read().mode is TrackingMode.OFF
        verdict = Verdict.WARNING if was_asked_for else Verdict.PROBLEM
        found.append(Finding("tracking", verdict, f"{workspace.path} is not tracked now", "tmfs mount"))
    return _reply(found)


def without_orchestrator(state: State | None, directory: str, error: TmfsError) -> Reply[DoctorReply]:
    found = [*_machine(state, None), *_tried(directory, None)]
    if error.code == "NOT_A_WORKSPACE":
        found.append(Finding("tracking", Verdict.NOTE, "this directory is not tracked", "tmfs mount"))
        try:
            keyring.unlock(f"{state_home()}/none", configuration.load(None), write=False)
        except TmfsError as bad:
            found.append(_failed("settings", bad))
    else:
        found.append(_failed("keys" if "KEY" in error.code else "orchestrator", error))
    return _reply(found)


def _failed(name: str, error: TmfsError) -> Finding:
    return Finding(name, Verdict.PROBLEM, error.cause, error.hint)


def _reply(found: list[Finding]) -> Reply[DoctorReply]:
    problems = sum(finding.status is Verdict.PROBLEM for finding in found)
    reply = Reply(
        DoctorReply(
            ok=not problems,
            checks=[CheckFacts(name=f.name, status=f.status, detail=f.detail, fix=f.fix) for f in found],
        )
    )
    reply.line(f"Problems found: {problems}." if problems else "No problems found.")
    for name, status, detail, fix in found:
        reply.line(Styled(_STYLES[status], f"{status:8}"), f"{name:13}{detail}")
        if fix:
            reply.line(" " * 21, Styled(DIM, fix))
    return reply


def _machine(state: State | None, workspace: Workspace | None) -> Iterator[Finding]:
    try:
        mounting.check_fuse()
        yield Finding("FUSE", Verdict.OK, "/dev/fuse and fusermount3 are usable")
        if not mounts.others_may_enter():
            fix = f"echo user_allow_other | sudo tee -a {mounts.FUSE_SETTINGS}; then unmount and mount again"
            yield Finding("other users", Verdict.NOTE, "Docker and other users cannot enter the mount", fix)
    except TmfsError as error:
        needed = workspace is None or workspace.ledger.record.read().mode is not TrackingMode.NO_MOUNT
        yield _failed("FUSE", error)._replace(status=Verdict.PROBLEM if needed else Verdict.NOTE)
    yield _inotify(workspace)
    home = next(path for path in (state_home(), os.path.expanduser("~"), "/") if os.path.isdir(path))
    floor = (workspace.settings if workspace else Settings()).min_free_bytes
    for name, path in {"state disk": home, **({"work disk": workspace.path} if workspace else {})}.items():
        free = files.free_space(path)
        yield Finding(
            name,
            Verdict.PROBLEM if free < floor else Verdict.OK,
            f"{size(free)} free in {path}",
            "tmfs prune" if free < floor else None,
        )
    if state and state.exists():
        status = os.stat(state.directory)
        if status.st_mode & 0o077 or status.st_uid != os.getuid():
            yield Finding(
                "permissions",
                Verdict.PROBLEM,
                "other users can reach the history",
                f"chmod 700 {shlex.quote(state.directory)}",
            )
        else:
            yield Finding("permissions", Verdict.OK, "the history is private")
    yield from _dsh()


def _tried(directory: str, workspace: Workspace | None) -> Iterator[Finding]:
    yield _mount(directory, workspace)
    if shutil.which("bwrap"):
        failure, fix = (
            probes.sandbox(),
            "Let bwrap make user namespaces: on Ubuntu, with an AppArmor profile.",
        )
        yield _outcome("sandbox", failure, "bwrap runs a command", "agents' shell commands will fail", fix)
    if workspace and workspace.find_repository():
        failure, fix = probes.git_in(workspace), "git status"
        yield _outcome("Git", failure, "it finds the repository", "it does not work here", fix)
    for agent in ("claude", "codex", "gemini"):
        installed, failure = probes.hooks(agent)
        if installed:
            fix = f"tmfs hooks install {agent}"
            yield _outcome("hooks", failure, f"{agent}'s run", agent, fix)
        elif shutil.which(agent):
            detail = f"{agent} is installed, and its user settings lack them"
            yield Finding("hooks", Verdict.NOTE, detail, f"tmfs hooks install {agent}")


def _outcome(name: str, failure: str | None, good: str, bad: str, fix: str) -> Finding:
    return (
        Finding(name, Verdict.PROBLEM, f"{bad}: {failure}", fix)
        if failure
        else Finding(name, Verdict.OK, good)
    )


def _mount(directory: str, workspace: Workspace | None) -> Finding:
    if workspace and workspace.tracker.mount:
        return Finding("mount", Verdict.OK, f"{directory} is mounted")
    if workspace and workspace.ledger.record.read().mode is TrackingMode.NO_MOUNT:
        return Finding("mount", Verdict.NOTE, "not tried, since this project is tracked without one")
    try:
        failure = probes.mount_in(directory)
    except OSError as error:
        return Finding("mount", Verdict.NOTE, f"not tried in {directory}: {error.strerror}")
    fix = "tmfs mount --at ~/views/NAME   (or: tmfs mount --no-mount)"
    return _outcome("mount", failure, f"a trial in {directory} worked", f"a trial in {directory} failed", fix)


def _inotify(workspace: Workspace | None) -> Finding:
    try:
        with open("/proc/sys/fs/inotify/max_user_watches") as file:
            limit = int(file.read())
    except OSError:
        return Finding(
            "inotify", Verdict.NOTE, "there is none, so each checkpoint compares every file's stat data"
        )
    tracker, used = workspace and workspace.tracker, 0
    pid = tracker.pid if isinstance(tracker, MountTracker) else os.getpid()
    with suppress(OSError):
        used = sum(
            processes.read(pid, f"fdinfo/{n}").count(b"inotify wd") for n in os.listdir(f"/proc/{pid}/fd")
        )
    blind = workspace is not None and mounting.is_on(workspace) and workspace.last_barrier.scan
    if blind or used > 0.8 * limit:
        fix = f"sudo sysctl fs.inotify.max_user_watches={max(2 * limit, 1 << 19)} fs.inotify.max_user_instances=1024"
        return Finding(
            "inotify", Verdict.WARNING, f"{used:,} of {limit:,} watches; without more, tmfs has to scan", fix
        )
    return Finding("inotify", Verdict.OK, f"{used:,} of {limit:,} watches")


def _dsh() -> Iterator[Finding]:
    install = f"{sys.executable} -m pip install {programs.DSH_REQUIREMENT}"
    if (dsh := programs.find("dsh")) is None:
        yield Finding("DSH", Verdict.NOTE, "not installed; `tmfs run` and the hooks do not need it", install)
        return
    try:
        said = subprocess.run(
            [dsh, "--version"],
            env=os.environ | {"DSH_HOME": programs.dsh_home()},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=20,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        said = ""
    version = next(iter(re.findall(r"\d+\.\d+\.\d+\S*", said)), "of an unknown version")
    numbers = tuple(map(int, re.findall(r"\d+", version)[:3]))
    if numbers and numbers < _OLDEST_DSH:
        oldest = ".".join(map(str, _OLDEST_DSH))
        yield Finding("DSH", Verdict.PROBLEM, f"{version}, and the plugin needs {oldest} or later", install)
    elif version.startswith(_TESTED_DSH):
        yield Finding(
            "DSH",
            Verdict.OK,
            f"{version}; its web profile has /tm-* and moves conversations, the others record only",
        )
    else:
        yield Finding("DSH", Verdict.WARNING, f"{version}, which tmfs was not tested with", install)
    if shutil.which("bwrap") is None:
        yield Finding(
            "sandbox",
            Verdict.WARNING,
            "without bwrap, DSH refuses shell commands",
            "sudo apt-get install bubblewrap",
        )


def _plugin(context: Context) -> Finding:
    sessions = context.ledger.turns.sessions()
    if host := next(
        filter(None, (context.orchestrator.host_of(session.timeline) for session in sessions)), None
    ):
        return Finding(
            "plugin",
            Verdict.OK,
            "loaded; DSH " + ("can" if host.can_fork else "cannot") + " move conversations",
        )
    return Finding(
        "plugin",
        Verdict.NOTE,
        "no running DSH has reported a session here",
        "tmfs dsh   (or, for good: tmfs plugin install)",
    )


def _keys(settings: Settings, sealed: list[str]) -> Finding:
    if old := [
        variable for role in keyring.ROLES if (variable := keyring.variable_of(settings, role, previous=True))
    ]:
        return Finding(
            "keys",
            Verdict.NOTE,
            f"{old[0]} is not needed once tmfs has started with both keys",
            "tmfs config …PreviousKeyEnv --unset",
        )
    if plain := [role.setting for role in keyring.ROLES.values() if sealed and role.setting not in sealed]:
        return Finding(
            "keys",
            Verdict.WARNING,
            "only part of the history is encrypted",
            f"tmfs config {plain[0]}KeyEnv VARIABLE",
        )
    return Finding(
        "keys",
        Verdict.OK if sealed else Verdict.NOTE,
        "the history is " + ("encrypted" if sealed else "not encrypted"),
    )


def _busy_directories(workspace: Workspace) -> Iterator[Finding]:
    """Ignored directories that take most of the mount's writes."""
    tree, native = workspace.ledger.record.read().tree, workspace.settings.native_paths
    paths = workspace.ledger.writes.paths_since(workspace.ledger.writes.position() - _RECENT_WRITES)
    for top, count in Counter(path.partition(b"/")[0] for path in paths if b"/" in path).most_common(3):
        entry, name = tree and trees.lookup(workspace.engine, tree, top), os.fsdecode(top)
        if (
            count >= _BUSY_WRITES
            and entry
            and entry.kind is Kind.IGNORED
            and not in_git_directory(top)
            and name not in native
        ):
            fix = f"tmfs config nativePaths {shlex.quote(','.join([*native, name]))}"
            yield Finding(
                "speed",
                Verdict.NOTE,
                f"{name}/ is ignored, and took {count:,} of the last {len(paths):,} writes",
                fix,
            )
