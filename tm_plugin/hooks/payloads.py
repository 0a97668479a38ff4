"""Turning an agent's payload into the event that the orchestrator takes."""

import os
import re
from typing import Any

from tm_plugin.hooks import family
from tm_plugin.hooks.protocols import PROTOCOLS
from tmfs.paths import without_surrogates

# This is twice what the ledger keeps. It masks secrets before it cuts, and half a secret may not look like one.
_LONGEST_TEXT = 4000
_MOST_TARGETS = 10_000
_PATH_ARGUMENTS = ("file_path", "notebook_path", "path")
_IN_PROCESS_TOOLS = ("EnterWorktree", "ExitWorktree")
_PATCHED_PATH = r"(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)[ \t\r]*$"
# Codex's sandbox makes and removes these around each patch, to mount over them.
_SANDBOX_PLACEHOLDERS = [".agents", ".aws", ".codex", ".git"]
# Gemini's account of a shell command ends with these lines, after the command's own output.
_GEMINI_FAILURE = (
    r"\n(Exit Code: -?[1-9]\d*|Signal: \w+)(?:\n(?:Signal|Background PIDs|Process Group PGID): .*)*"
    r"(?:\n</untrusted_context>)?\s*\Z"
)

Json = dict[str, Any]


def translate(agent: str, payload: Json) -> Json | None:
    """Return the orchestrator's `Event` for a payload, or None if it says nothing about files."""
    protocol, name = PROTOCOLS[agent], _text(payload, "hook_event_name")
    if not name:
        raise ValueError(f"{protocol.title} sent no hook_event_name.")
    kind, worker = protocol.events.get(name), _text(payload, "agent_id") or None
    if kind is None or _text(payload, "tool_name") in protocol.read_only.split():
        return None
    if not (session := _text(payload, "session_id")):
        raise ValueError(f"{protocol.title} sent {name} with no session_id.")
    if worker and kind in ("prompt", "stop"):  # A subagent's work is part of its parent's turn.
        kind = "idle"
    event: Json = {"kind": kind, "agent": agent, "session": session, "pid": family.agent(), "worker": worker}
    if protocol.interruption and not worker and (path := _text(payload, "transcript_path")):
        event["transcript"] = {"path": path, "interruption": protocol.interruption}
    if kind in ("prompt", "stop"):
        event["mark"] = _text(payload, "prompt_id") or _text(payload, "turn_id") or None
    if kind == "prompt":
        prompt = _text(payload, "prompt")
        # Claude Code submits the news that a background task has ended as if it were a prompt.
        event |= {"prompt": prompt, "joins": prompt.startswith("<task-notification>")}
    elif kind == "call":
        event |= {"call": _call(payload), "solitary_tool": protocol.solitary_tool}
        event["in_process"] = event["call"]["tool"] in _IN_PROCESS_TOOLS
    elif kind == "result":
        event |= {"call": _call(payload), **_ENDINGS[agent](payload, event["pid"])}
    elif name == "StopFailure":
        event |= {"outcome": "failed", "error": _text(payload, "error_details") or _text(payload, "error")}
    elif name == "Interrupt":
        event["outcome"] = "aborted"
    return event


def _whole_text(source: Json, key: str) -> str:
    value = source.get(key)
    return value if isinstance(value, str) else ""


def _text(source: Json, key: str) -> str:
    return without_surrogates(_whole_text(source, key)[:_LONGEST_TEXT])


def _object(source: Json, key: str) -> Json:
    value = source.get(key)
    return value if isinstance(value, dict) else {}


def _call(payload: Json) -> Json:
    tool, arguments = _text(payload, "tool_name"), _object(payload, "tool_input")
    if tool == "apply_patch":
        found = re.findall(_PATCHED_PATH, _whole_text(arguments, "command"))
        paths = [without_surrogates(path) for path in found[:_MOST_TARGETS]]
    else:
        paths = [path for key in _PATH_ARGUMENTS if (path := _text(arguments, key))][:1]
    targets = paths + _SANDBOX_PLACEHOLDERS if tool == "apply_patch" else paths
    cwd = _text(payload, "workspace_cwd") or _text(payload, "cwd")
    return {
        "name": _text(payload, "tool_use_id"),
        "tool": tool,
        "summary": " ".join(paths)[:_LONGEST_TEXT] or _text(arguments, "command"),
        "targets": [os.path.join(cwd, os.path.expanduser(path)) for path in targets if "\0" not in path],
        "parent": _text(payload, "parent_tool_use_id") or None,
    }


def _failed(error: str) -> Json:
    return {"outcome": "failed", "error": error}


def _claude_ending(payload: Json, agent: int) -> Json:
    response = _object(payload, "tool_response")
    if payload.get("is_interrupt") or response.get("interrupted"):
        return {"outcome": "aborted"}
    if payload["hook_event_name"] == "PostToolUseFailure":
        return _failed(_text(payload, "error"))
    task = _text(response, "backgroundTaskId")
    return {"job": family.child_writing_to(agent, f"/{task}.output")} if task else {}


def _codex_ending(payload: Json, agent: int) -> Json:
    response = _text(payload, "tool_response")
    # A shell command's response is its bare output, which proves nothing about its status.
    if _text(payload, "tool_name") == "apply_patch" and re.match(r"Exit code: -?[1-9]", response):
        return _failed(response)
    return _failed("The tool reported an error.") if _object(payload, "tool_response").get("isError") else {}


def _gemini_ending(payload: Json, agent: int) -> Json:
    response = _object(payload, "tool_response")
    if response.get("error"):
        return _failed(_text(_object(response, "error"), "message") or _text(response, "error"))
    if _text(payload, "tool_name") != "run_shell_command":
        return {}
    account = _whole_text(response, "llmContent").removeprefix("<untrusted_context>\n")
    if job := re.match(r"Command (?:moved to|is running in) background\W+PID: (\d{1,9})", account):
        return {"job": int(job[1])}
    if re.match(r"Command was (?:automatically )?cancelled", account):
        return {"outcome": "aborted"}
    if failure := re.search(_GEMINI_FAILURE, account[-_LONGEST_TEXT:]):
        return _failed(f"{failure[1]}\n{_text(response, 'returnDisplay')}".strip())
    return {}


_ENDINGS = {"claude": _claude_ending, "codex": _codex_ending, "gemini": _gemini_ending}
