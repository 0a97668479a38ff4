"""Effects outside the files."""

from tmfs.commands.spec import Command, Parameter, Repeat, Takes
from tmfs.commands.table.shared import CHECKPOINT

COMMANDS: tuple[Command, ...] = (
    Command(
        "external-record",
        "Declare an effect outside the files",
        "tmfs.commands.handlers.effects:record",
        (
            CHECKPOINT,
            Parameter("adapter", "ADAPTER", "the name of what could reverse it"),
            Parameter("operation", "OPERATION", "what was done"),
            Parameter("failure", "--failure TEXT", "what it means if it is left as it is (required)"),
            Parameter("reversible", "--reversible", "the adapter can reverse it", Takes.SWITCH),
            Parameter("compensation", "--compensation TEXT", "what the adapter needs to know"),
            Parameter("id", "--id NAME", "its id (default: a random one)"),
        ),
        (
            'external-record latest orders "insert order 7" --failure "a test order stays" --reversible --compensation 7',
        ),
        reply="effects:RecordReply",
    ),
    Command(
        "external-list",
        "List the effects that are outstanding",
        "tmfs.commands.handlers.effects:list_effects",
        (
            Parameter("checkpoint", "ID", "only those up to this checkpoint", repeat=Repeat.OPTIONAL),
            Parameter("all", "--all", "include compensated and acknowledged ones", Takes.SWITCH),
        ),
        ("external-list", "external-list c9 --all"),
        reply="effects:EffectsReply",
    ),
    Command(
        "external-compensate",
        "Have an effect's adapter reverse it",
        "tmfs.commands.handlers.effects:compensate",
        (
            CHECKPOINT,
            Parameter("effect", "EFFECT", "the effect's id"),
            Parameter("action", "--execute", "really call the adapter", Takes.SWITCH, value="execute"),
            Parameter("action", "--acknowledge", "accept that it stays", Takes.SWITCH, value="acknowledge"),
            Parameter("key", "--key KEY", "the idempotency key (default: one made from its id)"),
        ),
        ("external-compensate c4 e1f0a93c2", "external-compensate c4 e1f0a93c2 --execute"),
        "Without --execute it is a dry run.",
        reply="effects:CompensateReply",
    ),
)
