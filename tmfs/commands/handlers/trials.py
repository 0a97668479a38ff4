"""The orchestrator's side of `exec` and `bisect`. It gets each moment ready, and never runs the command."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from tmfs.commands.context import Context
from tmfs.commands.handlers.show import show
from tmfs.commands.render import culprits
from tmfs.commands.render.text import Reply
from tmfs.errors import TmfsError
from tmfs.protocol.replies.review import ShowReply
from tmfs.protocol.replies.trials import BisectReply, Culprit, Place, TrialEndedReply, TrialReply
from tmfs.protocol.verdicts import Verdict
from tmfs.review import trials
from tmfs.review.bisection import Bisection, Step
from tmfs.review.moments import Moment, Unbuildable, Versions, present
from tmfs.review.throwaway import Throwaway
from tmfs.review.trials import Trial
from tmfs.workspace.fork import make_readable

# A longer diff is only summed up.
_MOST_DIFF_LINES = 400


def begin_exec(context: Context, checkpoint: str) -> Reply[TrialReply]:
    with context.project.exclusive():
        if owner := context.workspaces.standing_for(context.workspace, checkpoint):
            make_readable(owner)
            moment = present(owner)
        else:
            moment = Moment.of(context.ledger.checkpoints.resolve(checkpoint))
            owner = context.workspaces.get(moment.checkpoint.workspace) or context.workspace
    with _using(Trial(Throwaway(context.project, owner), context.pid)) as trial:
        return _show(context, trial, moment)


def begin_bisect(context: Context, good: str | None = None) -> Reply[TrialReply]:
    project, workspace = context.project, context.workspace
    with project.exclusive():
        make_readable(workspace)
        start = None if good is None else context.ledger.checkpoints.resolve(good)
        testing = Bisection(project, workspace, start).run()
    with _using(Trial(Throwaway(project, workspace), context.pid, testing)) as trial:
        return _advance(context, trial, None)


def next_step(context: Context, token: str, verdict: str) -> Reply[TrialReply]:
    with _using(trials.find(token)) as trial:
        if trial.testing is None or verdict not in tuple(Verdict):
            raise TmfsError("BAD_REQUEST", "That is no verdict on a step of a bisect.", "Use `tmfs bisect`.")
        trial.steps += 1
        return _advance(context, trial, Verdict(verdict))


def end(context: Context, token: str) -> Reply[TrialEndedReply]:
    if trial := trials.get(token):
        trial.end()
    return Reply(TrialEndedReply(removed=trial is not None))


@contextmanager
def _using(trial: Trial) -> Iterator[Trial]:
    """Any failure ends the trial, since the caller may not have its token yet."""
    with trial.lock:
        try:
            trial.check_open()
            yield trial
        except BaseException:
            trial.end()
            raise


def _advance(context: Context, trial: Trial, verdict: Verdict | None) -> Reply[TrialReply]:
    assert trial.testing is not None
    while True:
        try:
            moment = next(trial.testing) if verdict is None else trial.testing.send(verdict)
            return _show(context, trial, moment)
        except Unbuildable:
            verdict = Verdict.SKIP
        except StopIteration as ended:
            trial.end()
            return _conclude(context, trial, ended.value)


def _show(context: Context, trial: Trial, moment: Moment) -> Reply[TrialReply]:
    fork, checkpoint = trial.fork, moment.checkpoint
    with context.project.exclusive():
        if not moment.is_live and context.ledger.checkpoints.find(checkpoint.id) is None:
            raise TmfsError("HISTORY_PRUNED", f"{checkpoint.name} has just been pruned.", "Start again.")
        fork.show(moment)
    cwd = os.path.join(fork.path, os.fsdecode(context.path("."))).rstrip("/")
    notes, fork.notes = fork.notes, []
    place = Place(
        path=fork.path,
        cwd=cwd if os.path.isdir(cwd) else None,
        knownAs=sorted({*fork.known_as, context.workspace.path, context.workspace.real_path}),
        checkpoint=None if moment.is_live else checkpoint.name,
        moment=culprits.describe_moment(context.ledger, moment),
        notes=notes,
    )
    return _reply(context, trial, place, None)


def _conclude(context: Context, trial: Trial, steps: list[Step]) -> Reply[TrialReply]:
    with context.project.exclusive():
        versions = Versions(context.project, context.workspace)
        suspects = [culprits.facts(context, versions, step) for step in steps]
    culprit = None if suspects[1:] else suspects[0]
    result = BisectReply(ok=culprit is not None, culprit=culprit, suspects=suspects, steps=trial.steps)
    reply = _reply(context, trial, None, result)
    culprits.show(reply, result, _own_diff(context, culprit) if culprit else None)
    return reply


def _own_diff(context: Context, culprit: Culprit) -> Reply[ShowReply] | None:
    """A call is shown as `show` does it, with the ids by which its hunks can be reverted."""
    if culprit["kind"] != culprits.Origin.CALL:
        return None
    is_long = sum(change.get("diff", "").count("\n") for change in culprit["changes"]) > _MOST_DIFF_LINES
    return show(context._replace(session_name=culprit["session"]), call=culprit["call"], stat=is_long)


def _reply(
    context: Context, trial: Trial, place: Place | None, result: BisectReply | None
) -> Reply[TrialReply]:
    keys = context.project.settings.key_variables()
    return Reply(TrialReply(token=trial.token, place=place, result=result, keyVariables=keys))
