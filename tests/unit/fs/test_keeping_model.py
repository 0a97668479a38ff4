"""Random work by several writers. Every version at a barrier or a change of author reads back exactly."""

import os
import random

import pytest
from support.unmounted import AGENT, WRITERS

from tmfs.fs import keeper, overwritten, recorder
from tmfs.fs.overwritten import Spans
from tmfs.store.sealing import Seal
from tmfs.system.syscalls import RENAME_EXCHANGE

DIRECTORIES = ("one", "two", "node_modules")
NAMES = ("a", "b", "a-wal")
PATHS = [f"{directory}/{name}" for directory in DIRECTORIES[:2] for name in NAMES] + ["node_modules/a"]
ACTIONS = ["open"] * 2 + ["write"] * 4 + ["cut", "close", "mode", "remove", "move", "link", "swap", "barrier"]
LARGEST = 40_000


class Model:
    def __init__(self, work, chance):
        self.work, self.chance = work, chance
        self.handles = []
        # The last author to change each inode, and the versions that must be found at the end.
        self.authors = {}
        self.promised = []

    def promise(self, paths):
        self.promised += [(path, len(self.work.rows), self.work.live(path)) for path in paths]

    def existing(self):
        return {
            path: (self.work.path / path).stat().st_ino for path in PATHS if (self.work.path / path).exists()
        }

    def touch(self, thread, *inodes):
        author, named = min(thread, AGENT), self.existing()
        self.promise(
            path for path, inode in named.items() if inode in inodes and self.authors.get(inode) != author
        )
        self.authors |= dict.fromkeys(inodes, author)

    def step(self):
        work, chance, named = self.work, self.chance, self.existing()
        thread, path, other = chance.choice(list(WRITERS)), *chance.sample(PATHS, 2)
        action = chance.choice(ACTIONS)
        if action == "barrier":
            work.barrier()
            self.promise(PATHS)
        elif action in ("write", "cut", "close") and self.handles:
            self.use(action, chance.choice(self.handles))
        elif action == "swap":
            self.touch(thread, *(inode for path, inode in named.items() if not path.startswith("node")))
            work.rename(thread, "one", "two", RENAME_EXCHANGE)
        elif action == "open" or path not in named:
            flags = chance.choice([0, 0, 0, os.O_TRUNC, os.O_APPEND])
            if path in named and flags == os.O_TRUNC:
                self.touch(thread, named[path])
            self.handles.append(handle := work.open(thread, path, os.O_RDWR | flags))
            if path not in named:
                self.authors[handle.node.number] = min(thread, AGENT)
        elif action == "link" and other not in named and "node" not in path + other:
            self.touch(thread, named[path])
            work.link(thread, path, other)
        elif action == "move" and named[path] != named.get(other) and "node" not in path + other:
            self.touch(thread, named[path], named.get(other))
            work.rename(thread, path, other, RENAME_EXCHANGE * (other in named and chance.random() < 0.3))
        elif action == "mode":
            self.touch(thread, named[path])
            work.change(thread, path, mode=chance.choice([0o600, 0o644]))
        elif action == "remove":
            self.touch(thread, named[path])
            work.remove(thread, path)

    def use(self, action, handle):
        work, chance, thread = self.work, self.chance, handle.thread
        if action == "close":
            self.handles.remove(handle)
            work.release(handle)
            return
        self.touch(thread, handle.node.number)
        if action == "cut":
            work.change(thread, handle, size=chance.choice([0, chance.randrange(LARGEST)]))
        else:
            at_end = handle.appends or chance.random() < 0.2
            offset = work.view.stat(handle.node).st_size if at_end else chance.randrange(LARGEST)
            work.write(handle, offset, chance.randbytes(chance.choice([1, 100, 4096, 20_000])))


@pytest.mark.parametrize("seed", range(int(os.environ.get("KEEPING_SEEDS", "24"))))
def test_every_promised_version_reads_back(unmounted, monkeypatch, seed):
    # Lower thresholds make small files take the paths that are meant for large ones.
    for module, name in ((recorder, "SMALL"), (overwritten, "SMALL"), (keeper, "_LARGEST_INLINE_COPY")):
        monkeypatch.setattr(module, name, 8192)
    chance = random.Random(seed)
    tree = {path: chance.randbytes(chance.choice([10, LARGEST])) for path in PATHS}
    work = unmounted(tree, seal=Seal(bytes(32)) if seed % 4 == 3 else None)
    model = Model(work, chance)
    model.promise(PATHS)
    for _ in range(150):
        model.step()
    wrong = [(path, at) for path, at, content in model.promised if work.version(path, at) != content]
    assert wrong == [] and len(model.promised) > 50


def test_spans_agree_with_a_set():
    chance, spans, members = random.Random(1), Spans(), set()
    for _ in range(300):
        start = chance.randrange(400)
        end = start + chance.randrange(1, 12)
        gaps = list(spans.gaps(start, end))
        assert [at for low, length in gaps for at in range(low, low + length)] == sorted(
            {*range(start, end)} - members
        )
        assert all(length for _, length in gaps)
        if chance.random() < 0.3:
            spans.add(start, end)
            members.update(range(start, end))
