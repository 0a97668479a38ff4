"""Showing checkpoints: as JSON, and as the rows of `list`."""

import os
from collections.abc import Iterable

from tmfs.agents.authors import short_session, shorten
from tmfs.commands.render.text import BOLD, CYAN, DIM, RED, YELLOW, Part, Reply, Styled, clock, plural
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind, name_of
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.turns import Outcome
from tmfs.protocol.replies.history import CheckpointFacts, ListedCheckpoint

_LONGEST_PROMPT = 60


def name_if_any(id: int | None) -> str | None:
    return None if id is None else name_of(id)


def to_json(ledger: Ledger, checkpoint: Checkpoint) -> CheckpointFacts:
    turn, call = ledger.turns.turn(checkpoint.turn), ledger.turns.call(checkpoint.call)
    return {
        "id": checkpoint.name,
        "parent": name_if_any(checkpoint.parent),
        "merged": name_if_any(checkpoint.merged),
        "workspace": checkpoint.workspace,
        "branch": checkpoint.branch,
        "kind": checkpoint.kind,
        "time": checkpoint.time,
        "label": checkpoint.label,
        "changed": checkpoint.changed,
        "incomplete": {os.fsdecode(path): why for path, why in checkpoint.incomplete.items()},
        "commit": checkpoint.git_commit.hex() if checkpoint.git_commit else None,
        "session": turn and turn.session,
        "turn": turn and turn.number,
        "prompt": turn and turn.prompt,
        "outcome": turn and turn.outcome,
        "call": call and call.name,
        "tool": call and call.tool,
    }


def changed_files(ledger: Ledger, checkpoint: Checkpoint) -> int:
    """How many files a checkpoint changed. The end of a turn counts the whole turn."""
    turn = ledger.turns.turn(checkpoint.turn) if checkpoint.kind is CheckpointKind.TURN_END else None
    return checkpoint.changed if turn is None else turn.changed or 0


def spans_conversations(ledger: Ledger, shown: Iterable[CheckpointFacts]) -> bool:
    """Whether the checkpoints belong to several conversations, so that each row has to name its session."""
    sessions = map(ledger.turns.session, {facts["session"] for facts in shown if facts["session"]})
    return len({session.timeline for session in sessions if session}) > 1


def show_incomplete(reply: Reply[object], checkpoint: Checkpoint) -> None:
    for path, why in checkpoint.incomplete.items():
        reply.line(Styled(YELLOW, "  incomplete  "), path, f": {why}")


def describe_kind(facts: CheckpointFacts) -> Part:
    match kind := CheckpointKind(facts["kind"]):
        case CheckpointKind.TURN_START:
            return f"before turn {facts['turn']}"
        case CheckpointKind.TURN_END if facts["outcome"] != Outcome.SUCCESS:
            return Styled(RED, f"after turn {facts['turn']} ({facts['outcome']})")
        case CheckpointKind.TURN_END:
            return f"after turn {facts['turn']}"
        case CheckpointKind.CALL:
            return Styled(DIM, f"before {facts['tool']}")
        case (
            CheckpointKind.MANUAL
            | CheckpointKind.MOUNT
            | CheckpointKind.RESCUE
            | CheckpointKind.RECOVERY
            | CheckpointKind.FORK
            | CheckpointKind.DROP
            | CheckpointKind.SALVAGED
        ):
            return kind
        case CheckpointKind.ADOPT if facts["merged"]:
            return f"adopted {facts['merged']}"
    return f"after {kind}"


def first_line(prompt: str, length: int) -> str:
    return shorten(prompt.strip().partition("\n")[0], length)


def _describe_subject(facts: ListedCheckpoint) -> Part:
    if facts["label"]:
        return Styled(BOLD, facts["label"])
    if facts["kind"] == CheckpointKind.TURN_START:
        return first_line(facts["prompt"] or "", _LONGEST_PROMPT)
    if facts["paths"]:
        return Styled(
            DIM, ", ".join(facts["paths"]) + (", …" if facts["files"] > len(facts["paths"]) else "")
        )
    return Styled(DIM, facts["call"] or "")


def list_row(facts: ListedCheckpoint, *, name_session: bool) -> list[Part]:
    return [
        Styled(CYAN, facts["id"]),
        Styled(DIM, clock(facts["time"])),
        Styled(DIM, short_session(facts["session"] or "") if name_session else ""),
        describe_kind(facts),
        plural(facts["files"], "file") if facts["files"] else "",
        Styled(YELLOW, f"undo {facts['undo']}" if facts["undo"] else ""),
        _describe_subject(facts),
    ]
