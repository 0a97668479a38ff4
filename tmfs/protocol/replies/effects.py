"""The replies about effects outside the files."""

from typing import TypedDict


class EffectFacts(TypedDict):
    """A declared effect. Its `status` is unresolved, unknown, compensated or acknowledged."""

    id: str
    checkpoint: str
    adapter: str
    operation: str
    failureSemantics: str
    reversible: bool
    compensation: str | None
    status: str
    recordedAt: float
    compensationIdempotencyKey: str | None
    compensationAttemptedAt: float | None
    note: str | None


class SuspectedEffect(TypedDict):
    """A tool call that ran a command, such as `git push`, which usually acts outside the files."""

    command: str
    call: str
    summary: str


class EffectsLeftBehind(TypedDict):
    """The effects that a restore or a fork does not reverse."""

    effects: list[EffectFacts]
    suspectedEffects: list[SuspectedEffect]


class RecordReply(TypedDict):
    """The effect that was recorded."""

    id: str
    effect: EffectFacts


class EffectsReply(TypedDict):
    """The declared effects, oldest first."""

    effects: list[EffectFacts]
    unresolvedOnly: bool


class CompensateReply(TypedDict):
    """The effect as it stands now. With `replayed`, it had been reversed before and nothing was called."""

    effect: EffectFacts
    adapter: str
    idempotencyKey: str
    note: str | None
    adapterAvailable: bool
    dryRun: bool
    replayed: bool
