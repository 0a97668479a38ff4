"""Random `kill -9` in the middle of work. `scripts/soak kills` runs a thousand; the suite runs a handful."""

import os
import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from support.space import Space, await_exit

from tmfs.errors import TmfsError

KILLS = int(os.environ.get("TEST_KILLS", "16"))
SEED = int(os.environ.get("TEST_SEED", "1"))
# The agent always gives all of these one content, so a mixture shows. Half of them are ignored.
AGENTS = [f"{directory}/{index}" for directory in ("work", "data") for index in range(6)]
# What a command may say when a process dies under it.
EXCUSES = ("ORCHESTRATOR_LOST", "IO_ERROR", "NOT_MOUNTED", "START_FAILED")


def write_synced(path, text):
    with open(path, "w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


class Trial:
    """Each activity records what was acknowledged to it, and `verify` holds tmfs to that."""

    def __init__(self, space):
        self.space = space
        self.serial = 0
        self.possible = {"0"}
        self.synced = {}
        self.checkpoints = {}
        self.fork = None

    def version(self):
        versions = {(self.space / name).read_text() for name in AGENTS}
        assert len(versions) == 1, "a restore left a mixture"
        return versions.pop()

    def prepare(self):
        self.serial += 1
        self.old, self.new = self.version(), str(self.serial)
        self.space.agent(f"for f in {' '.join(AGENTS)}; do printf {self.new} > $f; done")
        self.possible = {self.new}

    def write(self, stop):
        """The human, who writes all along, to the workspace and to the fork if there is one."""
        with suppress(OSError):
            for index in range(200):
                for place in filter(None, (self.space, self.fork)):
                    path, text = place / f"human/{index % 20}", f"{self.serial} {index} " * (index + 1)
                    self.synced.pop(path, None)
                    write_synced(path, text)
                    self.synced[path] = text
                if stop.wait(0.002):
                    break

    def writing(self):
        time.sleep(0.05)

    def checkpointing(self):
        for index in range(3):
            with suppress(OSError):
                write_synced(self.space / "mark", mark := f"{self.serial} {index}")
                self.checkpoints[self.space.checkpoint()] = mark

    def restoring(self):
        self.possible = {self.old, self.new}
        self.space.do("--session", "agent", "undo")
        self.possible = {self.old}

    def forking(self):
        self.space.fork(f"f{self.serial}")

    def pruning(self):
        self.space.do("prune", "12", "--abandoned-branches")

    def verify(self):
        space = self.space
        space.do("mount")
        assert self.version() in self.possible
        for path, text in self.synced.items():
            assert path.read_text() == text
        for id, mark in self.checkpoints.items():
            assert (space / f".tm/checkpoints/{id}/mark").read_text() == mark
        self.checkpoints.clear()
        space.checkpoint()
        space.human("diff -r human .tm/latest/human && diff -r work .tm/latest/work")
        space.do("fsck")
        assert not list(space.path.glob(".tmfs-*"))
        for name, path in space.do("status")["forks"].items():
            if name == f"f{self.serial}":
                self.replace_fork(Space(path))

    def replace_fork(self, fork):
        assert {(fork / name).read_text() for name in AGENTS} == self.possible
        old, self.fork = self.fork, fork
        if old:
            self.synced = {path: text for path, text in self.synced.items() if old.path not in path.parents}
            self.space.do("drop", old.path.name)

    def victims(self, rng):
        pids = self.space.do("status")["processes"]
        choices = {name: [pid] for name, pid in pids.items()} | {"both": list(pids.values())}
        if self.fork:
            choices["fork's server"] = [self.fork.pid("fileServer")]
        return rng.choice(sorted(choices.items()))


def run_and_kill(trial, activity, pids, delay):
    """Returns how long the activity took, or None if the kill came first."""
    stop, began = threading.Event(), time.monotonic()
    with ThreadPoolExecutor() as pool:
        human, work = pool.submit(trial.write, stop), pool.submit(activity)
        taken = None
        with suppress(TimeoutError):
            work.exception(delay)
            taken = time.monotonic() - began
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        stop.set()
        await_exit(pids)
        human.result(60)
        try:
            work.result(60)
        except TmfsError as error:
            assert error.code in EXCUSES, str(error)
    return taken


@pytest.mark.timeout(180 + 10 * KILLS)
@pytest.mark.parametrize("git", [True, False], ids=["git", "manifest"])
def test_nothing_acknowledged_is_lost_to_a_kill(spaces, git):
    space = spaces(dict.fromkeys([*AGENTS, "mark", "human/0"], "0") | {".gitignore": "data/\n"}, git=git)
    space.expected_log += ["file server .* has gone", "not connected", "connection abort", "reset by peer"]
    trial, rng, tally = Trial(space), random.Random(f"{SEED} {git}"), Counter()
    activities = [trial.writing, trial.checkpointing, trial.restoring, trial.forking, trial.pruning]
    # Unharmed once, to learn how long each takes.
    lasting = {}
    for activity in activities:
        trial.prepare()
        lasting[activity] = run_and_kill(trial, activity, [], 60)
        trial.verify()
    for index in range(KILLS // 2):
        activity, (victim, pids) = activities[index % len(activities)], trial.victims(rng)
        trial.prepare()
        print(f"kill {index}: {victim} during {activity.__name__}")
        taken = run_and_kill(trial, activity, pids, rng.uniform(0, lasting[activity]))
        lasting[activity] = taken or lasting[activity] * 1.05
        tally.update([victim, "just after the work" if taken else "during the work"])
        trial.verify()
    print(f"\nRESULT {KILLS // 2} kills, and nothing lost: {dict(tally)}")
