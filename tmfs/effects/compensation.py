"""Settling a declared effect: having its adapter reverse it, or accepting that it stays."""

import enum
import os
import threading
import time
from typing import NamedTuple

from tmfs.effects import adapters
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import name_of
from tmfs.ledger.effects import Effect, EffectStatus
from tmfs.ledger.text import redacted
from tmfs.workspace.project import Project

# Held throughout, so that no adapter is called twice at once for one effect.
_settling = threading.Lock()


class Action(enum.StrEnum):
    """What to do about an effect."""

    EXECUTE = "execute"
    ACKNOWLEDGE = "acknowledge"


class Settlement(NamedTuple):
    """An effect as it stands after `settle`."""

    effect: Effect
    # The idempotency key that its adapter got, or would get.
    key: str
    has_adapter: bool
    # Whether it had been compensated already, so that nothing was done.
    replayed: bool


def settle(
    project: Project, workspace_path: str, checkpoint: int, id: str, action: Action | None, key: str | None
) -> Settlement | None:
    """Act on an effect, or with no action only look at it. Returns None if there is no such effect."""
    effects = project.ledger.effects
    with _settling:
        if (effect := effects.find(checkpoint, id)) is None:
            return None
        key = key or effect.key or f"dsh-tm:{project.state.project}:{name_of(checkpoint)}:{id}"
        command = adapters.adapters(project.settings).get(effect.adapter)
        replayed = action is not None and effect.status is EffectStatus.COMPENSATED
        if action is Action.EXECUTE:
            _check_executable(effect, key, command)
            if command and not replayed:
                effect = _execute(project, workspace_path, effect, key, command)
        elif action is Action.ACKNOWLEDGE and not replayed:
            with project.exclusive():
                effect = effects.save(effect._replace(status=EffectStatus.ACKNOWLEDGED))
    return Settlement(effect, key, command is not None, replayed)


def _check_executable(effect: Effect, key: str, command: tuple[str, ...] | None) -> None:
    if not effect.reversible:
        cause = f"{effect.id} was recorded as irreversible."
        raise TmfsError("EXTERNAL_EFFECT_IRREVERSIBLE", cause, "Use --acknowledge to accept that it stays.")
    if effect.key not in (None, key):
        cause = f"{effect.id} was tried under another key, and a new one could reverse it twice."
        raise TmfsError("EXTERNAL_KEY_MISMATCH", cause, "Leave --key out.")
    if command is None and effect.status is not EffectStatus.COMPENSATED:
        cause = f"There is no adapter named {effect.adapter}."
        raise TmfsError(
            "EXTERNAL_ADAPTER_UNAVAILABLE", cause, "Add it to the setting effectAdapters, or install it."
        )


def _execute(
    project: Project, workspace_path: str, effect: Effect, key: str, command: tuple[str, ...]
) -> Effect:
    ledger = project.ledger
    with project.exclusive():  # saved before the call, so that a crash leaves the doubt on record
        effect = ledger.effects.save(
            effect._replace(status=EffectStatus.UNKNOWN, key=key, attempted=time.time())
        )
    turn = ledger.turns.turn(ledger.checkpoints.get(effect.checkpoint).turn)
    request = {
        "sessionId": turn and turn.session,
        "checkpointId": name_of(effect.checkpoint),
        "workspace": workspace_path,
        "effect": effect.to_json(),
        "idempotencyKey": key,
    }
    try:
        # It does not run in the workspace, where a relative name would run a file that the agent can write.
        answer = adapters.ask(project.settings, command, request, os.path.expanduser("~"))
    except adapters.AdapterFailed as failure:
        raise TmfsError(
            "EXTERNAL_COMPENSATION_UNKNOWN",
            f"The adapter {effect.adapter} {redacted(str(failure))}. Whether {effect.id} was reversed is unknown.",
            "Run the same command again: the adapter gets the same key.",
        ) from None
    with project.lock:
        note = answer.note and redacted(answer.note)
        return ledger.effects.save(effect._replace(status=EffectStatus(answer.status), note=note))
