"""`fsck`."""

from tmfs.commands.context import Context
from tmfs.commands.text import Reply, plural
from tmfs.errors import TmfsError
from tmfs.timeline.integrity import Inspection

_MOST_NAMED = 20


def fsck(context: Context) -> Reply:
    inspection = Inspection(context.workspace.project)
    if inspection.problems:
        lines = [f"  {problem}" for problem in inspection.problems[:_MOST_NAMED]]
        affected = ", ".join(inspection.damaged_checkpoints) or "none"
        raise TmfsError(
            "STORE_DAMAGED",
            "\n".join([f"Found {plural(len(inspection.problems), 'problem')}:", *lines]),
            f"Damaged checkpoints: {affected}. The others, and your live files, are not affected.",
            sorted(inspection.damaged_paths),
        )
    reply = Reply(ok=True, checkpoints=inspection.checkpoints, objects=inspection.objects)
    return reply.line(
        f"No damage in {plural(inspection.checkpoints, 'checkpoint')} and {plural(inspection.objects, 'object')}."
    )
