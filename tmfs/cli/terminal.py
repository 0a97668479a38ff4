"""What a command that runs in the `tmfs` process is given."""

import os
import sys
from typing import Any, NamedTuple, TextIO

from tmfs import client
from tmfs.commands.parse import Request
from tmfs.commands.table import COMMANDS
from tmfs.errors import TmfsError
from tmfs.paths import printable
from tmfs.state import Location

# The environment variables that hold encryption keys. No child process gets them.
withheld: set[str] = set()
# These commands say each time why an older file server is still running.
_REMINDERS = ("status", "doctor", "mount")


class Answer(NamedTuple):
    """What a command prints, as JSON and as text, and how the process exits."""

    data: dict[str, Any]
    text: str = ""
    # It is negative for a signal, as in `subprocess`.
    status: int = 0


class Terminal:
    """The parsed command line, and the way from it to the orchestrator."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self._progress_shown = False

    @staticmethod
    def has_color(stream: TextIO) -> bool:
        return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"

    def locate(self, *, create: bool = False, here: bool = False) -> tuple[str, Location]:
        directory = client.resolve_directory(self.request.directory)
        return directory, client.find_workspace(directory, create=create, here=here)

    def command(self, name: str, /, **arguments: object) -> Answer:
        """Run a command in the orchestrator."""
        command = COMMANDS[name]
        upgrading = client.Upgrading(
            _tell, steps_aside=True, reminds=name in _REMINDERS, insists=name == "mount"
        )
        try:
            directory, location = self.locate(create=command.creates, here=client.stays_here(arguments))
            connection = client.Connection(location, self._show_progress, upgrading)
        except TmfsError as error:
            if command.fallback is None:
                raise
            answer: Answer = command.load(command.fallback)(self, error)
            return answer
        with connection:
            try:
                reply = connection.call(
                    "command",
                    name=name,
                    arguments=arguments,
                    cwd=directory,
                    session=self.request.session,
                    color=self.has_color(sys.stdout),
                )
            finally:
                if self._progress_shown and sys.stderr.isatty():
                    print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        withheld.update(reply["data"].get("keyVariables", ()))
        answer = Answer(reply["data"], reply["text"], int(reply["data"].get("ok") is False))
        return self._with_conversation(answer, directory) if answer.data.get("forkPoint") else answer

    def _with_conversation(self, restored: Answer, directory: str) -> Answer:
        """Take the conversation back too. The files are restored by now, so a failure is only reported."""
        from tmfs.cli import conversations

        point = restored.data["forkPoint"]
        try:
            forked = conversations.fork(point, directory)
            in_session = self.request._replace(session=restored.data["session"], directory=directory)
            Terminal(in_session).command("continue-in", new=forked.session)
        except (conversations.NotForked, TmfsError) as error:
            more: dict[str, object] = {"notForked": str(error)}
            line = f"The conversation stays where it is, since it could not be forked: {error}"
        else:
            more = {"session": forked.session, "forked": True, "resume": forked.command}
            line = f"To go on from the end of turn {point['turn']} in the conversation too: {forked.command}"
        return Answer(restored.data | more, f"{restored.text}\n{printable(line)}")

    def _show_progress(self, count: int) -> None:
        if sys.stderr.isatty():
            print(f"\rTaking a checkpoint: {count:,} files", end="", file=sys.stderr, flush=True)
        elif not self._progress_shown:
            print(f"Taking a checkpoint: {count:,} files so far", file=sys.stderr, flush=True)
        self._progress_shown = True


def _tell(note: str) -> None:
    print(f"tmfs: {printable(note)}", file=sys.stderr, flush=True)
