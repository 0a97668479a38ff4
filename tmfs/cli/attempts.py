"""`tmfs try`, and its live progress."""

import os
import re
import signal
import sys
import time
from contextlib import suppress

from tmfs.api import running_turn
from tmfs.cli.terminal import Answer, Terminal
from tmfs.commands.render.text import width_of
from tmfs.paths import printable
from tmfs.protocol.replies.attempts import Stage
from tmfs.running.attempts import Attempt, Try

_STOPPING = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
_ESCAPE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")


def attempt(terminal: Terminal, words: list[str], count: int = 3, check: str | None = None) -> Answer:
    directory, location = terminal.locate(create=True)
    terminal.command("attach")
    whole, received = Try(location, directory, words, count, check), []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        for each in whole.attempts:
            each.stopping.set()

    for number in _STOPPING:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, stop)
    for note in whole.begun["notes"]:
        print(f"tmfs: {printable(note)}", file=sys.stderr)
    is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not terminal.request.json
    progress = _Board(whole.attempts) if is_live else _Stream(whole.attempts)
    whole.run(running_turn, progress.refresh)
    progress.finish()
    result, text = whole.result(color=terminal.has_color(sys.stdout))
    return Answer(
        dict(result),
        text,
        -received[0] if received else int(not any(a["passed"] for a in result["attempts"])),
    )


class _Output:
    """Follows an attempt's log."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.name = attempt.place["branch"]
        self._offset = 0

    def new_lines(self, *, unfinished: bool = False) -> list[str]:
        text = b""
        with (
            suppress(FileNotFoundError),
            open(self.attempt.place["log"], "rb") as log,
        ):  # It may not have begun.
            log.seek(self._offset)
            text = log.read()
        text = text if unfinished else text[: max(text.rfind(b"\n"), text.rfind(b"\r")) + 1]
        self._offset += len(text)
        return [printable(line) for line in _ESCAPE.sub(b"", text).splitlines()]


class _Stream:
    """Passes on every line of output under its attempt's name, for a log or a pipe."""

    def __init__(self, attempts: list[Attempt]) -> None:
        self._stages: dict[_Output, Stage | None] = dict.fromkeys(map(_Output, attempts))

    def refresh(self) -> None:
        for output, shown in self._stages.items():
            stage = self._stages[output] = output.attempt.stage
            lines = [
                f"[{output.name}] {line}"
                for line in output.new_lines(unfinished=stage != shown and bool(shown))
            ]
            if stage != shown:
                lines.insert(len(lines) if shown else 0, f"tmfs: {output.name} is {stage}")
            sys.stderr.writelines(f"{line}\n" for line in lines)
        sys.stderr.flush()

    def finish(self) -> None:
        self.refresh()


class _Board:
    """Keeps one line of the terminal up to date for each attempt."""

    def __init__(self, attempts: list[Attempt]) -> None:
        self._last_lines = dict.fromkeys(map(_Output, attempts), "")
        self._began = time.monotonic()
        self._drawn = 0

    def refresh(self) -> None:
        columns, rows = os.get_terminal_size(sys.stderr.fileno())
        lines = [f"{int(time.monotonic() - self._began)} s. Ctrl-C stops them, and keeps their work."]
        for output, last in self._last_lines.items():
            last = self._last_lines[output] = next(filter(str.strip, reversed(output.new_lines())), last)
            lines.append(f"  {output.name}  {output.attempt.stage:8}  {last.strip().expandtabs(1)}")
        self._draw([_cut(line, (columns or 80) - 1) for line in lines[: (rows or 24) - 1]])

    def finish(self) -> None:
        self._draw([])

    def _draw(self, lines: list[str]) -> None:
        upward = f"\x1b[{self._drawn}A" if self._drawn else ""
        body = "".join(f"{line}\x1b[K\n" for line in lines)
        print(f"\r{upward}{body}\x1b[J", end="", file=sys.stderr, flush=True)
        self._drawn = len(lines)


def _cut(line: str, columns: int) -> str:
    """A line that wrapped would throw off the count of those to redraw."""
    line = line[:columns]
    while width_of(line) > columns:
        line = line[:-1]
    return line
