"""What a preview or a finished restore says."""

import os

from tmfs.commands.context import Context
from tmfs.commands.render import changes, effects
from tmfs.commands.render.text import BOLD, CYAN, DIM, RED, YELLOW, Reply, Styled, clock, plural
from tmfs.ledger.turns import RUN
from tmfs.protocol.replies.restoring import ConflictFacts, LeftPath, PlanFacts, PreviewReply, RestoredReply
from tmfs.restore.journal import Outcome
from tmfs.restore.plan import Plan

_MOST_LISTED = 40
_MOST_DIFFED = 200
_MOST_DIFF_LINES = 80
_DONE = {
    "undo": "Undid",
    "redo": "Took back",
    "revert": "Reverted",
    "rewind": "Rewound to",
    "restore": "Restored",
    "restore-files": "Restored files from",
    "recover": "Recovered",
    "fork": "Branched from",
    "adopt": "Adopted",
}


def _reasons(reasons: dict[bytes, str]) -> list[LeftPath]:
    return [{"path": os.fsdecode(path), "reason": why} for path, why in sorted(reasons.items())]


def _facts(plan: Plan) -> PlanFacts:
    return {
        "target": plan.aim.target.name,
        "mode": plan.options.mode,
        "changes": [changes.to_json(change) for change in changes.worth_showing(plan.changes)],
        "notKept": _reasons(plan.not_kept),
        "left": _reasons(plan.left),
        "notes": plan.notes,
        **effects.left_behind_json(plan.effects),
    }


def _list_reasons(reply: Reply[object], heading: Styled, reasons: dict[bytes, str]) -> None:
    if reasons:
        reply.line(heading)
        reply.table([(path, Styled(DIM, why)) for path, why in sorted(reasons.items())[:_MOST_LISTED]], "  ")
    if len(reasons) > _MOST_LISTED:
        reply.line(Styled(DIM, f"  and {len(reasons) - _MOST_LISTED:,} more"))


def _list_plan(reply: Reply[object], plan: Plan) -> None:
    changes.list_changes(reply, changes.worth_showing(plan.changes), _MOST_LISTED)
    _list_reasons(reply, Styled(YELLOW, "Not kept, so left as they are:"), plan.not_kept)
    _list_reasons(reply, Styled(YELLOW, "Left alone:"), plan.left)
    effects.show_left_behind(reply, plan.effects)
    for note in plan.notes:
        reply.line(note)


def previewed(context: Context, plan: Plan, id: str | None, expires: float | None) -> Reply[PreviewReply]:
    refusal, shown = plan.refusal(), changes.worth_showing(plan.changes)
    conflicts: list[ConflictFacts] = [
        {"path": os.fsdecode(path), "code": conflict.code, "reason": conflict.why}
        for path, conflict in sorted(plan.conflicts.items())
    ]
    reply = Reply(
        PreviewReply(
            plan=id,
            expires=expires,
            conflicts=conflicts,
            refusal=refusal.to_json() if refusal else None,
            **_facts(plan),
        )
    )
    verdict = Styled(RED, ", but it would be refused") if refusal else ""
    reply.line(
        Styled(BOLD, f"Preview of {plan.aim.command} ({plan.aim.what}): {plural(len(shown), 'change')}"),
        verdict,
    )
    _list_plan(reply, plan)
    _list_reasons(reply, Styled(RED, "Conflicts:"), {path: c.why for path, c in plan.conflicts.items()})
    if refusal:
        for line in (str(refusal) if plan.blocker else refusal.hint).split("\n"):
            reply.line(line)
    elif id:
        until = f" until {clock(expires)}" if expires else ""
        reply.line("To do exactly this, add ", Styled(CYAN, f"--plan {id}"), f" (once{until}).")
    for index, (change, facts) in enumerate(zip(shown[:_MOST_DIFFED], reply.data["changes"], strict=False)):
        if change.is_of_file:
            facts["diff"] = changes.text_diff(context.workspace.engine, change)
            if index < _MOST_LISTED:
                changes.show_diff(reply, facts["diff"], _MOST_DIFF_LINES)
    return reply


def done(context: Context, plan: Plan, outcome: Outcome, *, forked: bool) -> Reply[RestoredReply]:
    session = outcome.position.session if outcome.position else None
    reply = Reply(
        RestoredReply(
            path=context.workspace.path,
            branch=outcome.result.branch,
            rescue=outcome.rescue.name,
            id=outcome.result.name,
            session=session,
            forked=forked,
            **_facts(plan),
        )
    )
    summary = f"{_DONE[plan.aim.command]} {plan.aim.what}: {plural(len(reply.data['changes']), 'change')}."
    reply.line(Styled(BOLD, summary), Styled(CYAN, f" Continue in {session}" if forked else ""))
    _list_plan(reply, plan)
    owner = context.ledger.turns.session(session) if session and not forked else None
    if owner and owner.agent != RUN and plan.changes:
        reply.line(
            "The conversation could not be moved from here, so the model will be told with its next prompt."
        )
    back = f"rewind {outcome.rescue.name}" if plan.aim.reverses else "redo"
    reply.line(
        Styled(DIM, f"Rescue checkpoint {outcome.rescue.name}; `{context.spell(back)}` takes this back.")
    )
    return reply
