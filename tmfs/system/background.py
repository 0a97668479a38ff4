"""Starting tmfs's own long-lived processes, and their log."""

import json
import logging
import logging.handlers
import os
import re
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tmfs.errors import TmfsError
from tmfs.system.stamps import OWN_STAMP, RUN_VARIABLE

_LOG_BYTES = 4 << 20
_started: dict[int, "subprocess.Popen[bytes]"] = {}


class Starting:
    """A module that is starting as a detached process. It does its imports while its arguments are made ready."""

    def __init__(self, module: str, log: str, after_exit: Callable[[], None] = lambda: None) -> None:
        self._module, self._log = module, log
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "DSH_"))}
        environment[RUN_VARIABLE] = OWN_STAMP
        with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as errors:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", "-m", module],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd="/",
                env=environment,
                start_new_session=True,
            )

        _started[self._process.pid] = self._process

        def reap() -> None:
            self._process.wait()
            after_exit()

        threading.Thread(target=reap, daemon=True).start()

    def begin(self, arguments: dict[str, Any]) -> None:
        """Wait until it reports that it is ready. The arguments go through a pipe, since they may hold keys."""
        process = self._process
        assert process.stdin is not None and process.stdout is not None
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(json.dumps(arguments).encode())
        with process.stdout:
            line = process.stdout.readline()
        if line == b"null\n":
            return
        process.wait()
        if line:
            raise TmfsError.from_json(json.loads(line))
        hint = f"The cause is at the end of {self._log}."
        raise TmfsError("START_FAILED", f"{self._module} stopped as it started.", hint)

    def abandon(self) -> None:
        with self._process:
            self._process.kill()


def left_in_good_order(pid: int) -> bool:
    """Whether a process that has ended was started by this one, and exited with status 0."""
    process = _started.pop(pid, None)
    return process is not None and process.wait() == 0


def report_start(error: TmfsError | None = None) -> None:
    """Answer the `begin` that is waiting for this process."""
    try:
        os.write(1, json.dumps(error and error.to_json()).encode() + b"\n")
    except BrokenPipeError:
        logging.getLogger(__name__).info("the starter did not wait")
    os.dup2(2, 1)


class _Formatter(logging.Formatter):
    # Set when the state is encrypted: the values in a message may be file names or commands.
    discreet = False

    def format(self, record: logging.LogRecord) -> str:
        if self.discreet:
            record.msg, record.args = re.sub("%[sdr]", "…", str(record.msg)), ()
        return super().format(record)

    def formatException(self, info: Any) -> str:
        # Without source lines: the source may lie under the very mount that this process serves.
        frames = [f"  {frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_tb(info[2])]
        inner = [self.formatException((None, e, e.__traceback__)) for e in getattr(info[1], "exceptions", ())]
        return "\n".join([*frames, type(info[1]).__name__ if self.discreet else repr(info[1]), *inner])


class _Handler(logging.handlers.WatchedFileHandler):
    """Drops a line that cannot be written, so that a full disk or a deleted directory stops nothing."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:
        pass


def log_no_values() -> None:
    _Formatter.discreet = True


def log_to(path: str, role: str) -> None:
    if os.path.exists(path) and os.path.getsize(path) > _LOG_BYTES:
        os.replace(path, path + ".old")
    handler = _Handler(path, errors="backslashreplace")
    handler.setFormatter(_Formatter(f"%(asctime)s %(levelname)s {role}[%(process)d] %(message)s"))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
