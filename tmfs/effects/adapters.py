"""Having an adapter reverse an effect. Run as a program, this module is the adapter of an entry point."""

import json
import os
import signal
import subprocess
import sys
from contextlib import redirect_stdout, suppress
from importlib.metadata import entry_points
from typing import Any, Literal

import msgspec

from tmfs.settings import Settings
from tmfs.system.stamps import RUN_VARIABLE

_GROUP = "tmfs.effect_adapters"


class Answer(msgspec.Struct):
    """What an adapter prints when it has run."""

    status: Literal["compensated", "unknown"]
    note: str | None = None


class AdapterFailed(Exception):
    """An adapter did not run to a valid answer. The message says what went wrong."""


def adapters(settings: Settings) -> dict[str, tuple[str, ...]]:
    """The command line of each installed or configured adapter, by its name."""
    installed = {
        name: (sys.executable, "-P", "-m", __name__, name) for name in entry_points(group=_GROUP).names
    }
    return installed | settings.effect_adapters


def ask(settings: Settings, command: tuple[str, ...], request: dict[str, Any], cwd: str) -> Answer:
    """Run an adapter with the request on its standard input, and without tmfs's keys in its environment."""
    withheld = (RUN_VARIABLE, *settings.key_variables())
    environment = {name: value for name, value in os.environ.items() if name not in withheld}
    pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = [os.path.expanduser(word) for word in command]
    try:
        adapter = subprocess.Popen(words, cwd=cwd, env=environment, start_new_session=True, **pipes)
    except OSError as error:
        raise AdapterFailed(f"could not be started: {error.strerror}") from None
    with adapter:
        try:
            output, errors = adapter.communicate(
                json.dumps(request).encode(), settings.effect_timeout_ms / 1000
            )
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(adapter.pid, signal.SIGKILL)
            raise AdapterFailed(
                f"did not finish within effectTimeoutMs, {settings.effect_timeout_ms:,}"
            ) from None
    if adapter.returncode:
        said = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise AdapterFailed(f"exited with status {adapter.returncode}: {said}")
    try:
        return msgspec.json.decode(output, type=Answer)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise AdapterFailed(f"gave no valid answer ({error})") from None


def _serve_entry_point(name: str) -> None:
    with redirect_stdout(sys.stderr):
        answer = entry_points(group=_GROUP)[name].load()(json.load(sys.stdin))
    json.dump(answer, sys.stdout)


if __name__ == "__main__":
    _serve_entry_point(sys.argv[1])
