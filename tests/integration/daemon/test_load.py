"""Four agents and a human at once. `scripts/soak load` runs it for ten minutes; the suite for seconds."""

import itertools
import os
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tmfs.system import processes

SECONDS = int(os.environ.get("TEST_LOAD_SECONDS", "10"))
AGENTS = [f"agent{index}" for index in range(4)]


def footprint(pid):
    """Megabytes and descriptors."""
    return int(processes.stat_fields(pid)[21]) * os.sysconf("SC_PAGESIZE") / 1e6, len(
        os.listdir(f"/proc/{pid}/fd")
    )


@pytest.mark.timeout(180 + SECONDS)
def test_every_write_keeps_its_author_and_nothing_grows(spaces):
    # Every file's name starts with its only writer's, and they all share directories.
    names = [
        f"{folder}/{who}-{n}" for folder in ("src", "data") for who in (*AGENTS, "human") for n in range(5)
    ]
    space = spaces(dict.fromkeys(names, "start\n") | {".gitignore": "data/\n"})
    pids, end, done = space.do("status")["pids"], time.monotonic() + SECONDS, Counter()

    def rounds():
        return itertools.takewhile(lambda _: time.monotonic() < end, itertools.count())

    def script(who, rng, text):
        a, b = (f"{rng.choice(['src', 'data'])}/{who}-{n}" for n in rng.sample(range(5), 2))
        return f"echo {text} > {a}; echo {text} >> {b}; sed s/x/y/ {a} > {b}.new; mv {b}.new {b}"

    def files_of(who):
        return {name: (space / name).read_text() for name in names if who in name}

    def agent(who):
        rng = random.Random(who)
        for index in rounds():
            before = files_of(who)
            space.agent(*(script(who, rng, f"{index}x{call}") for call in range(3)), session=who)
            done[f"{who} turns"] += 1
            if rng.random() < 0.3:
                space.do("--session", who, "undo")
                assert files_of(who) == before
                done[f"{who} undos"] += 1

    def human():
        rng = random.Random(0)
        for index in rounds():
            print(script("human", rng, index), "; echo $?", file=shell.stdin, flush=True)
            assert shell.stdout.readline() == "0\n"
            mine = files_of("human")
            space.checkpoint()
            assert files_of("human") == mine
            done["human checkpoints"] += 1

    def forks():
        for index in rounds():
            fork = space.fork(f"f{index}")
            fork.agent("echo fork > src/human-0", session=f"fork{index}")
            space.do("drop", f"f{index}")
            done["forks"] += 1
            time.sleep(1)

    samples = []
    # This process plays the agents, so the human's shell has to be older than any of their calls.
    shell = subprocess.Popen(
        ["bash"], cwd=space.path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )
    time.sleep(0.05)
    with shell, ThreadPoolExecutor(6) as pool:
        work = [*(pool.submit(agent, who) for who in AGENTS), pool.submit(human), pool.submit(forks)]
        for _ in rounds():
            samples.append([figure for pid in pids for figure in footprint(pid)])
            time.sleep(0.2)
        for each in work:
            each.result()

    writes = [w for w in space.do("blame", ".", "-n", 10**8)["writes"] if w["evidence"] != "restore"]
    wrong = [w for w in writes if (w["session"] or "human") != w["path"].split("/")[1].split("-")[0]]
    third = len(samples) // 3
    middle, last = (
        [max(column) for column in zip(*part, strict=True)]
        for part in (samples[third:-third], samples[-third:])
    )
    print(f"\nRESULT {len(writes):,} writes, {len(wrong)} credited wrongly; {dict(done)}")
    print(f"RESULT peak MB and descriptors of each process: {middle} in the middle third, {last} in the last")
    assert wrong == [] and {w["session"] for w in writes} == {None, *AGENTS}
    assert all(late < early * 1.15 + 12 for early, late in zip(middle, last, strict=True))
