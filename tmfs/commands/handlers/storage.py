"""`storage`."""

from tmfs.commands.context import Context
from tmfs.commands.render.text import BOLD, DIM, Reply, Styled, plural, size
from tmfs.protocol.replies.upkeep import StorageReply
from tmfs.system import files
from tmfs.upkeep import retention
from tmfs.upkeep.pruning import Survey


def storage(context: Context) -> Reply[StorageReply]:
    project = context.project
    parts, survey = retention.usage(project), Survey(project.ledger)
    total, candidates = sum(used for used, _ in parts.values()), len(survey.removable(retention.KEEP))
    reply = Reply(
        StorageReply(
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
