"""`external-record`, `external-list` and `external-compensate`."""

import os
import re
import time

from tmfs.commands.context import Context
from tmfs.commands.render import effects as shown
from tmfs.commands.render.text import CYAN, Reply, Styled, plural
from tmfs.effects.compensation import Action, settle
from tmfs.errors import TmfsError
from tmfs.ledger.effects import Effect, EffectStatus
from tmfs.ledger.text import redacted
from tmfs.protocol.replies.effects import CompensateReply, EffectsReply, RecordReply

_WORD = re.compile(r"[^\s\ud800-\udfff]{1,256}")


def _word(what: str, text: str) -> str:
    if not _WORD.fullmatch(text := text.strip()):
        raise TmfsError(
            "BAD_REQUEST", f"The {what} must be 1 to 256 characters, with no spaces.", "Choose another."
        )
    return text


def record(
    context: Context,
    checkpoint: str,
    adapter: str,
    operation: str,
    failure: str = "",
    reversible: bool = False,
    compensation: str | None = None,
    id: str | None = None,
) -> Reply[RecordReply]:
    workspace, effects = context.workspace, context.ledger.effects
    if not failure.strip() or not operation.strip():
        cause = "An effect needs an operation, and --failure to say what it means if it is left as it is."
        raise TmfsError("BAD_REQUEST", cause, f"See `{context.spell('external-record --help')}`.")
    with context.project.exclusive():
        effect = Effect(
            f"e{os.urandom(4).hex()}" if id is None else _word("id", id),
            workspace.ledger.checkpoints.resolve(checkpoint).id,
            _word("adapter's name", adapter),
            redacted(operation.strip()),
            redacted(failure.strip()),
            reversible,
            compensation and redacted(compensation),
            EffectStatus.UNRESOLVED,
            time.time(),
        )
        if effects.find(effect.checkpoint, effect.id):
            cause = f"c{effect.checkpoint} already has an effect {effect.id}."
            raise TmfsError("EXTERNAL_EFFECT_DUPLICATE", cause, "Give another --id, or none.")
        effects.save(effect)
    reply = Reply(RecordReply(id=effect.id, effect=effect.to_json()))
    return reply.line("Recorded the effect ", Styled(CYAN, effect.id), f" on c{effect.checkpoint}.")


def list_effects(context: Context, checkpoint: str | None = None, all: bool = False) -> Reply[EffectsReply]:
    """Without a checkpoint, the list includes the effects that earlier restores left behind."""
    checkpoints, table = context.ledger.checkpoints, context.ledger.effects
    effects = table.all() if all else table.outstanding()
    if checkpoint is not None:
        lineage = {ancestor.id for ancestor in checkpoints.lineage(checkpoints.resolve(checkpoint))}
        effects = [effect for effect in effects if effect.checkpoint in lineage]
    reply = Reply(EffectsReply(effects=[effect.to_json() for effect in effects], unresolvedOnly=not all))
    reply.line(plural(len(effects), "effect" if all else "outstanding effect") + ":."[not effects])
    shown.list_effects(reply, effects)
    return reply


def compensate(
    context: Context, checkpoint: str, effect: str, action: str | None = None, key: str | None = None
) -> Reply[CompensateReply]:
    owner = context.ledger.checkpoints.resolve(checkpoint)
    settled = settle(
        context.project,
        context.workspace.path,
        owner.id,
        _word("effect's id", effect),
        None if action is None else Action(action),
        None if key is None else _word("key", key),
    )
    if settled is None:
        hint = f"`{context.spell('external-list --all')}` shows the effects with their checkpoints."
        raise TmfsError("EXTERNAL_EFFECT_NOT_FOUND", f"{owner.name} has no effect {effect!r}.", hint)
    found, key, has_adapter, replayed = settled
    reply = Reply(
        CompensateReply(
            effect=found.to_json(),
            adapter=found.adapter,
            idempotencyKey=key,
            note=found.note,
            adapterAvailable=has_adapter,
            dryRun=action is None,
            replayed=replayed,
        )
    )
    if action is not None:
        return reply.line(
            f"{found.id} {'was already' if replayed else 'is now'} {found.status}. {found.note or ''}".strip()
        )
    reply.line(f"Dry run: {found.id} ({found.operation}) is {found.status}. Nothing was called.")
    if not found.reversible:
        return reply.line("It is irreversible; --acknowledge accepts that it stays.")
    if not has_adapter:
        return reply.line(
            f"There is no adapter named {found.adapter}; add one to the setting effectAdapters."
        )
    return reply.line(f"--execute calls the adapter {found.adapter} with the key {key}.")
