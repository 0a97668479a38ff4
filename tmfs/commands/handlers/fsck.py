"""`fsck`."""

from tmfs.commands.context import Context
from tmfs.commands.render.text import Reply, plural
from tmfs.errors import TmfsError
from tmfs.protocol.replies.upkeep import FsckReply, LedgerSetAside, StoreChecked
from tmfs.state import State
from tmfs.upkeep import integrity, salvage
from tmfs.upkeep.integrity import Inspection

_MOST_NAMED = 20


def fsck(context: Context, repair: bool = False) -> Reply[FsckReply]:
    project = context.project
    if problem := integrity.ledger_problem(project):
        if not repair:
            raise salvage.damaged(problem)
        with project.lock:
            context.orchestrator.stop_when_answered()
            return start_new_ledger(project.state)
    inspection = Inspection(project)
    found = len(inspection.problems)
    if found:
        with project.lock:  # a prune that ran beside it would look like damage
            if repair:
                integrity.repair(project, context.workspaces, inspection)
            inspection = Inspection(project)
    repaired = (found - len(inspection.problems)) * repair
    if inspection.problems:
        lines = [f"  {problem}" for problem in inspection.problems[:_MOST_NAMED]]
        affected = ", ".join(inspection.damaged_checkpoints) or "none"
        error = TmfsError(
            "STORE_DAMAGED",
            "\n".join([f"Found {plural(len(inspection.problems), 'problem')}:", *lines]),
            f"Damaged checkpoints: {affected}. The others, and your live files, are not affected. "
            + (
                f"Repaired: {repaired}."
                if repair
                else "`tmfs fsck --repair` mends what the live files can supply."
            ),
            sorted(inspection.damaged_paths),
        )
        error.details["checkpoints"] = inspection.damaged_checkpoints
        raise error
    reply = Reply(
        StoreChecked(
            ok=True, checkpoints=inspection.checkpoints, objects=inspection.objects, repaired=repaired
        )
    )
    if repaired:
        reply.line(f"Repaired {plural(repaired, 'problem')}.")
    return reply.line(
        f"No damage in {plural(inspection.checkpoints, 'checkpoint')} and {plural(inspection.objects, 'object')}."
    )


def start_new_ledger(state: State) -> Reply[LedgerSetAside]:
    aside = salvage.set_aside(state)
    reply = Reply(LedgerSetAside(ok=True, setAside=aside)).line(
        f"Moved the damaged ledger and the quarantine to {aside}."
    )
    return reply.line(
        "Run `tmfs mount`. The checkpoints come back without their authors, and forks as branches."
    )
