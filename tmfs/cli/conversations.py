"""Having Claude Code or Codex fork a conversation after an undo. Each does it itself: no transcript is edited.

This runs in the terminal, whose environment says where the agent and its sessions are.
"""

import glob
import json
import os
import shlex
import subprocess
import threading
import uuid
from typing import Any, NamedTuple

from tmfs import __version__
from tmfs.protocol.replies.restoring import ForkPoint

_LONGEST_WAIT_SECONDS = 30


class NotForked(Exception):
    """The agent could not fork the conversation. The files are restored all the same."""


class Forked(NamedTuple):
    """The new session, and the shell command that resumes it."""

    session: str
    command: str


def fork(point: ForkPoint, directory: str) -> Forked:
    try:
        return _fork_claude(point, directory) if point["agent"] == "claude" else _fork_codex(point)
    except (OSError, ValueError, LookupError, subprocess.TimeoutExpired) as error:
        raise NotForked(f"{point['agent']}: {getattr(error, 'strerror', None) or error}") from None


def _fork_claude(point: ForkPoint, directory: str) -> Forked:
    """These are the flags of the Agent SDK's `resumeSessionAt`. `/rename` saves the fork, and asks no model."""
    home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
    projects = glob.escape(f"{home}/projects")
    transcripts = glob.glob(f"{projects}/*/{glob.escape(point['session'])}.jsonl")
    if not transcripts:
        raise NotForked(f"the session is not in {home}")
    (message, started_in), new = _last_message(transcripts[0], point["mark"]), str(uuid.uuid4())
    words = [
        *("claude", "--print", f"/rename Back at turn {point['turn']}", f"--resume={point['session']}"),
        *(f"--resume-session-at={message}", "--fork-session", f"--session-id={new}"),
        *("--strict-mcp-config", "--settings", '{"disableAllHooks": true}'),
    ]
    done = subprocess.run(
        words,
        cwd=started_in,
        env={name: value for name, value in os.environ.items() if name != "CLAUDECODE"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_LONGEST_WAIT_SECONDS,
    )
    if done.returncode or not glob.glob(f"{projects}/*/{new}.jsonl"):
        raise NotForked((done.stderr or done.stdout).strip() or "Claude Code saved no new session")
    enter = "" if started_in == directory else f"cd {shlex.quote(started_in)} && "
    return Forked(new, f"{enter}claude --resume {new}")


def _last_message(transcript: str, prompt: str) -> tuple[str, str]:
    """The id of the model's last message in answer to a prompt, and the directory that the session began in."""
    last = directory = current = None
    with open(transcript, "rb") as file:
        for entry in (json.loads(line) for line in file if line.endswith(b"\n")):
            directory = directory or entry.get("cwd")
            if not entry.get("isSidechain"):
                current = entry.get("promptId") or current
                if current == prompt and entry.get("type") == "assistant":
                    last = entry["uuid"]
    if last is None or directory is None:
        raise NotForked("the transcript has no answer in that turn")
    return last, directory


def _fork_codex(point: ForkPoint) -> Forked:
    with subprocess.Popen(
        ["codex", "app-server"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        limit = threading.Timer(_LONGEST_WAIT_SECONDS, server.terminate)
        limit.start()
        try:
            _ask(server, "initialize", {"clientInfo": {"name": "tmfs", "version": __version__}})
            wanted = {"threadId": point["session"], "lastTurnId": point["mark"], "excludeTurns": True}
            new = _ask(server, "thread/fork", wanted)["thread"]["id"]
            server.communicate()  # It saves the thread and leaves, once its input ends.
        finally:
            limit.cancel()
            server.terminate()
    return Forked(new, f"codex resume {shlex.quote(new)}")


def _ask(server: "subprocess.Popen[bytes]", method: str, params: dict[str, Any]) -> Any:
    assert server.stdin is not None and server.stdout is not None
    server.stdin.write(json.dumps({"id": method, "method": method, "params": params}).encode() + b"\n")
    server.stdin.flush()
    for message in map(json.loads, server.stdout):
        if message.get("id") == method and "error" in message:
            raise NotForked(message["error"]["message"])
        if message.get("id") == method:
            return message["result"]
    raise NotForked("Codex's app server did not answer")
