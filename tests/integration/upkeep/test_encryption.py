"""Encryption at rest: what can be read, wrong keys, tampering, migration and rotation."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from support import trees
from support.space import kill

from tmfs.errors import TmfsError
from tmfs.store.sealing import Seal, Tampered
from tmfs.system import files

ROLES = ("state", "shadowStore", "quarantine")
SECRET_TREE = {"zebra-name.txt": "zebra-content\n", ".gitignore": "*.env\n", "zebra.env": "zebra-ignored\n"}
WORK = "echo zebra-new > zebra-name.txt; echo zebra-other > zebra.env; head -c 3000000 /dev/urandom > big"


def configure(**more):
    lines = [f'{role}EncryptionKeyEnv = "HISTORY_SEAL"' for role in ROLES]
    lines += [f'{role}EncryptionPreviousKeyEnv = "{more["previous"]}"' for role in ROLES if more]
    trees.build(Path.home(), {".config/tmfs/config.toml": "\n".join(lines)})


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("HISTORY_SEAL", "correct horse")


def stored(space):
    """Every file of the state, forks' own files apart."""
    found = trees.exact(space.state.directory, skip=("forks", "upper", "layers"))
    return {path: content for path, (mode, content) in found.items() if mode[0] == "-"}


def assert_unreadable(space):
    content = b"zebra-content\n"
    hashes = [hashlib.sha256(content), hashlib.sha1(content), hashlib.sha1(b"blob 14\0" + content)]
    telling = [
        b"zebra",
        b"correct horse",
        *(h.digest() for h in hashes),
        *(h.hexdigest()[2:].encode() for h in hashes),
    ]
    for path, data in stored(space).items():
        assert not [word for word in telling if word in data or word in path.encode()], path
        assert not data.startswith((b"\x28\xb5\x2f\xfd", zlib.compress(b"blob", 1)[:2] + b"K")), path


def test_everything_works_and_nothing_can_be_read(key, spaces):
    configure()
    space = spaces(SECRET_TREE)
    before = space.exact()
    with space.turn(prompt="zebra prompt") as call:
        call(WORK)
    big = (space / "big").read_bytes()
    fork = space.fork()
    assert (space / ".tm/checkpoints/c1/zebra-name.txt").read_text() == "zebra-content\n"
    assert (fork / "big").read_bytes() == (space / ".tm/latest/big").read_bytes() == big
    space.human("echo zebra-spooled > zebra-late")
    assert_unreadable(space)
    kill(space.pid("orchestrator"))
    assert "zebra-spooled" in space.text("blame", "zebra-late")
    (space / "zebra-late").unlink()
    space.do("undo")
    assert space.exact() == before
    space.do("prune", 0)
    assert_unreadable(space)
    environment = space.cli("run", "--", "env").stdout
    assert "TMFS_CALL" in environment and "correct horse" not in environment
    assert "correct horse" not in "".join(
        space.cli(c).stdout for c in ("config", "doctor", "status", "storage")
    )


@pytest.mark.parametrize(
    ("role", "code"),
    list(zip(ROLES, ("DAG_STATE_KEY_INVALID", "SHADOW_KEY_INVALID", "QUARANTINE_KEY_INVALID"), strict=True)),
)
def test_a_missing_or_wrong_key_changes_nothing(key, spaces, monkeypatch, role, code):
    space = spaces(SECRET_TREE, mount=None)
    space.cli("config", f"{role}EncryptionKeyEnv", "UNSET_VARIABLE")
    space.refused(code, "mount")
    assert not os.path.exists(space.state.ledger)
    space.cli("config", f"{role}EncryptionKeyEnv", "HISTORY_SEAL")
    space.do("mount")
    space.agent(WORK)
    space.cli("unmount")
    before = stored(space)
    for wrong in ("", "wrong horse"):
        with monkeypatch.context() as patched:
            patched.setenv("HISTORY_SEAL", wrong)
            space.refused(code, "undo")
            assert space.cli("doctor").returncode == 1
    space.cli("config", f"{role}EncryptionKeyEnv", "--unset")
    space.refused(code, "mount")
    space.cli("config", f"{role}EncryptionKeyEnv", "HISTORY_SEAL")
    assert stored(space) == before
    space.do("undo")
    assert space.texts() == SECRET_TREE


def flip(path, offset):
    content = bytearray(Path(path).read_bytes())
    content[offset] ^= 1
    Path(path).write_bytes(content)


def test_tampering_is_found(key, spaces):
    configure()
    space = spaces(SECRET_TREE)
    space.damaged = True
    space.expected_log.append("WARNING")
    older = list(Path(space.state.sealed_store).glob("objects/*/*"))
    space.agent(WORK)
    (kept,) = Path(space.state.quarantine).iterdir()
    flip(kept, -1)
    assert "authentication" in space.do("undo", "--preview")["notKept"][0]["reason"]
    for path in older:
        flip(path, 25)
    space.refused("STORE_DAMAGED", "undo")
    assert "authentication" in str(space.refused("STORE_DAMAGED", "fsck"))
    space.cli("unmount")
    ledger = Path(space.state.sealed_ledger)
    whole = ledger.read_bytes()
    for path in ledger.parent.glob("ledger.sealed-*"):
        path.rename(path.with_name("aside" + path.name))
    flip(ledger, 200)
    space.expected_log.append("the ledger is damaged")
    space.refused("LEDGER_DAMAGED", "list")
    ledger.write_bytes(whole)
    for path in ledger.parent.glob("aside*"):
        path.rename(path.with_name(path.name.removeprefix("aside")))


@pytest.mark.parametrize("size", [0, 1, 1 << 16, (1 << 17) + 1])
def test_a_stream_cannot_be_cut_or_moved(size):
    seal, content = Seal(bytes(32)), os.urandom(size)
    sealed = b"".join(seal.stream([content[:5], content[5:]], b"name"))

    def opened(data, name=b"name"):
        return b"".join(seal.open_stream(files.as_file(iter([data])), name))

    assert opened(sealed) == content
    for broken in (sealed[:-1], sealed[:16], sealed[: -(size % (1 << 16) + 21)]):
        with pytest.raises(Tampered):
            opened(broken)
    with pytest.raises(Tampered):
        opened(sealed, b"other")


def start_and_die(space, step):
    """Start an orchestrator that is killed at its Nth change of a name. False if it got through them all."""
    script = f"""
import os, sys
from tmfs.daemon.orchestrator import Orchestrator
from tmfs.state import State
count = 0
def watch(event, arguments):
    global count
    if event in ("os.rename", "os.remove", "os.truncate"):
        count += 1
        if count == {step}:
            os.kill(os.getpid(), 9)
sys.addaudithook(watch)
Orchestrator(State({space.state.directory!r}), {str(space.path)!r})
"""
    status = subprocess.run([sys.executable, "-c", script], timeout=60).returncode
    assert status in (0, -signal.SIGKILL)
    return status != 0


def test_a_plain_history_is_migrated_through_any_number_of_kills(key, spaces):
    space = spaces(SECRET_TREE)
    before = space.exact()
    space.agent(WORK)
    fork = space.fork()
    fork.human("echo in-fork > made")
    expected = fork.exact()
    configure()
    space.refused("RESTART_NEEDED", "checkpoint")
    space.cli("unmount")
    kills = next(count for count in range(100) if not start_and_die(space, 2 + count))
    assert kills > 4
    space.do("mount")
    assert space.do("shadow-migrate")["migrated"] and space.do("quarantine-migrate")["entries"] == 1
    assert_unreadable(space)
    assert fork.exact() == expected
    space.do("undo")
    assert space.exact() == before


def test_rotation_survives_a_kill(key, spaces, monkeypatch):
    configure()
    space = spaces(SECRET_TREE)
    space.agent(WORK)
    space.cli("unmount")
    monkeypatch.setenv("HISTORY_SEAL", "battery staple")
    monkeypatch.setenv("FORMER", "correct horse")
    configure(previous="FORMER")
    keyring = json.loads(Path(space.state.keyring).read_text())
    assert start_and_die(space, 1)
    assert json.loads(Path(space.state.keyring).read_text()) == keyring
    space.do("mount")
    space.cli("unmount")
    configure()
    with monkeypatch.context() as patched, pytest.raises(TmfsError, match="not the one"):
        patched.setenv("HISTORY_SEAL", "correct horse")
        space.do("list")
    space.do("undo")
    assert space.texts() == SECRET_TREE
