"""`storage`, `prune`, and the two commands that report on encryption."""

import re
import time

from tmfs.commands.context import Context
from tmfs.commands.render.text import BOLD, DIM, Reply, Styled, plural, size
from tmfs.errors import TmfsError
from tmfs.store import keyring
from tmfs.system import files
from tmfs.upkeep import pruning, retention
from tmfs.upkeep.pruning import Removal, Survey

_DURATION = re.compile(r"(\d{1,15}(?:\.\d*)?|\.\d+) *(ms|s|m|h|d|w)", re.IGNORECASE)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_MOST_NAMED = 30


def storage(context: Context) -> Reply:
    project = context.project
    parts, survey = retention.usage(project), Survey(project.ledger)
    total, candidates = sum(used for used, _ in parts.values()), len(survey.removable(retention.KEEP))
    reply = Reply(
        storageDir=project.state.directory,
        bytes=total,
        files=sum(count for _, count in parts.values()),
        parts={name: used for name, (used, _) in parts.items()},
        free=files.free_space(project.state.directory),
        sessions=project.ledger.turns.count_conversations(),
        checkpoints=len(survey.checkpoints),
        writes=project.ledger.writes.count(),
        pruneCandidates=candidates,
        gitObjectsShared=not project.settings.shadow_store,
        gitObjectsEncrypted=project.keys.store is not None,
        dagStateEncrypted=project.keys.state is not None,
        quarantineEncrypted=project.keys.quarantine is not None,
    )
    reply.line(
        Styled(BOLD, size(total)), f" in {project.state.directory}, with {size(reply.data['free'])} free:"
    )
    details = {
        "checkpoints": plural(len(survey.checkpoints), "checkpoint"),
        "ledger": plural(reply.data["writes"], "write"),
        "quarantine": plural(parts["quarantine"][1], "file") + " that no checkpoint holds",
        "forks": "their own files",
    }
    reply.table(
        [(name, size(used), Styled(DIM, details.get(name, ""))) for name, (used, _) in parts.items()], "  "
    )
    return reply.line(f"`{context.spell('prune')}` would remove {plural(candidates, 'checkpoint')}.")


def prune(
    context: Context,
    keep: int = retention.KEEP,
    older_than: str | None = None,
    abandoned_branches: bool = False,
    compact_history: bool = False,
    repack_shadow: bool = False,
    dry_run: bool = False,
) -> Reply:
    project, before = (
        context.project,
        time.time() - (0 if older_than is None else _seconds(older_than)),
    )
    with project.exclusive():
        survey = Survey(project.ledger)
        going = survey.removable(keep, lambda checkpoint: checkpoint.time <= before)
        going = sorted({*going, *(survey.abandoned() if abandoned_branches else ())})
        had = retention.usage(project)
        if not dry_run:
            pruning.remove(
                project, context.workspaces, Removal(going, survey.horizons(going)), repack=repack_shadow
            )
        has = had if dry_run else retention.usage(project)
    freed, names = {part: max(0, had[part][0] - has[part][0]) for part in had}, [c.name for c in going]
    reply = Reply(
        dryRun=dry_run,
        wouldRemoveCheckpointIds=names if dry_run else [],
        removedCheckpointIds=[] if dry_run else names,
        reclaimedBytes=sum(freed.values()),
        quarantineReclaimedBytes=freed["quarantine"],
        shadowObjectsReclaimedBytes=freed["checkpoints"],
    )
    count = plural(len(going), "checkpoint")
    reply.line(
        f"Would remove {count}." if dry_run else f"Removed {count}, and freed {size(sum(freed.values()))}."
    )
    if names:
        reply.line(Styled(DIM, " ".join(names[:_MOST_NAMED]) + " …" * (len(names) > _MOST_NAMED)))
    return reply


def _seconds(duration: str) -> float:
    if not (match := _DURATION.fullmatch(duration.strip())):
        cause = f"{duration[:50]!r} is not a duration."
        raise TmfsError("BAD_REQUEST", cause, "Give a number and one of ms, s, m, h, d and w, such as 1.5d.")
    return float(match[1]) * _SECONDS[match[2].lower()]


def shadow_migrate(context: Context) -> Reply:
    return _migrated(context, "store", "checkpoints")


def quarantine_migrate(context: Context, backup: str | None = None) -> Reply:
    return _migrated(context, "quarantine", "quarantine")


def _migrated(context: Context, role: str, part: str) -> Reply:
    """The orchestrator has done the work by the time that it answers, or says why it could not."""
    project = context.project
    project.check_settings()
    if getattr(project.keys, role) is None:
        setting, _, code = keyring.ROLES[role]
        raise TmfsError(code, f"{setting}KeyEnv is not set.", f"Run `tmfs config {setting}KeyEnv VARIABLE`.")
    used, count = retention.usage(project)[part]
    return Reply(migrated=True, entries=count, bytes=used).line(
        f"Encrypted: {plural(count, 'file')}, {size(used)}."
    )
