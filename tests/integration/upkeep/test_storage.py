"""Pruning, retention, quotas, size limits and repair."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from scripted.dsh import until
from support import trees

from tmfs.errors import TmfsError

MB = 1_000_000
NOISE = f"head -c {MB} /dev/urandom"


def ids(space):
    return {checkpoint["id"] for checkpoint in space.do("list", 9999, "--all")["checkpoints"]}


def test_pruning_frees_space_and_spares_what_is_needed(either_engine):
    space = either_engine
    space.agent(f"{NOISE} > big")
    labelled, kept = space.do("checkpoint", "-m", "keep")["id"], space.exact()
    space.agent("echo base > app.py")
    fork = space.fork()
    for _ in range(5):
        space.agent(f"{NOISE} > big; {NOISE} > .env")
    last = space.exact()
    space.agent("rm big")
    before, listed = space.do("storage"), ids(space)
    assert (space / ".tm/checkpoints/c1/app.py").exists()
    going = space.do("prune", 1, "--dry-run")["wouldRemoveCheckpointIds"]
    assert ids(space) == listed and space.do("prune", 1, "--older-than", "1.5h")["removedCheckpointIds"] == []

    pruned = space.do("prune", 1)
    assert pruned["removedCheckpointIds"] == going and ids(space) == listed - set(going)
    assert (
        before["bytes"] - space.do("storage")["bytes"] > 7 * MB
        and pruned["quarantineReclaimedBytes"] > 3 * MB
    )
    assert not (space / ".tm/checkpoints/c1").exists() and labelled in ids(space)
    assert fork.texts()["app.py"] == "base\n" and len((fork / "big").read_bytes()) == MB
    if space.do("status")["engine"] == "git":
        trees.git(space.state.store, "fsck")
        trees.git(space.state.store, "log", "--all")
    space.do("undo")
    assert space.exact() == last
    assert space.cli("undo").returncode == 1
    space.refused("WORKSPACE_DRIFT", "rewind", "keep")  # nobody can say any more whose the changes were
    space.do("rewind", "keep", "--force")
    assert space.exact()["big"] == kept["big"]


def test_abandoned_branches_go_only_when_asked(space):
    space.fork().agent(f"{NOISE} > big", session="in-fork")
    kept = space.do("drop", "alt")["kept"]
    space.do("prune", 0)
    assert (space / ".tm/branches/alt/big").exists()
    assert space.do("prune", "--abandoned-branches")["reclaimedBytes"] > MB
    assert [branch["name"] for branch in space.do("tree")["branches"]] == ["main"] and not os.path.exists(
        kept
    )
    assert "big" not in space.fork().texts()


def test_a_packed_store_is_thinned_on_request(space):
    for _ in range(3):
        space.agent(f"{NOISE} > big")
    trees.git(space.state.store, "gc", "-q")
    assert space.do("prune", 0, "--repack-shadow")["shadowObjectsReclaimedBytes"] > 1.9 * MB
    assert (space / ".tm/latest/big").read_bytes() == (space / "big").read_bytes()


def test_pruning_beside_running_work(space):
    stop = threading.Event()

    def prune():
        while not stop.wait(0.01):
            space.do("prune", 8)

    pruner = threading.Thread(target=prune)
    pruner.start()
    try:
        for index in range(8):
            space.human(f"echo {index} > .env; echo {index} >> app.py")
            before = space.exact()
            space.agent("echo agent > .env; echo agent > app.py", "rm -r src")
            space.do("undo")
            assert space.exact() == before
    finally:
        stop.set()
        pruner.join()


@pytest.mark.parametrize("step", ["rows-removed", "prune-committed", "before-collect", "collected"])
def test_a_killed_prune_loses_nothing_and_is_finished(fault, spaces, step):
    space = spaces()
    for _ in range(4):
        space.agent(f"{NOISE} > big; {NOISE} > .env")
    before = space.exact()
    space.agent("rm big")
    fault(step, f"kill -9 {space.pid('orchestrator')}")
    with pytest.raises(TmfsError, match="stopped before it answered"):
        space.do("prune", 1)
    space.do("fsck")
    if step != "rows-removed":
        until(lambda: space.do("storage")["parts"]["checkpoints"] < 2 * MB or time.sleep(0.3), 20)
    space.do("undo")
    assert space.exact() == before


def test_retention_thins_tool_checkpoints_and_a_full_quarantine(space):
    space.configure(toolCheckpointMaxAgeMs=1, maxQuarantineBytes=int(4.2 * MB))
    for _ in range(5):
        space.agent(f"{NOISE} > .env", *["true"] * 5)

    def calls():
        return [c for c in space.do("list", 99, "--all")["checkpoints"] if c["kind"] == "call"]

    until(lambda: len(calls()) < 20 or time.sleep(0.3), 20)
    assert len(space.do("list", 99)["checkpoints"]) == 11
    assert space.do("storage")["parts"]["quarantine"] < 3 * MB
    assert space.do("undo")["changes"] and "pruned" in space.text("undo", 4)


def test_quotas_prune_or_refuse_and_never_block_a_restore(space):
    space.configure(maxSnapshots=8)
    for index in range(6):
        space.agent(f"echo {index} > app.py")
    assert len(ids(space)) <= 10
    space.configure(maxSnapshots=0, maxStorageBytes=4 * MB)
    for _ in range(7):
        space.agent(f"{NOISE} > big")
    assert space.do("storage")["parts"]["checkpoints"] < 5 * MB
    before = space.exact()
    space.agent("rm -r src")
    space.configure(maxStorageBytes=1, autoPrune=False)
    space.refused("STORAGE_QUOTA_EXCEEDED", "checkpoint")
    space.do("undo")
    assert space.exact() == before


@pytest.mark.parametrize("limit", ["maxSnapshotFileBytes", "maxSnapshotBytes"])
def test_size_limits_and_partial_checkpoints(either_engine, limit):
    space = either_engine
    space.configure(**{limit: 5000})
    space.human("head -c 4000 /dev/zero > fits; head -c 6000 /dev/zero > large")
    if limit == "maxSnapshotBytes":
        os.truncate(space / "large", 4500)
    assert space.refused("SNAPSHOT_SIZE_LIMIT", "checkpoint").paths == ["large"]
    space.configure(allowPartialSnapshots=True)
    partial = space.do("checkpoint")
    assert list(partial["incomplete"]) == ["large"] and (space / ".tm/latest/fits").exists()
    space.agent("echo more >> large; echo agent > app.py")
    grown = space.texts()["large"]
    for target in (partial["id"], "c1"):
        space.do("rewind", target, "--force")
        assert (space.texts()["large"], space.texts()["app.py"]) == (grown, trees.lines())
    space.configure(**{limit: 0})
    assert space.do("checkpoint")["incomplete"] == {} and (space / ".tm/latest/large").read_text() == grown


def test_a_thousand_turns_grow_the_store_by_their_changes_alone(spaces):
    space = spaces({"big": os.urandom(5 * MB), **{f"d{n % 20}/f{n}": str(n) for n in range(400)}})
    first = space.do("storage")["bytes"]
    with space.connect() as connection:
        for index in range(1000):
            turn = connection.call("begin_turn", session={"id": "s", "agent": "test"})["turn"]
            (space / f"d{index % 20}/f{index % 400}").write_text(f"turn {index}")
            connection.call("end_turn", turn=turn, outcome="success")
    space.do("prune", 9999)
    assert space.do("storage")["bytes"] - first < 1000 * 3000


def test_fsck_repairs_what_the_live_files_supply(either_engine):
    space = either_engine
    space.expected_log.append("WARNING")
    space.agent("echo agent > app.py")
    space.agent("echo again > notes.txt; sed -i s/agent/agent/ app.py")
    space.do("prune", 0)
    for path in Path(space.state.store).glob("objects/??/*"):
        with suppress(FileNotFoundError):
            path.write_bytes(path.read_bytes()[:-5])
    latest = space.do("status")["latest"]
    assert space.refused("STORE_DAMAGED", "fsck").details["checkpoints"] == [latest]
    assert space.do("fsck", "--repair")["repaired"]
    assert (space / f".tm/checkpoints/{latest}/app.py").read_text() == "agent\n"
