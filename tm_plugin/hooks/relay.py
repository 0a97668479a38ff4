"""Passing one event to the orchestrator of the workspace that it happened in."""

import json
import os
from typing import BinaryIO

from tm_plugin.hooks import family
from tm_plugin.hooks.payloads import Json, translate
from tm_plugin.hooks.protocols import PROTOCOLS
from tmfs import client
from tmfs.errors import TmfsError
from tmfs.state import Location, locate_awaiting_mount

LARGEST_PAYLOAD = 64 << 20


def relay(agent: str, source: BinaryIO) -> Json | None:
    """Pass on the event that `source` holds, and return what the agent should be told."""
    content = source.read(LARGEST_PAYLOAD + 1)
    while source.read(1 << 20):  # Otherwise the agent would be left writing to a closed pipe.
        pass
    if agent not in PROTOCOLS:
        raise ValueError(f"{agent!r} is not an agent that it knows. Run `tmfs hooks install` again.")
    payload = _parse(content)
    places = [os.environ.get(PROTOCOLS[agent].project_variable), (payload or {}).get("cwd") or "."]
    location = next(filter(None, map(_tracked, places)), None)
    if location is None:
        return None
    if payload is None:
        raise ValueError(f"The hook's input is not one JSON object of at most {LARGEST_PAYLOAD >> 20} MB.")
    if (event := translate(agent, payload)) is None:
        return None
    if event["kind"] == "result" and event["call"]["targets"]:
        family.wait_for_other_hooks(event["pid"])
    notes: list[str] = []
    try:
        notices = _send(location, event, notes)
    except TmfsError as error:
        if event["kind"] != "prompt":
            raise
        return {"systemMessage": f"tmfs is NOT protecting {location.root} in this turn. {error}"}
    if event["kind"] != "prompt":  # The model gets notices only with a prompt, so these are the user's.
        notes, notices = [*notes, *notices], []
    context = {"hookEventName": payload["hook_event_name"], "additionalContext": "\n\n".join(notices)}
    output: Json = {"hookSpecificOutput": context} if notices else {}
    if notes:
        output["systemMessage"] = f"tmfs: {' '.join(notes)}"
    return output or None


def _send(location: Location, event: Json, notes: list[str]) -> list[str]:
    # Unlike `locate`, this clears a dead mount, and explains one whose history is not where it should be.
    if location.mount:
        client.resolve_directory(location.root)
        location = client.find_workspace(location.root)
    with client.Connection(
        location, upgrading=client.Upgrading(notes.append, steps_aside=True)
    ) as connection:
        notices: list[str] = connection.call("hook", event=event)
    return notices


def _parse(content: bytes) -> Json | None:
    try:
        payload = json.loads(content.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return None
    return payload if isinstance(payload, dict) else None


def _tracked(directory: object) -> Location | None:
    """A workspace that the user has tracked and not turned off, even if a reboot has stopped it since."""
    if not directory or not isinstance(directory, str):
        return None
    try:
        location = locate_awaiting_mount(os.path.realpath(directory))
    except (OSError, ValueError):  # a directory that has gone, or that no directory could be called
        return None
    return location if location and (location.mount or location.state.may_be_tracked()) else None
