"""What a preview or a finished restore says."""

import os
import shlex
from collections.abc import Iterator

from tmfs.agents.authors import short_session
from tmfs.capture.guests import GUEST
from tmfs.commands.context import Context
from tmfs.commands.render import changes, effects
from tmfs.commands.render.checkpoints import first_line
from tmfs.commands.render.contents import Contents
from tmfs.commands.render.text import (
    BOLD,
    CYAN,
    DIM,
    RED,
    STATUS_STYLES,
    YELLOW,
    Part,
    Reply,
    Styled,
    clock,
    plural,
)
from tmfs.git import wording
from tmfs.ledger.plans import SavedPlan
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.turns import RUN
from tmfs.protocol.replies.common import ChangeFacts
from tmfs.protocol.replies.restoring import (
    ConflictFacts,
    GitFacts,
    LeftPath,
    PlanFacts,
    PreviewReply,
    RestoredReply,
)
from tmfs.restore.planner.verdicts import Finish, Left, ShellCommand, TmfsCommand
from tmfs.restore.planning.changes import ShownChange, shown_changes
from tmfs.restore.planning.directories import Renames
from tmfs.restore.planning.plan import Plan
from tmfs.restore.planning.refusals import refusal
from tmfs.restore.procedure import Restored
from tmfs.restore.versions.versions import File

_MOST_LISTED = 40
_MOST_DIFFED = 200
_MOST_DIFF_LINES = 80
_LONGEST_PROMPT = 50
_DONE = {
    RestoreCommand.UNDO: "Undid",
    RestoreCommand.REDO: "Took back",
    RestoreCommand.REVERT: "Reverted",
    RestoreCommand.REWIND: "Rewound to",
    RestoreCommand.RESTORE: "Restored",
    RestoreCommand.RESTORE_FILES: "Restored files from",
    RestoreCommand.RECOVER: "Recovered",
    RestoreCommand.FORK: "Branched from",
    RestoreCommand.ADOPT: "Adopted",
    RestoreCommand.FINISH: "Went on with",
}


def _command(context: Context, left: Left, restore: str | None) -> str | None:
    """The way on, as this caller has to type it. A preview has no restore that could be finished."""
    match left.remedy:
        case Finish(flags) if restore:
            words: tuple[str | bytes, ...] = ("finish", restore, left.path, *flags)
        case TmfsCommand():
            words = left.remedy.words
        case ShellCommand(directory, line):
            place = context.typed_path(directory)
            return line if place == "." else f"(cd {shlex.quote(place)} && {line})"
        case _:
            return None
    return context.spell(shlex.join(context.typed_path(w) if isinstance(w, bytes) else w for w in words))


def _after_renames(plan: Plan) -> Iterator[Left]:
    """What stays, by the paths that it has once the restore has renamed the directories above it."""
    destination_of = Renames(plan.put_backs).destination_of
    for left in plan.left:
        if isinstance(remedy := left.remedy, ShellCommand):
            remedy = remedy._replace(directory=destination_of(remedy.directory))
        yield left._replace(path=destination_of(left.path), remedy=remedy)


def _change_json(change: ShownChange) -> ChangeFacts:
    facts = ChangeFacts(path=os.fsdecode(change.path), status=change.status, type=change.kind.name.lower())
    if change.origin is not None:
        facts["renamedFrom"] = os.fsdecode(change.origin)
    return facts


def _facts(context: Context, plan: Plan, shown: list[ShownChange], restore: str | None) -> PlanFacts:
    left = [
        (
            each,
            LeftPath(
                path=os.fsdecode(each.path) or ".",
                reason=each.reason,
                command=_command(context, each, restore),
            ),
        )
        for each in (_after_renames(plan) if restore else plan.left)
    ]
    return {
        "target": plan.selection.target.name,
        "mode": plan.options.mode,
        "changes": list(map(_change_json, shown)),
        "git": [GitFacts(path=os.fsdecode(path), summary=text) for path, text in wording.done(plan.git)],
        "notKept": [facts for each, facts in left if each.not_kept],
        "left": [facts for _, facts in left],
        "notes": plan.notes,
        **effects.left_behind_json(plan.effects),
    }


def _subject(plan: Plan) -> str:
    """What is taken out, and if that is turns, whose they are."""
    selection, turns = plan.selection, plan.workspace.ledger.turns
    last = (
        turns.turn(max(selection.turns))
        if selection.turns and selection.command is not RestoreCommand.FINISH
        else None
    )
    if last is None:
        return selection.what
    prompt = first_line(last.prompt, _LONGEST_PROMPT) if len(selection.turns or ()) == 1 else ""
    return f"{selection.what} of {short_session(last.session)}" + (f', "{prompt}"' if prompt else "")


def _counts(facts: PlanFacts) -> str:
    left = f", and {len(facts['left']):,} left" if facts["left"] else ""
    in_git = f", {len(facts['git']):,} in Git" if facts["git"] else ""
    return plural(len(facts["changes"]), "change") + in_git + left


def _list(reply: Reply[object], rows: list[tuple[Part, ...]]) -> None:
    reply.table(rows[:_MOST_LISTED], "  ")
    _count_rest(reply, len(rows))


def _count_rest(reply: Reply[object], count: int) -> None:
    if count > _MOST_LISTED:
        reply.line(Styled(DIM, f"  and {count - _MOST_LISTED:,} more; --json lists them all"))


def _list_plan(reply: Reply[object], plan: Plan, shown: list[ShownChange], facts: PlanFacts) -> None:
    def name(change: ShownChange) -> bytes:
        ending = b"" if change.is_of_file else b"/"
        return (change.origin + ending + b" -> " if change.origin else b"") + (change.path or b".") + ending

    _list(
        reply,
        [(Styled(STATUS_STYLES.get(change.status, YELLOW), change.status), name(change)) for change in shown],
    )
    _list(reply, [(Styled(CYAN, "git"), each["summary"]) for each in facts["git"]])
    others = (
        [left for left in facts["left"] if left not in facts["notKept"]]
        if facts["notKept"]
        else facts["left"]
    )
    for heading, items in (
        ("Not kept, so left as they are:", facts["notKept"]),
        ("Left as they are:", others),
    ):
        if items:
            reply.line(Styled(YELLOW, heading))
        for left in items[:_MOST_LISTED]:
            reply.line("  ", left["path"], Styled(DIM, f"  {left['reason']}"))
            if left["command"]:
                reply.line("    ", Styled(CYAN, left["command"]))
        _count_rest(reply, len(items))
    effects.show_left_behind(reply, plan.effects)
    for note in plan.notes:
        reply.line(note)


def previewed(context: Context, plan: Plan, saved: SavedPlan) -> Reply[PreviewReply]:
    error, shown = refusal(plan), shown_changes(plan)
    facts = _facts(context, plan, shown, None)
    conflicts = [
        ConflictFacts(path=os.fsdecode(c.path), code=c.obstacle, reason=c.reason, mergeable=c.mergeable)
        for c in plan.conflicts
    ]
    reply = Reply(
        PreviewReply(
            plan=saved.id,
            expires=saved.expires,
            conflicts=conflicts,
            preserveHandEdits=plan.options.preserve_hand_edits,
            refusal=error.to_json() if error else None,
            **facts,
        )
    )
    heading = f"Preview of {plan.selection.command} ({_subject(plan)}): {_counts(facts)}"
    reply.line(Styled(BOLD, heading), Styled(RED, ", but it would be refused" if error else ""))
    _list_plan(reply, plan, shown, facts)
    if conflicts:
        reply.line(Styled(RED, "Conflicts:"))
        _list(reply, [(conflict["path"], Styled(DIM, conflict["reason"])) for conflict in conflicts])
    if error:
        for line in (str(error) if plan.blocker else error.hint).split("\n"):
            reply.line(line)
    else:
        until = f" until {clock(saved.expires)}" if saved.expires else ""
        reply.line("To do exactly this, ", *_how_to_confirm(context, plan, saved.id), f" (once{until}).")
    _add_diffs(context, plan, reply, shown)
    return reply


def _how_to_confirm(context: Context, plan: Plan, id: str) -> list[Part]:
    """`preview` has no --plan, so the user is given the command that it stands for."""
    command, paths = plan.selection.command, map(context.typed_path, plan.selection.paths)
    if command in (RestoreCommand.REWIND, RestoreCommand.RESTORE_FILES) and not plan.selection.incoming:
        line = shlex.join([command, plan.selection.target.name, *paths, "--plan", id])
        return ["run ", Styled(CYAN, context.spell(line))]
    return [
        f"run `{context.spell(command)}` with the same arguments, and ",
        Styled(CYAN, f"--plan {id}"),
        " in place of any --preview",
    ]


def _add_diffs(context: Context, plan: Plan, reply: Reply[PreviewReply], shown: list[ShownChange]) -> None:
    """A conflict's diff is what `--force` would do."""
    changed = [
        (changes.Sides(change.path, change.before, change.after), facts)
        for change, facts in zip(shown[:_MOST_DIFFED], reply.data["changes"], strict=False)
        if change.is_of_file
    ]
    contested = [
        (changes.Sides(conflict.path, conflict.live, conflict.forced), facts)
        for conflict, facts in zip(plan.conflicts[:_MOST_DIFFED], reply.data["conflicts"], strict=False)
        if isinstance(conflict.live, File | None) and isinstance(conflict.forced, File | None)
        if conflict.live or conflict.forced
    ]
    contents = Contents(
        context, [sides for sides, _ in (*changed, *contested)], [plan.selection.base, plan.selection.target]
    )
    for index, (sides, facts) in enumerate(changed):
        facts["diff"] = contents.diff(sides)
        if index < _MOST_LISTED:
            changes.show_diff(reply, facts["diff"], _MOST_DIFF_LINES)
    for sides, conflict in contested:
        conflict["diff"] = contents.diff(sides)


def done(context: Context, restored: Restored) -> Reply[RestoredReply]:
    plan, outcome, forked = restored
    session, shown = outcome.position.session if outcome.position else None, shown_changes(plan)
    facts = _facts(context, plan, shown, outcome.name)
    reply = Reply(
        RestoredReply(
            path=context.workspace.path,
            branch=outcome.result.branch,
            restore=outcome.name,
            rescue=outcome.rescue.name,
            id=outcome.result.name,
            session=session,
            forked=forked,
            forkPoint=None,
            resume=None,
            notForked=None,
            elsewhere={},
            **facts,
        )
    )
    summary = f"{_DONE[plan.selection.command]} {_subject(plan)}: {_counts(facts)}."
    reply.line(Styled(BOLD, summary), Styled(CYAN, f" Continue in {session}" if forked else ""))
    _list_plan(reply, plan, shown, facts)
    owner = context.ledger.turns.session(session) if session and not forked else None
    if owner and owner.agent not in (RUN, GUEST) and shown:
        reply.line(Styled(DIM, "The model is told of this with its next prompt."))
    back = context.spell(f"redo {outcome.name}")
    return reply.line(Styled(DIM, f"Rescue checkpoint {outcome.rescue.name}; `{back}` takes this back."))
