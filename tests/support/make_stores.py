"""Write tests/stores/format-N.tar.xz: a small history on each engine, and what it must give back.

PYTHONPATH=tests:scripts .venv/bin/python -m support.make_stores
"""

import json
import os
import shutil
import tarfile
from pathlib import Path

from support import trees
from support.space import Space, await_exit, kill
from tmfs.ledger.database import FORMAT_VERSION

KEY = {"STORE_FIXTURE_KEY": "not a secret"}
START = {
    "a.txt": trees.lines(),
    "src/b": "b\n",
    ".gitignore": ".env\n*.bin\n",
    ".env": "kept\n",
    b"caf\xe9": "bytes",
}


def summary(path):
    return {
        name: [mode, None if content is None else os.fsdecode(content)]
        for name, (mode, content) in trees.exact(path).items()
    }


def make_later_work(space, engine):
    """What format 2 added: overwritten ranges of a large file, and an agent's work in a repository."""
    space.human("head -c 1100K /dev/zero > large.bin")
    before = space.checkpoint()
    space.agent("printf patched | dd of=large.bin bs=1 seek=5000 conv=notrunc status=none", session="later")
    space.human("rm large.bin")
    if engine == "git":
        space.agent("git add a.txt; git -c user.name=a -c user.email=a commit -qm agent", session="later")
    return {"large": before}


def make(top, engine):
    space = Space(top / engine / "project")
    trees.build(space.path, START)
    space.human(
        "chmod 600 src/b; ln -s a.txt link; mkdir empty"
        + "; git init -q --template= -b main" * (engine == "git")
    )
    roles = ("state", "shadowStore", "quarantine") if engine == "sealed" else ()
    forever = dict.fromkeys(["retentionMaxAgeMs", "ledgerMaxAgeMs", "toolCheckpointMaxAgeMs"], 0)
    space.configure(**forever, **{f"{role}EncryptionKeyEnv": "STORE_FIXTURE_KEY" for role in roles})
    space.do("mount")
    space.do("checkpoint", "-m", "start")
    expected = {"start": summary(space.path)}
    space.agent("echo more >> a.txt; mv src lib", "echo lost > .env")
    space.do("external-record", "latest", "db", "insert", "--failure", "a row stays")
    space.agent("rm a.txt")
    space.do("undo")
    fork = space.fork("alt", "start")
    fork.agent("mv src moved; rm link; echo fork >> a.txt", session="other")
    expected["fork"] = summary(fork.path)
    ids = os.listdir(space / ".tm/checkpoints")
    expected["checkpoints"] = {id: summary(space / ".tm/checkpoints" / id) for id in ids}
    space.do("prune")  # which removes nothing, and shortens the ledger's log
    expected["later"] = make_later_work(space, engine)
    space.checkpoint()
    # Killed, so that the spool, the intake log and the ledger's log are in the archive too.
    state, servers = space.state, [fork.pid("fileServer"), space.pid("fileServer")]
    kill(space.pid("orchestrator"))
    space.human("echo hand > notes")
    for pid in servers:
        os.kill(pid, 15)
    await_exit(servers)
    for name in ("tmfs.log", "dashboard-token"):
        Path(state.directory, name).unlink(missing_ok=True)
    os.rename(state.directory, top / engine / "state")
    (top / engine / "expected.json").write_text(json.dumps(expected))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    top = Path("/tmp/tmfs-stores")
    top.mkdir()
    os.environ |= KEY | {"TMFS_STATE_DIR": f"{top}/state", "XDG_CONFIG_HOME": f"{top}/config"}
    with tarfile.open(
        Path(__file__).parent.with_name("stores") / f"format-{FORMAT_VERSION}.tar.xz",
        "x:xz",
        format=tarfile.GNU_FORMAT,
    ) as archive:
        for engine in ("git", "manifest", "sealed"):
            make(top, engine)
            archive.add(top / engine, engine, filter=anonymous)
    shutil.rmtree(top)
