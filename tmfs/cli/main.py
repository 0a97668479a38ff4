"""The entry point: parse, run here or in the orchestrator, print."""

import json
import os
import sys
from contextlib import suppress

from tmfs.cli.terminal import Answer, Terminal
from tmfs.commands.dispatch import dispatch
from tmfs.commands.parse import Help, parse_command_line
from tmfs.commands.render.text import RED, paint
from tmfs.errors import TmfsError, from_os_error
from tmfs.paths import printable

_INTERRUPTED = 130


def _run(words: list[str]) -> int:
    as_json = "--json" in words[: words.index("--") if "--" in words else None]
    paged = False
    try:
        try:
            request = parse_command_line(words)
            as_json, paged = request.json, request.command.paged
            terminal = Terminal(request)
            if request.command.local:
                answer: Answer = dispatch(request.command, terminal, request.arguments)
            elif request.command.front:
                answer = request.command.load(request.command.front)(terminal, **request.arguments)
            else:
                answer = terminal.command(request.command.name, **request.arguments)
        except OSError as error:
            raise from_os_error(error) from None
    except Help as text:
        answer = Answer({"help": str(text)}, str(text))
    except TmfsError as error:
        if as_json:
            print(json.dumps({"error": error.to_json()}))
        else:
            label = paint(RED, f"tmfs: {error.code}:", Terminal.has_color(sys.stderr))
            print(label, "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return 1
    if paged and not as_json and sys.stdout.isatty():
        from tmfs.cli.pager import page

        if page(answer.text):
            return answer.status
    if as_json or answer.text:
        print(json.dumps(answer.data) if as_json else answer.text)
    return answer.status


def main() -> None:
    status = 1
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with suppress(BrokenPipeError):
            status = _run(sys.argv[1:])
            sys.stdout.flush()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    if status < 0:  # The command that was run died of a signal, so this process does too.
        import signal

        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)  # Nothing is left to flush, and Python's own exit is slow.
