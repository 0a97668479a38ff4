"""Trying things for `doctor`. Each trial returns why it failed, or None if it worked."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence

from tmfs.system import agent_settings
from tmfs.workspace import signs
from tmfs.workspace.workspace import Workspace

_LONGEST_SECONDS = 30


def failure_of(words: Sequence[str], variables: Mapping[str, str] = {}, given: str = "") -> str | None:
    """Run a program. What it said, if it failed."""
    try:
        done = _run(words, variables, given)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    said = " ".join((done.stderr or done.stdout).split())
    return (said or f"exit status {done.returncode}") if done.returncode else None


def _run(
    words: Sequence[str], variables: Mapping[str, str], given: str = ""
) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(
        words,
        cwd="/",
        env={**os.environ, **variables},
        input=given,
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
        tmfs = [sys.executable, "-P", "-m", "tmfs", "-C", project]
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


def hook(line: str) -> str | None:
    """Run a hook's shell line as its agent would. Given an agent that it does not know, a live hook objects."""
    try:
        done = _run(["sh", "-c", f"{line} doctor"], {}, "{}")
    except subprocess.TimeoutExpired as error:
        return str(error)
    try:
        return None if "systemMessage" in json.loads(done.stdout) else "it gave a strange answer"
    except ValueError:
        return " ".join(done.stderr.split()) or "the Python that it names is gone"


def hook_lines() -> dict[str, str | None]:
    """tmfs's hook in each agent's user settings, if it is there."""
    return {agent: _hook_line(agent_settings.hooks_file(agent)) for agent in agent_settings.AGENTS}


def _hook_line(path: str) -> str | None:
    """The file may have comments, so it is searched and not parsed."""
    if not os.path.isfile(path):
        return None
    with open(path, errors="replace") as file:
        strings = re.findall(r'"command"\s*:\s*("(?:[^"\\]|\\.)*")', file.read())
    ours = (text for text in strings if f" -m {agent_settings.HOOK_MODULE} " in text)
    return next((json.loads(text) for text in ours), None)
