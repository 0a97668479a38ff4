"""The attempts of a try, side by side."""

import functools
import os

from tmfs.commands.context import Context
from tmfs.commands.render.changes import Sides, text_diff
from tmfs.commands.render.text import BOLD, CYAN, DIM, GREEN, RED, Part, Reply, Styled, plural
from tmfs.ledger.adopts import parting_point
from tmfs.ledger.checkpoints import name_of
from tmfs.protocol.replies.attempts import AttemptFacts, AttemptsReply, FileCount, Stage
from tmfs.review.attempts import Attempt
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.workspace.fork import make_readable


def compare(context: Context, attempts: list[Attempt], tries: list[str]) -> Reply[AttemptsReply]:
    """Call under the project's lock."""
    name, first = (attempts[0].try_name, attempts[0].fork) if attempts else (None, None)
    base = first.ledger.record.read().base if first else None
    turns = first.ledger.turns.of_timeline(first.name) if first else []
    facts = [_facts(attempt) for attempt in attempts]
    reply = Reply(
        AttemptsReply(
            name=name,
            base=name_of(base) if base else None,
            command=turns[0].prompt if turns else None,
            attempts=facts,
            tries=tries,
        )
    )
    if not facts:
        return reply.line("There are no attempts. `tmfs try -n 3 -- COMMAND` makes some.")
    reply.line(Styled(BOLD, f"{name}: {plural(len(facts), 'attempt')} from {reply.data['base']}"))
    heading = [Styled(DIM, title) for title in ("BRANCH", "RESULT", "CHECK", "TIME", "LINES", "FILES", "")]
    reply.table([heading, *map(_row, facts)], "  ")
    _advise(context, reply, facts)
    return reply


def _facts(attempt: Attempt) -> AttemptFacts:
    fork, progress = attempt
    make_readable(fork)
    row, latest = fork.ledger.record.read(), fork.ledger.checkpoints.latest()
    counts = list(_counts(fork.engine, fork.lower, fork.capture().tree))
    parted = latest and parting_point(fork.parent.ledger, latest)
    return AttemptFacts(
        number=progress.number,
        branch=fork.name,
        path=fork.path,
        stage=attempt.stage,
        status=progress.status,
        check=progress.check,
        passed=attempt.stage is Stage.DONE and not progress.status and not progress.check,
        seconds=None if progress.milliseconds is None else progress.milliseconds / 1000,
        added=sum(count["added"] for count in counts),
        removed=sum(count["removed"] for count in counts),
        files=counts,
        adopted=parted is not None and parted.id > (row.base or 0),
        log=attempt.log,
    )


@functools.lru_cache(64)  # The dashboard asks again whenever anything happens.
def _counts(engine: Engine, old: bytes, new: bytes) -> tuple[FileCount, ...]:
    counts = []
    for change in trees.diff(engine, old, new):
        if change.is_of_file and not change.is_left_out:
            hunks = text_diff(Sides.of(engine, change)).partition("\n@@")[2]
            added, removed = hunks.count("\n+"), hunks.count("\n-")
            counts.append(
                FileCount(path=os.fsdecode(change.path), status=change.status, added=added, removed=removed)
            )
    return tuple(counts)


def _row(facts: AttemptFacts) -> list[Part]:
    def outcome(status: int | None, stage: Stage, success: str) -> Part:
        if status is None:
            return stage if facts["stage"] == stage else "stopped" if facts["stage"] == Stage.STOPPED else "-"
        if status == 0:
            return Styled(GREEN, success)
        return Styled(RED, f"failed (exit {status})" if status > 0 else f"failed (signal {-status})")

    return [
        Styled(CYAN, facts["branch"]),
        outcome(facts["status"], Stage.RUNNING, "ok"),
        outcome(facts["check"], Stage.CHECKING, "passed"),
        "-" if facts["seconds"] is None else f"{facts['seconds']:,.1f} s",
        f"+{facts['added']:,} -{facts['removed']:,}",
        f"{len(facts['files']):,}",
        "adopted" * facts["adopted"],
    ]


def _advise(context: Context, reply: Reply[AttemptsReply], facts: list[AttemptFacts]) -> None:
    """The example is the smallest change that passed. Which is best is for the user to say."""
    ranked = sorted(
        facts, key=lambda each: (not each["passed"], not each["files"], each["added"] + each["removed"])
    )
    best, name = ranked[0], reply.data["name"]
    rows = [("See one:", f"diff {reply.data['base']} {best['branch']}")]
    rows += [("Compare two:", f"diff {best['branch']} {other['branch']}") for other in ranked[1:2]]
    if best["passed"] and not any(each["adopted"] for each in facts):
        rows.append(("Keep one:", f"adopt {best['branch']}"))
    rows.append(("Drop the rest:", f"drop-attempts {name}"))
    reply.line()
    reply.table(
        [*((label, Styled(CYAN, context.spell(line))) for label, line in rows), ("Its output:", best["log"])]
    )
