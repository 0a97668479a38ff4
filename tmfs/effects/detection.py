"""Finding the effects outside the files, declared or suspected, that a restore would leave behind."""

import itertools
import re
from typing import NamedTuple

from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.effects import Effect
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.turns import Call

_REMOTE = {
    "git": "push",
    "npm|pnpm|yarn|bun|cargo|poetry|uv|hatch|flit": "publish",
    "twine": "upload",
    "gem|docker|podman": "push",
    "terraform|tofu": "apply|destroy",
    "pulumi": "up|destroy",
    "kubectl": "apply|create|delete|patch|replace|scale",
    "helm": "install|upgrade|uninstall|rollback",
    "gh": "(?:pr|issue|release|repo) (?:create|merge|close|delete|comment|edit)",
    "aws": "s3 (?:cp|mv|rm|sync)",
    "fly|netlify|vercel|wrangler|serverless|firebase": "deploy",
}
# These match the start of a command with its wrappers and variables, and the options before its verb.
_START = r"""(?:^|[;&|(\n`]|\b(?:then|do|else)\s|sh -\w*c ['"])\s*(?:(?:\w+=\S*|sudo|env|time|exec|npx)\s+){0,8}(?:\S{0,100}/)?"""
_OPTIONS = r"(?:\s+-\S+(?:\s+[^\s-]\S*)?){0,8}?"
_COMMANDS = [
    re.compile(rf"{_START}({programs}){_OPTIONS}\s+({verbs})(?![\w-])(?![^;&|\n]*--(?:dry-run|help))")
    for programs, verbs in _REMOTE.items()
]


class LeftBehind(NamedTuple):
    """The effects outside the files that a restore or fork does not reverse."""

    declared: list[Effect] = []  # noqa: RUF012
    # Calls, each with the remote command that it seems to hold.
    suspected: list[tuple[Call, str]] = []  # noqa: RUF012

    def refusal(self) -> TmfsError | None:
        if not self.declared:
            return None
        lines = [
            f"  c{e.checkpoint} {e.id}: {e.adapter} {e.operation} ({e.status})" for e in self.declared[:20]
        ]
        error = TmfsError(
            "EXTERNAL_EFFECTS_UNRESOLVED",
            "\n".join(["These effects would be left behind:", *lines, "Nothing was changed."]),
            "Run `tmfs external-compensate CHECKPOINT EFFECT` with --execute to reverse one, or --acknowledge to accept it.",
        )
        error.details["effects"] = [effect.id for effect in self.declared]
        return error


def remote_commands(line: str) -> list[str]:
    return [" ".join(match.groups()) for command in _COMMANDS if (match := command.search(line))]


def left_behind(
    ledger: Ledger,
    target: Checkpoint,
    turns: frozenset[int] | None = None,
    calls: frozenset[int] | None = None,
) -> LeftBehind:
    """The effects of all the work since `target`, or only of the given turns and calls.

    Effects that were declared outside any turn since `target` count in both cases.
    """
    checkpoints = ledger.checkpoints
    latest = checkpoints.latest()
    parted = latest and checkpoints.common_ancestor(latest, target)
    since = list(
        itertools.takewhile(lambda c: c.id > (parted.id if parted else 0), checkpoints.lineage(latest))
    )
    if parted and parted.kind is not CheckpointKind.TURN_END:  # what was declared on it was done after it
        since.append(parted)
    if turns is None:
        turns = frozenset(c.turn for c in since if c.turn is not None)
    outside_turns = {c.id for c in since if c.turn is None}
    declared = [
        effect
        for effect in ledger.effects.outstanding()
        if effect.checkpoint in outside_turns or checkpoints.get(effect.checkpoint).turn in turns
    ]
    suspected = [
        (call, command)
        for turn in sorted(turns)
        for call in ledger.turns.calls_of(turn)
        if (calls is None or call.id in calls) and not call.targets
        for command in remote_commands(ledger.turns.whole_summary(call))
    ]
    return LeftBehind(declared, suspected)
