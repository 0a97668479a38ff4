"""`tmfs exec` and `tmfs bisect`."""

import os
import signal
import sys

from tmfs.cli.child import FORWARDED, Child
from tmfs.cli.terminal import Answer, Terminal, withheld
from tmfs.commands.render.text import BOLD, paint
from tmfs.paths import printable
from tmfs.protocol.replies.trials import Place
from tmfs.running.environment import Invocation
from tmfs.running.trials import Runner, Trials


class _Stopped(Exception):
    """This process was sent the signal that is the argument."""


def execute(terminal: Terminal, checkpoint: str, words: list[str]) -> Answer:
    result = _trials(terminal, lambda *given: _child(terminal, *given).wait()).execute(checkpoint, words)
    return Answer(dict(result), status=result["status"])


def bisect(terminal: Terminal, words: list[str], good: str | None = None) -> Answer:
    handlers = {number: signal.getsignal(number) for number in FORWARDED}

    def run(invocation: Invocation, place: Place) -> int:
        heading = f"tmfs: testing {printable(place['moment'])}"
        print(paint(BOLD, heading, terminal.has_color(sys.stderr)), file=sys.stderr, flush=True)
        child = _child(terminal, invocation, place)
        status = child.wait()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if child.received:  # A test runner catches Ctrl-C and exits as if a test had failed.
            raise _Stopped(child.received[0])
        return status

    try:
        result, text = _trials(terminal, run).bisect(words, good)
    except _Stopped as stopped:
        return Answer({"ok": False, "culprit": None, "suspects": [], "steps": 0}, status=-stopped.args[0])
    return Answer(dict(result), text, int(not result["ok"]))


def _trials(terminal: Terminal, run: Runner) -> Trials:
    directory, location = terminal.locate()
    return Trials(location, directory, run, color=terminal.has_color(sys.stdout))


def _child(terminal: Terminal, invocation: Invocation, place: Place) -> Child:
    withheld.update(os.environ.keys() - invocation.variables.keys())
    where = {"cwd": invocation.cwd, "variables": invocation.variables, "notes": place["notes"]}
    return Child(invocation.words, where, {}, sys.stderr if terminal.request.json else None)
