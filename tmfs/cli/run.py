"""`tmfs run`: any command as one turn."""

import os
import shlex
import shutil
import subprocess
import sys

from tmfs.api import running_turn
from tmfs.cli.child import Child
from tmfs.cli.terminal import Answer, Terminal
from tmfs.errors import TmfsError


def run(terminal: Terminal, words: list[str]) -> Answer:
    if not words:
        raise TmfsError("BAD_REQUEST", "There is no command to run.", "For example: tmfs run -- make format")
    place = terminal.command("attach", native=True).data
    _, location = terminal.locate()
    with running_turn(location, "run", terminal.request.session, shlex.join(words)) as turn:
        # Standard output is to be one JSON object, so the command's own goes to standard error.
        status = Child(
            _on_its_own(words), place, turn.variables, sys.stderr if terminal.request.json else None
        ).wait()
        os.chdir("/")
        if status > 0:
            turn.fail(f"exit status {status}")
        elif status < 0:
            turn.abort()
    if turn.warning:
        print(f"tmfs: {turn.warning}", file=sys.stderr)
    return Answer({"session": turn.session, "status": status, "gap": turn.gap}, status=status)


def _on_its_own(words: list[str]) -> list[str]:
    """Keep Codex off its shared daemon, which would write under the stamp of whichever turn started it."""
    if os.path.basename(words[0]) != "codex" or not shutil.which(words[0]):
        return words
    if any(word.startswith(("--no-daemon", "--remote")) for word in words):
        return words
    offered = subprocess.run([words[0], "--help"], stdin=subprocess.DEVNULL, capture_output=True).stdout
    return [words[0], "--no-daemon", *words[1:]] if b"--no-daemon" in offered else words
