"""`export` and `import`."""

import os

from tmfs.agents.authors import naming_programs_only
from tmfs.commands.context import Context
from tmfs.commands.render.checkpoints import show_incomplete
from tmfs.commands.render.text import CYAN, YELLOW, Reply, Styled, plural
from tmfs.errors import TmfsError
from tmfs.protocol.replies.forks import ExportReply, ImportReply
from tmfs.transfer import archives, bundles
from tmfs.transfer.staging import staged
from tmfs.workspace.private_files import PrivateFiles


def export(
    context: Context, checkpoint: str, destination: str, all: bool = False, with_ignored: bool = False
) -> Reply[ExportReply]:
    workspace, path = context.workspace, context.outside_path(destination)
    is_bundle = path.lower().endswith(".bundle")
    if all and not is_bundle:
        raise TmfsError(
            "BAD_REQUEST", "Only a bundle holds several checkpoints.", "End the name with .bundle."
        )
    if os.path.lexists(path) and (os.path.islink(path) or not os.path.isdir(path) or os.listdir(path)):
        raise TmfsError(
            "BAD_REQUEST", f"{path} exists, and export overwrites nothing.", "Give a new name.", [path]
        )
    chosen = context.workspaces.source(workspace, checkpoint)
    history, private = workspace.ledger.checkpoints, PrivateFiles(context.project)
    wanted = history.all() if all else list(history.lineage(chosen)) if is_bundle else [chosen]
    checkpoints = {each: frozenset() if with_ignored else private.exposed(each) for each in wanted}
    withheld = sorted(frozenset().union(*checkpoints.values()))
    reply = Reply(ExportReply(path=path, id=chosen.name, withheld=list(map(os.fsdecode, withheld))))
    with staged(context.workspaces, path, context.pid) as partial:
        if is_bundle:
            with naming_programs_only():
                bundles.write(workspace.ledger, workspace.engine, checkpoints, partial)
            reply.data["checkpoints"], what = len(checkpoints), plural(len(checkpoints), "checkpoint")
        else:
            count = archives.write(
                workspace.engine, chosen, checkpoints[chosen], partial, os.path.basename(path)
            )
            reply.data["files"], what = count, f"{chosen.name}, {plural(count, 'file')},"
    reply.line(f"Exported {what} to {path}")
    if withheld:
        reply.line(
            Styled(
                YELLOW, "Left out, since they were ignored until a turn, a restore or a rename exposed them:"
            )
        )
        reply.table([(each,) for each in withheld], "  ")
        reply.line("Add --with-ignored to export them too.")
    show_incomplete(reply, chosen)
    return reply


def import_bundle(context: Context, bundle: str, name: str = "imported") -> Reply[ImportReply]:
    workspace, path = context.workspace, context.outside_path(bundle)
    if not os.path.isfile(path):
        raise TmfsError(
            "PATH_NOT_FOUND", f"{path} is not a file.", "Give a bundle that `tmfs export` made.", [path]
        )
    with context.project.exclusive():
        added = bundles.read(workspace, path, name.strip(), context.project.scratch)
    heads = {checkpoint.branch: checkpoint.name for checkpoint in added}
    reply = Reply(ImportReply(checkpoints=len(added), branches=heads)).line(
        f"Imported {plural(len(added), 'checkpoint')}:"
    )
    reply.table([(branch, Styled(CYAN, head)) for branch, head in heads.items()], "  ")
    return reply.line(
        f"`{context.spell('fork BRANCH NAME')}` opens one, and `{context.spell('restore BRANCH')}` puts it here."
    )
