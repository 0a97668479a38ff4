"""`attempts`, `drop-attempts`, and the orchestrator's side of `try`."""

import os

import msgspec

from tmfs.agents import lifecycle
from tmfs.commands.context import Context
from tmfs.commands.render import attempts as rendering
from tmfs.commands.render.text import Reply
from tmfs.errors import TmfsError
from tmfs.protocol.replies.attempts import (
    AttemptPlace,
    AttemptsDroppedReply,
    AttemptsReply,
    RecordedReply,
    Stage,
    TryBegunReply,
)
from tmfs.review import attempts
from tmfs.review.attempts import Attempt
from tmfs.workspace import forks

# Each has a file server of its own.
_MOST_ATTEMPTS = 32


def begin(context: Context, count: int) -> Reply[TryBegunReply]:
    if count > _MOST_ATTEMPTS:
        raise TmfsError(
            "BAD_REQUEST", f"A try has at most {_MOST_ATTEMPTS} attempts.", "Give -n a smaller number."
        )
    project, workspace, inside = context.project, context.workspace, os.fsdecode(context.path("."))
    with project.exclusive():
        made, notes = attempts.create(project, context.workspaces, workspace, count, context.pid)
    places = [
        AttemptPlace(
            branch=fork.name, path=fork.path, cwd=os.path.join(fork.path, inside).rstrip("/"), log=each.log
        )
        for each in made
        for fork in [each.fork]
    ]
    return Reply(
        TryBegunReply(
            name=made[0].try_name,
            places=places,
            knownAs=sorted({workspace.path, workspace.real_path}),
            keyVariables=project.settings.key_variables(),
            notes=notes,
        )
    )


def record(context: Context, branch: str, stage: str, **figures: int) -> Reply[RecordedReply]:
    attempt = attempts.of_fork(context.workspaces.find(branch))
    if attempt is None or stage not in tuple(Stage):
        raise TmfsError("BAD_REQUEST", "That is no stage of an attempt.", "Use `tmfs try`.")
    attempt._replace(progress=msgspec.structs.replace(attempt.progress, stage=Stage(stage), **figures)).save()
    return Reply(RecordedReply(branch=branch))


def listed(context: Context, name: str | None = None) -> Reply[AttemptsReply]:
    with context.project.exclusive():
        tries = attempts.by_try(context.workspaces)
        return rendering.compare(context, _chosen(tries, name), list(tries))


def drop(context: Context, name: str | None = None, keep: str | None = None) -> Reply[AttemptsDroppedReply]:
    with context.project.exclusive():
        dropped = _drop(context, _chosen(attempts.by_try(context.workspaces), name, keep), keep)
    reply = Reply(AttemptsDroppedReply(dropped=dropped))
    if not dropped:
        return reply.line("There is no attempt to drop.")
    again = context.spell(f"fork {dropped[0]} NEW-NAME")
    return reply.line(f"Dropped {', '.join(dropped)}. Their checkpoints stay: `{again}` opens one again.")


def _chosen(tries: dict[str, list[Attempt]], name: str | None, member: str | None = None) -> list[Attempt]:
    """The try with that name, or else the one that has the fork `member`, or else the newest."""
    if name is None:
        holding = (each for each in tries.values() if any(attempt.fork.name == member for attempt in each))
        return next(holding, None) or next(iter(tries.values()), [])
    if name.strip() not in tries:
        hint = f"Those with forks left are: {', '.join(tries) or 'none'}."
        raise TmfsError("BRANCH_NOT_FOUND", f"There is no try named {name!r}.", hint)
    return tries[name.strip()]


def _drop(context: Context, all_of_try: list[Attempt], keep: str | None) -> list[str]:
    """Drop them all, or none if any is in use."""
    going = [attempt for attempt in all_of_try if attempt.fork.name != keep]
    if keep is not None and len(going) == len(all_of_try):
        hint = f"`{context.spell('attempts')}` lists them. Nothing was dropped."
        raise TmfsError("BRANCH_NOT_FOUND", f"{keep!r} is not an attempt of that try.", hint)
    for attempt in going:
        if attempt.is_under_way:
            cause = f"The attempt {attempt.fork.name} is still {attempt.stage}."
            raise TmfsError("FORK_IN_USE", cause, "Wait for `tmfs try` to end, or stop it.")
        lifecycle.close_abandoned(attempt.fork)
        forks.prepare_drop(context.workspaces, attempt.fork, context.pid)
    for attempt in going:
        forks.drop(context.project, context.workspaces, attempt.fork)
    return [attempt.fork.name for attempt in going]
