"""A tracked directory under test, with real processes behind it."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from scripted.dsh import until

from support import replies, trees
from tmfs import client, configuration
from tmfs.commands.parse import parse_command_line
from tmfs.errors import TmfsError
from tmfs.state import locate
from tmfs.system import mounts, processes

TMFS = [sys.executable, "-P", "-m", "tmfs"]


def cli(*words, cwd, **options):
    options = {"capture_output": True, "text": True, "timeout": 120, "errors": "surrogateescape"} | options
    done = subprocess.run([*TMFS, *map(str, words)], cwd=cwd, **options)
    assert "Traceback" not in str(done.stderr)
    return done


def await_exit(pids):
    running = list(map(processes.identify, pids))
    until(lambda: not any(map(processes.is_running, running)), 20)


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    await_exit([pid])


def await_new_server(space, old):
    """The pid of the file server that replaces `old`. Until then the kernel may still answer from its cache."""

    def serving():
        listed = any(mount.path == str(space.path) and not mount.is_dead() for mount in mounts.tmfs_mounts())
        return listed and (pid := space.pid("fileServer")) != old and pid

    return until(serving)


def open_files(pid):
    found = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            found.append(os.readlink(descriptor))
    return found


class Space:
    def __init__(self, path):
        self.path = Path(path)
        # Patterns for the warnings that a test provokes on purpose.
        self.expected_log = []
        self.damaged = False

    def __truediv__(self, name):
        return self.path / name

    def connect(self, *, create=False, here=False):
        directory = client.resolve_directory(str(self.path))
        return client.Connection(client.find_workspace(directory, create=create, here=here))

    def reply(self, *words):
        """A command line, sent straight to the socket: the same as `cli`, less a process to start."""
        request = parse_command_line(list(map(str, words)))
        with self.connect(
            create=request.command.creates, here=client.stays_here(request.arguments)
        ) as connection:
            params = {"arguments": request.arguments, "cwd": str(self.path), "session": request.session}
            reply = connection.call("command", name=request.command.name, **params)
        replies.check(request.command.name, reply["data"])
        return reply

    def do(self, *words):
        return self.reply(*words)["data"]

    def text(self, *words):
        return self.reply(*words)["text"]

    def refused(self, code, *words):
        """Expect a refusal that changes no file."""
        before = self.exact()
        with pytest.raises(TmfsError) as caught:
            self.do(*words)
        assert caught.value.code == code, str(caught.value)
        assert self.exact() == before
        return caught.value

    def cli(self, *words, **options):
        return cli(*words, cwd=self.path, **options)

    def json(self, *words):
        data = json.loads(self.cli("--json", *words).stdout)
        if "error" in data or "help" in data:
            return data
        return replies.check(parse_command_line(list(map(str, words))).command.name, data)

    def checkpoint(self):
        return self.do("checkpoint")["id"]

    def human(self, script, env=None):
        done = subprocess.run(
            ["bash", "-ec", script], cwd=self.path, env=env, capture_output=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout)

    @contextmanager
    def turn(self, session="agent", prompt="a turn", outcome="success"):
        """Yields a function that runs a shell script as one tool call, and returns the call's id."""
        with self.connect() as connection:
            begun = connection.call("begin_turn", session={"id": session, "agent": "test"}, prompt=prompt)
            self.notices = begun["notices"]
            names = []

            def call(script):
                names.append(name := f"call-{begun['turn']}-{len(names)}")
                info = {"name": name, "tool": "bash", "summary": os.fsencode(script).decode(errors="replace")}
                stamp = connection.call("begin_call", turn=begun["turn"], call=info)
                self.human(script, os.environ | {"TMFS_CALL": stamp})
                connection.call("end_call", stamp=stamp, outcome="success")
                return name

            try:
                yield call
            finally:
                connection.call("end_turn", turn=begun["turn"], outcome=outcome)

    def agent(self, *scripts, session="agent"):
        """One turn, with a tool call for each script."""
        with self.turn(session) as call:
            return [call(script) for script in scripts]

    def configure(self, **settings):
        state = client.find_workspace(str(self.path), create=True).state
        configuration.save(state, "workspace", configuration.read(state.settings) | settings, "a test")

    def fork(self, name="alt", checkpoint="latest"):
        return Space(self.do("fork", checkpoint, name)["path"])

    def exact(self):
        return trees.exact(self.path)

    def texts(self):
        return trees.texts(self.path)

    @property
    def state(self):
        return locate(client.resolve_directory(str(self.path))).state

    def pid(self, role):
        return self.do("status")["processes"].get(role)

    def _check_descriptors(self):
        """With nobody at work, no process holds a file of the workspace, the store or the quarantine."""
        status = self.do("status")
        pids = {*status["pids"], *(Space(path).pid("fileServer") for path in status["forks"].values())} - {
            None
        }
        leak = re.compile(f"{re.escape(str(self.path))}/|memfd:|/(upper|incoming|quarantine|scratch)/")

        def leaked():
            return [path for pid in pids for path in open_files(pid) if leak.search(path)]

        with suppress(TimeoutError):  # the kernel tells of a close a moment after it
            until(lambda: not leaked(), 5)
        assert leaked() == []

    def close(self):
        """Every stateful test ends with fsck, a clean log, and nothing left running or mounted."""
        if not self.path.exists() or locate(client.resolve_directory(str(self.path))) is None:
            return
        state = self.state
        try:
            if not self.damaged:
                self.do("fsck")
                self._check_descriptors()
        finally:
            await_exit(self.do("stop")["stopping"])
        assert not [mount for mount in mounts.tmfs_mounts() if mount.project == state.project]
        expected = "|".join([" INFO ", *self.expected_log])
        assert [
            line for line in Path(state.log).read_text().splitlines() if not re.search(expected, line)
        ] == []
        assert not [name for name in os.listdir(self.path) if name.startswith(".tmfs-")]
