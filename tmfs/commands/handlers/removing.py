"""`prune` and `drop`. Both can first say what would be lost, and then be held to that."""

import json
import re
import time

from tmfs.commands.context import Context
from tmfs.commands.render.losses import offer_plan, show_fork_work, show_prune_losses
from tmfs.commands.render.text import BOLD, CYAN, DIM, Reply, Styled, plural, size
from tmfs.errors import TmfsError
from tmfs.ledger.plans import invalid
from tmfs.protocol.replies.losses import DroppedReply, DropPreview, DropReply, PruneReply
from tmfs.upkeep import losses, plans, pruning, retention
from tmfs.upkeep.plans import DropPlan, PrunePlan
from tmfs.upkeep.pruning import Survey
from tmfs.workspace import forks
from tmfs.workspace.fork import Fork

_DURATION = re.compile(r"(\d{1,15}(?:\.\d*)?|\.\d+) *(ms|s|m|h|d|w)", re.IGNORECASE)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_MOST_NAMED = 30


def prune(
    context: Context,
    keep: int = retention.KEEP,
    older_than: str | None = None,
    abandoned_branches: bool = False,
    repack_shadow: bool = False,
    dry_run: bool = False,
    plan: str | None = None,
) -> Reply[PruneReply]:
    project, workspaces = context.project, context.workspaces
    before = time.time() - (0 if older_than is None else _seconds(older_than))
    with project.exclusive():
        survey = Survey(project.ledger)
        if plan is None:
            chosen = PrunePlan.choose(survey, keep, before, abandoned=abandoned_branches)
        else:
            chosen = plans.spend(project, plan, PrunePlan)
        removal = chosen.removal(survey)
        lost, had = losses.of_prune(project, workspaces, removal), retention.usage(project)
        id, expires = plans.issue(project, chosen) if dry_run else (None, None)
        if not dry_run:
            pruning.remove(project, workspaces, removal, repack=repack_shadow)
        has = had if dry_run else retention.usage(project)
    freed = {part: max(0, had[part][0] - has[part][0]) for part in had}
    names = [checkpoint.name for checkpoint in removal.checkpoints]
    reply = Reply(
        PruneReply(
            dryRun=dry_run,
            plan=id,
            expires=expires,
            lost=lost,
            wouldRemoveCheckpointIds=names if dry_run else [],
            removedCheckpointIds=[] if dry_run else names,
            reclaimedBytes=sum(freed.values()),
            quarantineReclaimedBytes=freed["quarantine"],
            shadowObjectsReclaimedBytes=freed["checkpoints"],
        )
    )
    count = plural(len(names), "checkpoint")
    reply.line(
        f"Would remove {count}." if dry_run else f"Removed {count}, and freed {size(sum(freed.values()))}."
    )
    if names:
        reply.line(Styled(DIM, " ".join(names[:_MOST_NAMED]) + " …" * (len(names) > _MOST_NAMED)))
    show_prune_losses(reply, lost)
    if id and names:
        offer_plan(reply, context.spell(f"prune --plan {id}"), expires)
    return reply


def _seconds(duration: str) -> float:
    if not (match := _DURATION.fullmatch(duration.strip())):
        cause = f"{duration[:50]!r} is not a duration."
        raise TmfsError("BAD_REQUEST", cause, "Give a number and one of ms, s, m, h, d and w, such as 1.5d.")
    return float(match[1]) * _SECONDS[match[2].lower()]


def drop(context: Context, branch: str, preview: bool = False, plan: str | None = None) -> Reply[DropReply]:
    project, workspaces, name = context.project, context.workspaces, branch.strip()
    with project.exclusive():
        promised = None if plan is None else plans.spend(project, plan, DropPlan)
        fork = workspaces.find(name)
        if not isinstance(fork, Fork):
            raise TmfsError(
                "BAD_REQUEST", f"{name} is the project itself.", "`tmfs unmount` stops tracking it."
            )
        forks.prepare_drop(workspaces, fork, context.pid)
        tree = fork.capture().tree
        work = losses.of_fork(project, workspaces, fork.ledger.record.read(), tree)
        present = DropPlan(name, tree, json.dumps(work))
        if promised not in (None, present):
            raise invalid("The fork is not as it was at the preview.")
        if preview:
            id, expires = plans.issue(project, present)
            return _previewed(context, DropPreview(branch=name, work=work, plan=id, expires=expires))
        last = forks.drop(project, workspaces, fork)
    reply = Reply(DroppedReply(branch=name, work=work, id=last.name, kept=fork.upper))
    reply.line(f"Dropped {name}. Its files are checkpoint ", Styled(CYAN, last.name), ".")
    show_fork_work(reply, work)
    reply.line(Styled(DIM, f"Its repository and the ignored files that it wrote stay in {fork.upper}"))
    return reply.line(Styled(DIM, _how_long(context))) if losses.holds_any(work) else reply


def _previewed(context: Context, preview: DropPreview) -> Reply[DropPreview]:
    name, work = preview["branch"], preview["work"]
    reply = Reply(preview).line(
        Styled(BOLD, f"Preview of drop {name}:"), " its directory goes, and its checkpoints stay."
    )
    show_fork_work(reply, work)
    reply.line(
        _how_long(context) if losses.holds_any(work) else "It holds no work that has not been adopted."
    )
    offer_plan(reply, context.spell(f"drop {name} --plan {preview['plan']}"), preview["expires"])
    return reply


def _how_long(context: Context) -> str:
    return f"That work is kept until `{context.spell('prune --abandoned-branches')}` removes it for good."
