"""Random histories, held against a plain model.

Each file has a few slots, far enough apart to merge. The model is dictionaries of slots, and knows
nothing of ledgers, spans or line merges.
"""

import contextlib
import itertools

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from support import trees
from support.space import Space

# Both sides edit the shared files, each in slots of its own. The rest belong to one side.
SHARED = ["shared", "dir/shared"]
AGENT_ONLY = ["agent", "new/deep/agent", "dir/agent"]
HUMAN_ONLY = ["human", "dir/human"]
AGENT_SLOTS, HUMAN_SLOT = (0, 1), 2
START = dict.fromkeys([*SHARED, "agent", "human"], ("start", "start", "start"))

modes = st.sampled_from(["--safe", "--merge", "--force"])
agent_edits = st.one_of(
    st.tuples(
        st.sampled_from(SHARED + AGENT_ONLY), st.sampled_from(AGENT_SLOTS), st.sampled_from([">", "mv"])
    ),
    st.tuples(st.sampled_from(AGENT_ONLY), st.none(), st.just("rm")),
)


def render(slots):
    return "".join(
        f"{value}\n" + "".join(f"gap {index} {n}\n" for n in range(4)) for index, value in enumerate(slots)
    )


def script(files, path, how):
    if how == "rm":
        return f"rm -f {path}"
    write = f"mkdir -p $(dirname {path}); printf '{render(files[path])}' >"
    return f"{write} {path}" if how == ">" else f"{write} tmp; mv tmp {path}"


class Machine(RuleBasedStateMachine):
    def __init__(self, space):
        super().__init__()
        self.space = space
        self.values = (f"v{n}" for n in itertools.count())
        self.files = dict(START)
        self.turns = []  # the files before and after each turn of the conversation
        self.checkpoints = {}
        self.restores = []  # the files and turns before each restore, while nothing else has happened
        self.plain = True  # no restore has yet left the files and the conversation apart

    def check(self):
        assert self.space.texts() == {path: render(slots) for path, slots in self.files.items()}

    def edit(self, path, slot, how):
        if how == "rm":
            self.files.pop(path, None)
        else:
            slots = list(self.files.get(path, ("new", "new", "new")))
            slots[slot] = next(self.values)
            self.files[path] = tuple(slots)
        self.restores.clear()
        return script(self.files, path, how)

    @rule(edits=st.lists(agent_edits, min_size=1, max_size=3))
    def agent_turn(self, edits):
        before = dict(self.files)
        self.space.agent(*[self.edit(*edit) for edit in edits])
        self.turns.append((before, dict(self.files)))
        self.check()

    @rule(path=st.sampled_from(SHARED + HUMAN_ONLY), how=st.sampled_from([">", "mv"]))
    def human_edit(self, path, how):
        self.space.human(self.edit(path, HUMAN_SLOT, how))

    @rule()
    def checkpoint(self):
        self.checkpoints[self.space.checkpoint()] = (dict(self.files), list(self.turns))

    def attempt(self, words, mode, goal, paths):
        """Bring `paths` to `goal`. In safe mode, a human's edit among them means a refusal instead."""
        wanted = dict(self.files)
        for path in paths:
            if mode == "--merge" and path in HUMAN_ONLY:
                continue
            wanted[path] = goal.get(path)
            if mode == "--merge" and path in SHARED:
                wanted[path] = (*goal[path][:HUMAN_SLOT], self.files[path][HUMAN_SLOT])
        wanted = {path: slots for path, slots in wanted.items() if slots}
        human = [
            p
            for p in paths
            if p not in AGENT_ONLY and (goal.get(p) or " " * 3)[2] != self.files.get(p, " " * 3)[2]
        ]
        if mode == "--safe" and human:
            assert set(self.space.refused("WORKSPACE_DRIFT", *words, mode).paths) == set(human)
            return False
        self.space.do(*words, mode)
        self.restores.append((self.files, list(self.turns), self.plain))
        self.files = wanted
        self.check()
        return True

    @precondition(lambda self: self.turns and self.plain)
    @rule(count=st.integers(1, 2), mode=modes)
    def undo(self, count, mode):
        undone, goal = self.turns[-count:], {}
        for before, after in reversed(undone):
            goal |= {
                path: before.get(path) for path in {*before, *after} if before.get(path) != after.get(path)
            }
        if self.attempt(["undo", len(undone)], mode, goal, list(goal)):
            self.turns = self.turns[: -len(undone)]
            # Forcing past a hand edit can leave an older one that the model does not follow.
            self.plain = mode != "--force" or all(
                self.restores[-1][0][p][HUMAN_SLOT] == goal[p][HUMAN_SLOT] for p in goal if p in SHARED
            )

    @precondition(lambda self: self.turns and self.plain)
    @rule(data=st.data())
    def revert(self, data):
        number = data.draw(st.integers(1, len(self.turns)))
        before, after = self.turns[number - 1]
        wanted, conflict = dict(self.files), False
        for path in [path for path in {*before, *after} if before.get(path) != after.get(path)]:
            old, new, now = before.get(path), after.get(path), self.files.get(path)
            if now in (old, new):
                wanted[path] = old
            elif old and new and now and all(n in (o, c) for o, n, c in zip(old, new, now, strict=True)):
                wanted[path] = tuple(o if n == c else c for o, n, c in zip(old, new, now, strict=True))
            else:
                conflict = True
        if conflict:
            self.space.refused("RESTORE_MERGE_CONFLICT", "revert", "--turn", number)
            return
        self.space.do("revert", "--turn", number)
        self.restores.append((self.files, list(self.turns), self.plain))
        self.files, self.plain = {path: slots for path, slots in wanted.items() if slots}, False
        self.check()

    @precondition(lambda self: self.checkpoints)
    @rule(data=st.data(), command=st.sampled_from(["rewind", "restore", "restore-files"]), mode=modes)
    def go_to_checkpoint(self, data, command, mode):
        name = data.draw(st.sampled_from(list(self.checkpoints)))
        goal, turns = self.checkpoints[name]
        paths = [p for p in {*goal, *self.files} if command != "restore-files" or p.startswith("dir/")]
        words = [command, name, *(["dir"] if command == "restore-files" else [])]
        if self.attempt(words, mode if self.plain else "--force", goal, paths):
            self.turns = list(turns) if command == "rewind" else self.turns
            self.plain = False

    @precondition(lambda self: self.restores)
    @rule()
    def redo(self):
        self.space.do("redo")
        self.files, self.turns, self.plain = self.restores.pop()
        self.check()

    def teardown(self):
        with contextlib.closing(self.space):
            if self.space.do("status")["mounted"]:
                for name, (files, _) in self.checkpoints.items():
                    stored = trees.texts(self.space / f".tm/checkpoints/{name}")
                    assert stored == {path: render(slots) for path, slots in files.items()}


@pytest.mark.parametrize("mount", [[], ["--no-mount"]], ids=["mount", "no-mount"])
@pytest.mark.parametrize("git", [True, False], ids=["git", "manifest"])
def test_every_kind_of_restore_agrees_with_the_model(tmp_path, git, mount):
    serial = itertools.count()

    @seed(int(git) + 2 * len(mount))
    def machine():
        space = Space(tmp_path / f"work{next(serial)}")
        space.path.mkdir()
        (trees.make_repository if git else trees.build)(space.path, {p: render(s) for p, s in START.items()})
        space.do("mount", *mount)
        return Machine(space)

    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(machine, settings=settings(max_examples=12, stateful_step_count=40, **options))
