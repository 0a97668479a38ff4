"""Running a program in the foreground, as if it were this process."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, TextIO

from tmfs.cli.terminal import withheld
from tmfs.paths import printable
from tmfs.running.environment import status_of
from tmfs.system import files, namespaces

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
FORWARDED = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Child:
    """A program that shares this process's terminal, and gets the signals that are sent to it."""

    def __init__(
        self, words: list[str], place: dict[str, Any], variables: dict[str, str], stdout: TextIO | None = None
    ) -> None:
        """Start the program in the directory that `attach` replied with, which is `place`."""
        self.process: subprocess.Popen[bytes] | None = None
        # The signals that were sent to this process since.
        self.received: list[int] = []
        self._early: list[int] = []
        for number in FORWARDED:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, lambda number, frame: self._forward(number))
        environment = {name: value for name, value in os.environ.items() if name not in withheld}
        environment |= place["variables"] | variables | {"PWD": place["cwd"]}
        try:
            self.process = _start(
                words, place, cwd=place["cwd"], env=environment, stdout=stdout, close_fds=False
            )
        except OSError as error:
            print(f"tmfs: cannot run {printable(words[0])}: {error.strerror}", file=sys.stderr)
            self._failure = status_of(error)
        else:
            for early in self._early:
                self.process.send_signal(early)

    def _forward(self, number: int) -> None:
        self.received.append(number)
        if self.process is None:
            self._early.append(number)
        elif number not in _FROM_KEYBOARD or not _in_foreground():  # Or the terminal has sent it already.
            self.process.send_signal(number)

    def wait(self) -> int:
        return self.process.wait() if self.process else self._failure


def _start(words: list[str], place: dict[str, Any], **options: Any) -> "subprocess.Popen[bytes]":
    for note in place.get("notes", ()):
        print(f"tmfs: {printable(note)}", file=sys.stderr)
    if native := place.get("native"):
        try:
            return subprocess.Popen(words, preexec_fn=lambda: namespaces.bind_privately(**native), **options)
        except subprocess.SubprocessError:
            print(
                "tmfs: this system allows no user namespace, so nativePaths go through the mount.",
                file=sys.stderr,
            )
    return subprocess.Popen(words, **options)


def _in_foreground() -> bool:
    with suppress(OSError), files.opened("/dev/tty", os.O_RDONLY) as terminal:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    return False
