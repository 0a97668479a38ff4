"""Sending long output through the user's pager."""

import os
import signal
import subprocess
import sys

# The shell's exit statuses for a program that it could not start.
_NOT_STARTED = (126, 127)


def page(text: str) -> bool:
    """Returns False if the text fits the terminal or there is no pager, so that it is still to be printed."""
    program = os.environ.get("TMFS_PAGER", os.environ.get("PAGER", "less")).strip()
    rows = os.get_terminal_size().lines
    if not program or os.environ.get("TERM") == "dumb" or text.count("\n") + 1 < rows:
        return False
    # As in Git, `less` is told to pass colours on and to leave the text on the screen.
    environment = {"LESS": "FRX", **os.environ}
    with subprocess.Popen(program, shell=True, stdin=subprocess.PIPE, env=environment) as pager:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the pager's to act on.
        pager.communicate(f"{text}\n".encode(sys.stdout.encoding, "backslashreplace"))
    return pager.returncode not in _NOT_STARTED
