"""Shell completion. Each shell's script asks `tmfs complete`, which reads the command table."""

import os
from contextlib import suppress

from tmfs.cli.terminal import Answer, Terminal
from tmfs.commands.parse import GLOBAL, Request
from tmfs.commands.spec import Command, Parameter, Takes
from tmfs.commands.table import COMMANDS
from tmfs.errors import TmfsError
from tmfs.paths import printable

# `tmfs complete` prints a word and its description on each line. With none, the shell completes file names.
_SCRIPTS = {
    "bash": """\
_tmfs() {
  local word
  COMPREPLY=()
  while IFS=$'\\t' read -r word _; do
    COMPREPLY+=("$(printf %q "$word")")
  done < <(tmfs complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _tmfs tmfs""",
    "zsh": """\
#compdef tmfs
_tmfs() {
  local -a found
  found=(${(f)"$(tmfs complete -- "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  found=("${(@)found//:/\\\\:}")
  found=("${(@)found/$'\\t'/:}")
  if [[ -n $found[1] ]]; then _describe tmfs found; else _files; fi
}
if [[ $funcstack[1] == _tmfs ]]; then _tmfs; else compdef _tmfs tmfs; fi""",
    "fish": """\
function __tmfs_complete
    set -l current (commandline -ct)
    set -l found (tmfs complete -- (commandline -opc)[2..-1] "$current" 2>/dev/null)
    if set -q found[1]
        printf '%s\\n' $found
    else
        __fish_complete_path "$current"
    end
end
complete -c tmfs -f -a '(__tmfs_complete)'""",
}
_CHECKPOINT_PARAMETERS = ("checkpoint", "old", "new")
_MOST_CHECKPOINTS = 30
_LONGEST_DESCRIPTION = 60


def completion(terminal: Terminal, shell: str) -> Answer:
    if shell not in _SCRIPTS:
        raise TmfsError(
            "BAD_REQUEST", f"There is no completion for {shell!r}.", f"Choose from {', '.join(_SCRIPTS)}."
        )
    return Answer({"script": _SCRIPTS[shell]}, _SCRIPTS[shell])


def complete(terminal: Terminal, words: list[str]) -> Answer:
    *typed, current = words or [""]
    found = {word: why for word, why in _candidates(typed, current).items() if word.startswith(current)}
    lines = [f"{word}\t{printable(why)}" for word, why in found.items() if word.isprintable()]
    return Answer({"words": list(found)}, "\n".join(lines))


def _flags(parameters: tuple[Parameter, ...]) -> dict[str, Parameter]:
    return {word: p for p in parameters for word in p.flags}


def _candidates(typed: list[str], current: str) -> dict[str, str]:
    command: Command | None = None
    flags, awaited, count, directory = _flags(GLOBAL), None, 0, None
    for word in typed:
        if awaited:
            directory, awaited = word if awaited.name == "directory" else directory, None
        elif word.startswith("-"):
            awaited = flags[word] if word in flags and flags[word].kind is not Takes.SWITCH else None
        elif command:
            count += 1
        elif word == "help":
            continue
        elif (command := COMMANDS.get(word)) and not command.rest:
            flags |= _flags(command.parameters)
        else:
            return {}
    if awaited:
        return _values(awaited, directory)
    if current.startswith("-"):
        return {flag: parameter.help for flag, parameter in flags.items()} | {"--help": "show the help"}
    if command is None:
        return {command.name: command.summary for command in COMMANDS.values() if command.listed}
    positional = [p for p in command.parameters if not p.flags]
    return _values(positional[count], directory) if count < len(positional) else {}


def _values(parameter: Parameter, directory: str | None) -> dict[str, str]:
    if parameter.choices:
        return dict.fromkeys(parameter.choices, "")
    return _checkpoints(directory) if parameter.name in _CHECKPOINT_PARAMETERS else {}


def _checkpoints(directory: str | None) -> dict[str, str]:
    terminal, found = Terminal(Request(COMMANDS["list"], {}, directory)), {}
    with suppress(TmfsError, OSError):
        if os.path.exists(terminal.locate()[1].state.socket):  # a key press must not start an orchestrator
            for checkpoint in terminal.command("list", limit=_MOST_CHECKPOINTS).data["checkpoints"]:
                about = checkpoint["label"] or f"{checkpoint['kind']} {checkpoint['prompt'] or ''}"
                found[checkpoint["id"]] = " ".join(about.split())[:_LONGEST_DESCRIPTION]
                if checkpoint["label"]:
                    found.setdefault(checkpoint["label"], checkpoint["id"])
            found["latest"] = "the newest checkpoint"
    return found
