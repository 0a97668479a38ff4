"""Parsing a command and its arguments, in the same way for a terminal and for `/tm-*`, and writing the help."""

import argparse
import re
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from tmfs import __version__
from tmfs.commands.callers import Caller
from tmfs.commands.spec import Command, Parameter, Repeat, Takes
from tmfs.commands.table import COMMANDS, SECTIONS
from tmfs.errors import TmfsError

GLOBAL = (
    Parameter("directory", "-C DIR", "act as if started in DIR"),
    Parameter("session", "--session S", "the session to act on (default: the one last active)"),
    Parameter("json", "--json", "print one JSON object", Takes.SWITCH),
)
_LARGEST_COUNT = 10**9


class Request(NamedTuple):
    """A parsed command line: the command, its arguments and the global options."""

    command: Command
    arguments: dict[str, Any]
    directory: str | None = None
    session: str | None = None
    json: bool = False


class Help(Exception):
    """Raised with the text to print, when the words ask for help or the version."""


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str) -> None:
        # A fixed width spares the import that measures the terminal.
        super().__init__(
            prog,
            add_help=False,
            allow_abbrev=False,
            formatter_class=lambda prog: argparse.HelpFormatter(prog, width=100),
        )

    def error(self, message: str) -> NoReturn:
        raise TmfsError(
            "BAD_REQUEST", f"{self.prog}: {message}.", f"Run `{self.prog} --help` for its arguments."
        )

    def take(self, parameters: tuple[Parameter, ...]) -> "_Parser":
        groups: dict[str, Any] = {}
        for parameter in parameters:
            flags = parameter.flags
            options: dict[str, Any] = {"default": argparse.SUPPRESS if flags else None}
            if parameter.kind is Takes.SWITCH:
                options |= {"action": "store_const", "const": parameter.value}
            else:
                options |= {
                    "type": _count(parameter.least) if parameter.kind is Takes.COUNT else str,
                    "metavar": parameter.syntax.split()[-1],
                }
            if not flags:
                self.add_argument(parameter.name, nargs=parameter.repeat.value, **options)
                continue
            if parameter.is_list:
                options["action"] = "append"
            if parameter.name not in groups:
                groups[parameter.name] = self.add_mutually_exclusive_group()
            groups[parameter.name].add_argument(*flags, dest=parameter.name, **options)
        return self

    def read(self, words: list[str]) -> dict[str, Any]:
        parsed = self.parse_args(words) if "--" in words else self.parse_intermixed_args(words)
        return {name: value for name, value in vars(parsed).items() if value is not None}


def _count(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not (text.strip().isdecimal() and len(text) < 20 and least <= int(text) <= _LARGEST_COUNT):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return count


def _leading_options(words: list[str], own: tuple[Parameter, ...] = ()) -> int:
    """How many words come before the first that is no option, no option's value and none of `own`."""
    with_value = {flag for p in (*GLOBAL, *own) if p.kind is not Takes.SWITCH for flag in p.flags}
    index, positionals = 0, sum(not parameter.flags for parameter in own)
    while index < len(words) and words[index] != "--" and (words[index].startswith("-") or positionals):
        positionals -= not words[index].startswith("-")
        index += 2 if words[index] in with_value else 1
    return index


def parse_command_line(words: list[str]) -> Request:
    split = _leading_options(words)
    before, name, after = words[:split], next(iter(words[split:]), "help"), words[split + 1 :]
    if "--version" in before:
        raise Help(f"tmfs {__version__}")
    if name == "help" or {"-h", "--help"} & set(before):
        _Parser("tmfs").take(GLOBAL).read([word for word in before if word not in ("-h", "--help")])
        raise Help(command_help(find_command(after[0])) if after else overview())
    command = find_command(name)
    rest: dict[str, Any] = {}
    if command.rest and after not in (["-h"], ["--help"]):
        # Everything after `dsh` is passed on. The options of `run` end at `--`, or at its command.
        own = _leading_options(after, command.parameters) if command.rest.startswith("--") else 0
        rest["words"] = after[own + 1 :] if after[own : own + 1] == ["--"] else after[own:]
        after = after[:own]
    arguments = parse_arguments(command, before + after, Caller.TERMINAL, GLOBAL)
    options = {p.name: arguments.pop(p.name) for p in GLOBAL if p.name in arguments}
    return Request(command, arguments | rest, **options)


def parse_arguments(
    command: Command, words: list[str], caller: Caller, more: tuple[Parameter, ...] = ()
) -> dict[str, Any]:
    if {"-h", "--help"} & set(words[: words.index("--")] if "--" in words else words):
        raise Help(command_help(command, caller))
    parser = _Parser(caller.spell(command.name)).take(command.parameters + more)
    optional = [p for p in command.parameters if not (p.flags or p.is_required)]
    if len(optional) > 1 and (last := optional[-1]).is_list and "--" in words:
        # As in `diff A -- PATH`, what follows is the list, though an argument before it was left out.
        arguments, listed = parser.read(words[: words.index("--")]), words[words.index("--") + 1 :]
        return arguments | {last.name: arguments.get(last.name, []) + listed}
    return parser.read(words)


def is_text(value: object) -> bool:
    """Whether a value is text that a command line could have held."""
    return isinstance(value, str) and not re.search("[\\0\ud800-\udc7f\udd00-\udfff]", value)


def check_arguments(command: Command, arguments: dict[str, Any]) -> None:
    """Refuse arguments, such as those that came as JSON, that parsing could not have given."""

    def fits(parameter: Parameter, value: object) -> bool:
        if parameter.kind is Takes.SWITCH:
            return value == parameter.value or (value is False and parameter.value is True)
        if parameter.kind is Takes.COUNT:
            return type(value) is int and parameter.least <= value <= _LARGEST_COUNT
        if parameter.is_list:
            return (
                isinstance(value, list) and len(value) >= parameter.is_required and all(map(is_text, value))
            )
        return is_text(value)

    required = {p.name for p in command.parameters if p.is_required}
    for name in sorted(required | arguments.keys()):
        if not any(p.name == name and fits(p, arguments.get(name)) for p in command.parameters):
            raise TmfsError(
                "BAD_REQUEST",
                f"{command.name}: the argument {name!r} is missing, unknown or of the wrong type.",
            )


def find_command(name: str) -> Command:
    if command := COMMANDS.get(name.removeprefix("/").removeprefix("tm-")):
        return command
    import difflib

    close = difflib.get_close_matches(
        name, [command.name for command in COMMANDS.values() if command.listed], 1
    )
    hint = f"Did you mean `tmfs {close[0]}`?" if close else "Run `tmfs --help` for the commands."
    raise TmfsError("BAD_REQUEST", f"There is no command {name!r}.", hint)


def usage(command: Command) -> str:
    """The arguments, as they follow the command's name."""
    shapes = {
        Repeat.ONCE: "{}",
        Repeat.OPTIONAL: "[{}]",
        Repeat.ANY: "[{}...]",
        Repeat.AT_LEAST_ONCE: "{}...",
    }
    words = [shapes[p.repeat].format(p.syntax) for p in command.parameters if not p.flags]
    if len(words) < len(command.parameters):
        words.append("[OPTIONS]")
    return " ".join([*words, *filter(None, [command.rest])])


def _columns(rows: list[tuple[str, str]]) -> list[str]:
    width = max(len(left) for left, _ in rows)
    return [f"  {left:{width}}  {right}" for left, right in rows]


def _describe(parameters: tuple[Parameter, ...]) -> list[str]:
    return _columns([(parameter.syntax.replace(" -", ", -"), parameter.help) for parameter in parameters])


def command_help(command: Command, caller: Caller = Caller.TERMINAL) -> str:
    prog = caller.spell(command.name)
    lines = [f"{command.summary}. {command.details}".strip(), "", f"Usage: {prog} {usage(command)}".strip()]
    if command.parameters:
        lines += ["", *_describe(command.parameters)]
    if caller is Caller.AGENT:
        examples = [caller.spell(example) for example in command.examples if not example.startswith("-")]
    else:
        examples = [f"tmfs {example}" for example in command.examples]
    return "\n".join([*lines, "", "Examples:", *(f"  {example}" for example in examples)])


def overview() -> str:
    commands = []
    for title, section in SECTIONS.items():
        commands += ["", f"{title}:", *(f"  {c.name:20}{c.summary}" for c in section if c.listed)]
    examples = [
        ("tmfs dsh", "work with DeepSeek Harness, and type /tm-undo there"),
        ("tmfs run -- ./codemod.sh", "run anything else as a turn"),
        ("tmfs blame src/app.py", "see who changed a file"),
        ("tmfs undo", "take the last turn back"),
        ("ls .tm/checkpoints/", "browse the past"),
    ]
    return "\n".join(
        [
            "Undo for coding agents.",
            "",
            "Usage: tmfs [-C DIR] [--session S] [--json] COMMAND",
            *commands,
            *("", "Options:", *_describe(GLOBAL)),
            *("", "Examples:", *_columns(examples)),
            *("", "Run `tmfs COMMAND --help` for more."),
        ]
    )
