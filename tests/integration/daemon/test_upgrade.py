"""This release meets the real processes of the first one, and the other way round."""

import io
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import closing, contextmanager

import pytest
from scripted.dsh import until
from support import CHECKOUT
from support.space import Space, await_exit, cli, kill

from tm_plugin.hooks.install import hook_command
from tmfs import __version__, api, client
from tmfs.errors import TmfsError
from tmfs.protocol import versions
from tmfs.system import processes
from tmfs.system.channel import Channel

FIRST_RELEASE = "74cbbc5"
ORCHESTRATOR = f"Replaced the orchestrator of tmfs 0.1.0 with {__version__}."
FILE_SERVER = f"Replaced the file server of tmfs 0.1.0 with {__version__}."


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    command = ["git", "-c", "safe.directory=*", "archive", FIRST_RELEASE, "tmfs", "tests/support/faults"]
    archive = subprocess.run(command, cwd=CHECKOUT, capture_output=True)
    assert archive.returncode == 0, f"these tests need commit {FIRST_RELEASE}: run `git fetch --unshallow`"
    directory = tmp_path_factory.mktemp("first-release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(directory, filter="data")
    subprocess.run([sys.executable, "-m", "compileall", "-q", directory], check=True)
    return directory


class Old:
    """An installation of the first release, and a project for it to mount."""

    def __init__(self, source, space):
        self.source, self.space = source, space
        self.env = {"PYTHONPATH": str(source)}

    def run(self, *words, **options):
        return cli("-C", self.space.path, *words, cwd="/", env=os.environ | self.env, **options)

    def do(self, *words):
        done = self.run("--json", *words)
        assert done.returncode == 0, done.stdout
        return json.loads(done.stdout)

    def mount(self):
        self.do("mount")
        self.processes = self.do("status")["processes"]
        assert version_of(self.space) == "0.1.0"

    def uninstall(self):
        """As after a real upgrade, the running processes can import nothing more."""
        shutil.rmtree(self.source)

    @contextmanager
    def started(self, *words):
        command = [sys.executable, "-P", "-m", "tmfs", "-C", self.space.path, *words]
        with talking(command, cwd="/", env=os.environ | self.env) as process:
            yield process


@pytest.fixture
def old(first_release, spaces, tmp_path):
    return Old(shutil.copytree(first_release, tmp_path / "old"), spaces(mount=None))


@contextmanager
def talking(command, **options):
    """Run a program that prints a line when it is ready, and goes on when its input is closed."""
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options) as process:
        assert process.stdout.readline()
        yield process
    assert process.returncode == 0


def version_of(space):
    with closing(Channel(space.state.socket)) as channel:
        return channel.greeting["version"]


def new_status(space):
    done = cli("-C", space.path, "--json", "status", cwd="/")
    assert done.returncode == 0, done.stdout
    return json.loads(done.stdout)["processes"], done.stderr


def test_an_idle_project_and_its_forks_are_replaced_with_nothing_lost(old):
    space = old.space
    old.mount()
    before = space.exact()
    old.do("run", "--", "sh", "-c", "rm -r .env data; echo agent > app.py")
    fork = Space(old.do("fork", "latest", "alt")["path"])
    fork.human("echo forked > made; rm notes.txt")
    in_fork, fork_server = fork.exact(), old.do("-C", fork.path, "status")["processes"]["fileServer"]
    space.human("touch spooled")
    old.uninstall()

    done = space.cli("status")  # The command itself is inside the mount.
    assert done.stderr.splitlines() == [f"tmfs: {ORCHESTRATOR}", f"tmfs: {FILE_SERVER}"]
    await_exit([*old.processes.values(), fork_server])
    assert space.cli("status").stderr == ""
    assert space.do("blame", "spooled")["writes"][0]["command"] == "touch spooled"
    assert fork.exact() == in_fork and fork.do("status")["mounted"]
    space.human("rm spooled")
    space.do("undo")
    assert space.exact() == before


def test_a_running_turn_keeps_its_server_and_all_its_writes(old):
    space = old.space
    old.mount()
    before = space.exact()
    with old.started("run", "--", "sh", "-c", "rm .env; echo ready; cat; rm -r data; echo late > app.py"):
        old.uninstall()
        now, said = new_status(space)
        assert ORCHESTRATOR in said and "because a turn is running" in said
        assert now["fileServer"] == old.processes["fileServer"]
        # The old server would exit on any setting that it does not know.
        space.configure(preservePaths=["elsewhere"])
        checkpoint = space.checkpoint()
        assert (space / ".tm/checkpoints" / checkpoint / "notes.txt").read_text() == "notes\n"
    now, said = new_status(space)
    assert FILE_SERVER in said and now["fileServer"] != old.processes["fileServer"]
    assert space.do("list", "1")["checkpoints"][0]["outcome"] == "success"
    space.do("undo")
    assert space.exact() == before


def test_locks_and_shells_are_not_cut_off(old):
    space = old.space
    old.mount()
    locking = "import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('BEGIN EXCLUSIVE'); print(flush=True); sys.stdin.read()"
    with talking(["sh", "-c", "echo ready; cat; echo late > by-shell"], cwd=space.path) as shell:
        with talking([sys.executable, "-c", locking, space / "app.db"], cwd="/") as database:
            said = cli("-C", space.path, "mount", cwd="/").stderr
            assert f"(pid {database.pid})" in said and FILE_SERVER not in said
            other = sqlite3.connect(space / "app.db", timeout=0)
            with closing(other), pytest.raises(sqlite3.OperationalError):
                other.execute("BEGIN EXCLUSIVE")
        now, said = new_status(space)
        assert f"sh (pid {shell.pid})" in said and 'tmfs mount && cd "$PWD"' in said
        assert now["fileServer"] == old.processes["fileServer"]
        said = cli("-C", space.path, "mount", cwd="/").stderr
        assert FILE_SERVER in said and f"sh (pid {shell.pid})" in said
    await_exit([old.processes["fileServer"]])
    assert (space / ".tm/checkpoints" / space.checkpoint() / "by-shell").read_text() == "late\n"


def test_a_hook_without_the_key_upgrades_an_encrypted_project(old):
    space = old.space
    space.configure(stateEncryptionKeyEnv="OLD_KEY", shadowStoreEncryptionKeyEnv="OLD_KEY")
    old.env["OLD_KEY"] = "a key that only the old processes have"
    old.mount()
    before = space.exact()
    old.do("run", "--", "rm", ".env", "app.py")
    old.uninstall()
    payload = json.dumps({"session_id": "s", "cwd": str(space.path), "hook_event_name": "Stop"})
    done = subprocess.run(["sh", "-c", hook_command("claude")], input=payload, text=True, capture_output=True)
    assert json.loads(done.stdout) == {"systemMessage": f"tmfs: {ORCHESTRATOR} {FILE_SERVER}"}
    space.do("undo")
    assert space.exact() == before


def test_the_old_orchestrator_stays_if_the_new_one_could_not_open_the_history(old):
    old.mount()
    old.space.configure(stateEncryptionKeyEnv="NOT_EXPORTED")
    assert "DAG_STATE_KEY_INVALID" in old.space.cli("list").stderr
    assert version_of(old.space) == "0.1.0"
    old.space.configure(stateEncryptionKeyEnv="")


def test_the_api_takes_over_a_restore_that_the_old_release_left_half_done(old, tmp_path, caplog):
    space, fault = old.space, tmp_path / "fault.json"
    old.env = {"PYTHONPATH": f"{old.source}:{old.source}/tests/support/faults", "TMFS_TEST_FAULT": str(fault)}
    old.mount()
    before = space.exact()
    old.do("run", "--", "sh", "-c", "rm .env; echo agent > app.py; touch made")
    after = space.exact()
    fault.write_text(json.dumps({"step": "move_conversation", "run": "kill -9 $PPID"}))
    assert "ORCHESTRATOR_LOST" in old.run("undo").stderr
    assert any(name.startswith(".tmfs-") for name in os.listdir(space.path))
    workspace = api.Workspace(space.path)
    assert FILE_SERVER in caplog.text and space.exact() == after
    workspace.undo()
    assert space.exact() == before


def test_an_old_client_works_with_new_processes_and_never_replaces_them(old):
    space = old.space
    running = space.do("mount") and space.do("status")["processes"]
    old.do("run", "--", "touch", "made")
    assert old.do("status")["processes"] == running
    kill(running["orchestrator"])
    assert "STORE_TOO_NEW" in old.run("list").stderr
    assert space.pid("fileServer") == running["fileServer"]
    assert space.do("blame", "made")["writes"][0]["turn"] == 1


def test_a_client_too_old_to_talk_is_told_so(space, monkeypatch):
    running = space.do("status")["processes"]
    with monkeypatch.context() as patch:
        patch.setattr(versions, "CLIENT_PROTOCOL", 0)
        with pytest.raises(TmfsError, match=f"Use tmfs {__version__} or later"):
            space.connect()
    with closing(Channel(space.state.socket)) as channel:
        channel.send({"id": 1, "protocol": 99, "method": "announce"})
        assert channel.receive()["error"]["code"] == "VERSION_MISMATCH"
    assert space.do("status")["processes"] == running


@contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        until(lambda: processes.stat_fields(pid)[0] == b"T")
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_stopped_orchestrator_gets_a_message(space):
    pid = space.pid("orchestrator")
    with space.connect() as connected, stopped(pid):
        commands = [[sys.executable, "-m", "tmfs", name] for name in ("status", "doctor", "unmount")]
        options = {"cwd": space.path, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        waiting = [subprocess.Popen(command, **options) for command in commands]
        with pytest.raises(TmfsError, match=f"kill -CONT {pid}"):
            connected.call("announce", session={"id": "s", "agent": "test"})
        for process in waiting:
            assert f"kill -CONT {pid}" in process.communicate(timeout=60)[0] and process.returncode == 1
    assert space.do("status")["mounted"]


def test_a_busy_orchestrator_is_waited_for(space, monkeypatch):
    """It waits for its file server, and so uses no CPU, for many more checks than would find it stopped."""
    server, checks = space.pid("fileServer"), []
    connection = client.Connection(client.find_workspace(str(space.path)))
    stat_fields = processes.stat_fields

    def check(pid):
        checks.append(pid)
        if len(checks) == 30:
            os.kill(server, signal.SIGCONT)
        return stat_fields(pid)

    with connection, stopped(server), monkeypatch.context() as patch:
        patch.setattr(processes, "stat_fields", check)
        patch.setattr("tmfs.system.channel._CHECK_SECONDS", 0.01)
        assert connection.call("command", name="checkpoint", cwd=str(space.path))["data"]["id"]
    assert len(checks) >= 30
