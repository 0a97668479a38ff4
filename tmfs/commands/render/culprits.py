"""What a bisect found: who made the change, its diff, and the command that takes it out."""

import enum
import os
import shlex

from tmfs.commands.context import Context
from tmfs.commands.render.changes import Sides, show_diff, text_diff
from tmfs.commands.render.text import BOLD, CYAN, DIM, STATUS_STYLES, Reply, Styled, plural
from tmfs.ledger.checkpoints import CheckpointKind
from tmfs.ledger.ledger import Ledger
from tmfs.protocol.replies.common import ChangeFacts
from tmfs.protocol.replies.trials import BisectReply, Culprit
from tmfs.restore import selection
from tmfs.restore.versions.versions import File, is_directory, same
from tmfs.review.bisection import Step
from tmfs.review.moments import Moment, Versions
from tmfs.store import trees
from tmfs.workspace.private_files import PrivateFiles

_MOST_FILES, _MOST_LINES, _LONGEST_LINE = 20, 80, 200


class Origin(enum.StrEnum):
    """What made a change."""

    CALL = "call"
    TURN = "turn"
    HAND_EDIT = "hand-edit"
    RESTORE = "restore"
    # Its writes have been pruned, or it changed only a repository.
    UNRECORDED = "unrecorded"


def describe_moment(ledger: Ledger, moment: Moment) -> str:
    if (turn := ledger.turns.turn(moment.checkpoint.turn)) is None:
        return moment.name
    edges = {CheckpointKind.TURN_START: "before", CheckpointKind.TURN_END: "after"}
    edge = edges.get(moment.checkpoint.kind, "during") if moment.is_checkpoint else "around"
    return f"{moment.name}, {edge} turn {turn.number}"


def facts(context: Context, versions: Versions, step: Step) -> Culprit:
    ledger, (before, after, writes) = context.ledger, step
    last = writes[-1] if writes else None
    if last and last.restore:
        # An adopt's write names whoever last wrote that file in the fork, who need not be at fault.
        turn, call = None, None
    elif last:
        turn, call = ledger.turns.turn(last.turn), ledger.turns.call(last.call)
    else:
        within_turn = before.checkpoint.turn == after.checkpoint.turn
        turn, call = ledger.turns.turn(after.checkpoint.turn if within_turn else None), None
    holder = after.checkpoint if after.is_checkpoint else ledger.checkpoints.first_including(after.position)
    changes = _changes(context, versions, step)
    found = Culprit(
        kind=Origin.UNRECORDED,
        checkpoint=holder.name if holder else None,
        good=before.checkpoint.name,
        session=turn.session if turn else None,
        turn=turn.number if turn else None,
        prompt=turn.prompt if turn else None,
        call=call.name if call else None,
        tool=call.tool if call else None,
        summary=call.summary if call else None,
        restore=None,
        changes=changes,
        revert=None,
    )
    words: list[str] = []
    if last and (restore := ledger.restores.find(last.restore)):
        found.update(
            {"kind": Origin.RESTORE, "restore": restore.name, "summary": selection.describe(restore)}
        )
        words = ["redo", restore.name]
    elif turn and call:
        found["kind"] = Origin.CALL
        is_ambiguous = len(ledger.turns.calls_named(call.name)) > 1
        words = [*(["--session", turn.session] if is_ambiguous else []), "revert", "--call", call.name]
    elif turn:
        found["kind"] = Origin.TURN
        words = ["--session", turn.session, "revert", "--turn", str(turn.number)] if last else []
    elif last:
        found.update({"kind": Origin.HAND_EDIT, "summary": ledger.writes.process(last.writer)[1]})
        words = _putting_back(context, versions, step, [os.fsencode(change["path"]) for change in changes])
    found["revert"] = shlex.join(["tmfs", *words]) if words else None
    return found


def _putting_back(context: Context, versions: Versions, step: Step, paths: list[bytes]) -> list[str]:
    """A hand edit goes only with whole files, so this is offered only if those hold no other work."""
    good = Moment.of(step.before.checkpoint)
    others = [
        *versions.work(good.position, step.before.position),
        *versions.work(step.after.position, versions.position),
    ]
    if not 0 < len(paths) <= _MOST_FILES or not {row.path for row in others}.isdisjoint(paths):
        return []
    if not any(versions.is_left_out(moment, path) for moment in step[:2] for path in paths):
        return ["restore-files", good.name, *map(context.typed_path, paths), "--force"]
    return [] if paths[1:] else ["recover", context.typed_path(paths[0]), "--at", good.name]


def _changes(context: Context, versions: Versions, step: Step) -> list[ChangeFacts]:
    before, after, writes = step
    differing = trees.diff(context.project.engine, before.checkpoint.tree, after.checkpoint.tree)
    paths = {row.path for row in writes} or {change.path for change in differing if not change.is_left_out}
    holder = context.ledger.checkpoints.first_including(after.position) or after.checkpoint
    stored = [checkpoint for checkpoint in (before.checkpoint, holder) if not Moment.of(checkpoint).is_live]
    private = PrivateFiles(context.project).among(paths, stored, versions.tree)
    changes = []
    for path in sorted(paths):
        old, new = (
            version if isinstance(version, File) and not is_directory(version) else None
            for version in (versions.at(before, path), versions.at(after, path))
        )
        if (file := new or old) and not same(old, new):
            status = "modified" if old and new else "added" if new else "deleted"
            changes.append(
                change := ChangeFacts(path=os.fsdecode(path), status=status, type=file.kind.name.lower())
            )
            if path not in private:
                change["diff"] = text_diff(Sides(path, old, new))
    return changes


def show(reply: Reply[object], result: BisectReply, own_diff: Reply[object] | None) -> None:
    if (culprit := result["culprit"]) is None:
        reply.line(Styled(BOLD, "The moments between these were skipped, so it could be any of them:"))
        for suspect in result["suspects"]:
            reply.line("  ", _headline(suspect), Styled(DIM, f"  {_first_line(suspect['summary'])}"))
        return
    reply.line(
        Styled(BOLD, f"It first fails after {_headline(culprit)}."),
        f" That took {plural(result['steps'], 'run')}.",
    )
    if culprit["summary"] and culprit["kind"] != Origin.RESTORE:
        reply.line("    ", _first_line(culprit["summary"]))
    if own_diff:
        reply.line().extend(own_diff)
    else:
        _show_changes(reply, culprit)
    if culprit["revert"]:
        reply.line().line("To take it out: ", Styled(CYAN, culprit["revert"]))
    else:
        reply.line().line(
            f"No one command takes out just this. The files before it are in {culprit['good']}."
        )


def _show_changes(reply: Reply[object], culprit: Culprit) -> None:
    if culprit["prompt"]:
        reply.line(Styled(DIM, f"The prompt, in {culprit['session']}: "), _first_line(culprit["prompt"]))
    for change in culprit["changes"][:_MOST_FILES]:
        reply.line()
        if "diff" in change:
            show_diff(reply, change["diff"], _MOST_LINES)
        else:
            reply.line(
                Styled(STATUS_STYLES[change["status"]], change["status"]), f" {change['path']} (ignored)"
            )
    if (more := len(culprit["changes"]) - _MOST_FILES) > 0:
        reply.line(Styled(DIM, f"and {plural(more, 'more file')}"))


def _headline(culprit: Culprit) -> str:
    return {
        Origin.CALL: f"the {culprit['tool']} call {culprit['call']} of turn {culprit['turn']}",
        Origin.TURN: f"turn {culprit['turn']}",
        Origin.HAND_EDIT: f"a hand edit made after {culprit['good']}",
        Origin.RESTORE: str(culprit["summary"]),
        Origin.UNRECORDED: f"the change from {culprit['good']} to {culprit['checkpoint'] or 'the present files'}",
    }[Origin(culprit["kind"])]


def _first_line(text: str | None) -> str:
    whole = (text or "").strip()
    line = whole.partition("\n")[0][:_LONGEST_LINE]
    return line if line == whole else f"{line} …"
