"""Trying things for `doctor`. Each trial returns why it failed, or None if it worked."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence

from tmfs.workspace import signs
from tmfs.workspace.workspace import Workspace

_LONGEST_SECONDS = 30
_TMFS = (sys.executable, "-P", "-m", "tmfs")


def failure_of(words: Sequence[str], variables: Mapping[str, str] = {}) -> str | None:
    """Run a program. What it said, if it failed."""
    try:
        done = _run(words, variables)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    said = " ".join((done.stderr or done.stdout).split())
    return (said or f"exit status {done.returncode}") if done.returncode else None


def _run(words: Sequence[str], variables: Mapping[str, str]) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        words,
        cwd="/",
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_LONGEST_SECONDS,
    )


def mount_in(directory: str) -> str | None:
    """Mount a scratch project there, with a scratch state. `fusermount3` refuses some places and not others."""
    with (
        tempfile.TemporaryDirectory(prefix="tmfs-doctor-") as state,
        tempfile.TemporaryDirectory(prefix=".tmfs-doctor-", dir=directory) as project,
    ):
        tmfs = [*_TMFS, "-C", project]
        variables = {"TMFS_STATE_DIR": state, "XDG_CONFIG_HOME": state}
        try:
            failure = failure_of([*tmfs, "mount", "--here"], variables)
            return failure or (None if os.path.isdir(f"{project}/.tm/latest") else "the mount shows nothing")
        finally:
            failure_of([*tmfs, "unmount"], variables)


def sandbox() -> str | None:
    """Agents' sandboxes need a user namespace, which some systems refuse although `bwrap` is installed."""
    return failure_of(["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-pid", "true"])


def git_in(workspace: Workspace) -> str | None:
    return failure_of(["git", "-C", workspace.path, "rev-parse", "--git-dir"], signs.variables(workspace))


def hooks(agent: str) -> tuple[bool, str | None]:
    """Whether the agent has the hooks, and why they do not run."""
    try:
        reply = json.loads(_run([*_TMFS, "--json", "hooks", "check", agent], {}).stdout)
    except (ValueError, subprocess.TimeoutExpired) as error:
        return True, f"they could not be checked ({error})"
    return (True, reply["error"]["cause"]) if "error" in reply else (reply["installed"], None)
