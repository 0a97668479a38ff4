"""The planner as a pure function: a ledger in memory goes in, and verdicts come out."""

from contextlib import closing

import msgspec
import pytest
from support.trees import lines

from tmfs.ledger.events import ABSENT, Before, Op, Was
from tmfs.ledger.restores import Reversals
from tmfs.ledger.writes import Evidence, WriteRow
from tmfs.paths import ancestors, within
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.planner.judge import Intent
from tmfs.restore.planner.merge import Merger
from tmfs.restore.planner.planner import decide
from tmfs.restore.planner.verdicts import FORCE, AlreadyOut, Conflict, Left, Obstacle, PutBack, ShellCommand
from tmfs.restore.planner.work import Restore, SinceCheckpoint, Turns
from tmfs.restore.versions.content import InMemory
from tmfs.restore.versions.versions import File, Unknown
from tmfs.settings import PreservedPaths, Settings
from tmfs.store.entry import Kind

HUMAN = None
DIRECTORY = File(Kind.DIRECTORY, 0o755)


def version_of(text):
    return File(Kind.FILE, 0o644, InMemory(text.encode())) if isinstance(text, str) else text


class World:
    """Files, the writes that made them, and the facts that the planner asks for."""

    def __init__(self, merger):
        self.files, self.rows, self.befores, self.restores = {}, [], {}, []
        self.merges, self._merger = 0, merger

    def start(self, files):
        self.files = {path.encode(): version_of(text) for path, text in files.items()}

    def _row(self, turn, op, path, other=None, restore=None):
        id, before = len(self.rows) + 1, self.files.get(path)
        encoded = msgspec.msgpack.encode(ABSENT if before is None else Before(Was.KEPT))
        self.rows.append(WriteRow(id, 0, op, path, encoded, other, None, Evidence.STAMP, turn, None, restore))
        self.befores[id] = before
        return id

    def write(self, turn, path, text, restore=None):
        id = self._row(turn, Op.UNLINK if text is None else Op.WRITE, path := path.encode(), None, restore)
        self.files[path] = version_of(text)
        return id

    def move(self, turn, source, target):
        source, target = source.encode(), target.encode()
        for old in sorted(path for path, version in self.files.items() if within(path, source) and version):
            new = target + old[len(source) :]
            self._row(turn, Op.RENAME, new, old)
            self._row(turn, Op.MOVE, old, new)
            self.files[new], self.files[old] = self.files[old], None

    def plan(self, work, mode=Mode.MERGE, **options):
        work = Turns(frozenset(work)) if isinstance(work, set) else work
        intent = Intent(work, mode, frozenset(range(10)), **options)
        verdicts = decide(self.rows, self.restores, intent, self, PreservedPaths(Settings()))
        return {path.decode(): verdict for path, verdict in verdicts.items()}

    def restore(self, work, mode=Mode.MERGE):
        """Carry out a plan that renames nothing. It returns the work that takes it back."""
        id, position, reversals = len(self.restores) + 1, len(self.rows), []
        for path, verdict in self.plan(work, mode).items():
            writes = (self.write(None, path, verdict.version, id),) if isinstance(verdict, PutBack) else ()
            reversals += [verdict.reversal._replace(writes=writes)] if verdict.reversal else []
        self.restores.append(Reversals(id, id, position, reversals))
        return Restore(id, (position, id))

    def text(self, path):
        return self.files[path.encode()].content.whole().decode()

    def before(self, row):
        return self.befores[row.id]

    def live(self, path):
        return self.files.get(path)

    def merge(self, *versions):
        self.merges += 1
        return self._merger.merge(*versions)

    def ignored_top(self, path):
        tops = (p for p in (path, *ancestors(path)) if p.endswith((b".log", b"node_modules", b".jj")))
        return min(tops, key=len, default=None)

    def describe(self, row):
        return f"turn {row.turn}" if row.turn else "the user"

    def is_building(self, row):
        return False

    def is_by_git(self, row):
        return False

    def install_command(self, directory):
        return ShellCommand(b"", "npm ci")


@pytest.fixture
def world(tmp_path):
    with closing(Merger(str(tmp_path))) as merger:
        world = World(merger)
        world.start({"f": lines()})
        yield world


def test_every_path_of_the_work_gets_a_verdict(world):
    world.start({"back": "old", "out": "old", "clash": "old", "a.log": "old", "lost": Unknown("too large")})
    for path in ("back", "out", "clash", "a.log", "lost"):
        world.write(1, path, "agent")
    for path, text in {"out": "old", "clash": "mine", "a.log": "mine", "other": "mine"}.items():
        world.write(HUMAN, path, text)
    kinds = {path: type(verdict) for path, verdict in world.plan({1}).items()}
    assert kinds == {"back": PutBack, "out": AlreadyOut, "clash": Conflict, "a.log": Left, "lost": Left}


def test_a_merged_redo_puts_the_turn_back_so_that_it_can_be_undone_again(world):
    world.write(1, "f", lines(l2="agent"))
    undo = world.restore({1})
    world.write(HUMAN, "f", lines(l9="mine"))
    world.restore(undo)
    assert world.text("f") == lines(l2="agent", l9="mine")
    world.restore({1})
    assert world.text("f") == lines(l9="mine")


def test_reverting_the_turn_that_took_back_a_reverted_one_revives_nothing(world):
    world.write(1, "f", lines(l2="agent"))
    world.write(2, "f", lines())
    world.write(HUMAN, "f", lines(l9="mine"))
    world.restore({1})
    world.restore({2})
    assert world.text("f") == lines(l9="mine")


def test_work_that_was_stashed_and_popped_is_still_taken_out(world):
    for turn, text in [(1, lines(l2="agent")), (2, lines()), (3, lines(l2="agent", l9="later"))]:
        world.write(turn, "f", text)
    world.restore({1})
    assert world.text("f") == lines(l9="later")


@pytest.mark.parametrize("mode", [Mode.SAFE, Mode.MERGE])
def test_a_hand_edit_that_a_later_turn_wiped_comes_back(world, mode):
    world.write(1, "f", lines(l2="agent"))
    world.write(HUMAN, "f", lines(l2="agent", l9="mine"))
    world.write(2, "f", lines())
    world.restore({1, 2}, mode)
    assert world.text("f") == lines(l9="mine")


def test_a_restore_with_no_record_counts_as_an_ordinary_change(world):
    world.write(1, "f", lines(l2="one"))
    world.write(2, "f", lines(l2="two"))
    world.write(None, "f", lines(l2="one"), restore=7)
    assert world.plan({1}, Mode.SAFE)["f"].version.content.whole() == lines().encode()
    assert world.plan(Restore(7, (2, 1)))["f"].version.content.whole() == lines(l2="two").encode()


def test_a_rewind_can_go_forward_to_work_that_was_undone(world):
    world.write(1, "f", lines(l2="agent"))
    world.restore({1})
    world.write(HUMAN, "f", lines(l9="mine"))
    forward = SinceCheckpoint((1, 1), frozenset({1}))
    assert world.plan(forward, Mode.SAFE)["f"].obstacle is Obstacle.DRIFT
    world.restore(forward)
    assert world.text("f") == lines(l2="agent", l9="mine")


def test_work_is_followed_through_renames_of_it_and_of_its_directory(world):
    world.start({"src": DIRECTORY, "src/a": lines(), "src/gone": "old"})
    world.write(1, "src/a", lines(l2="agent"))
    world.write(1, "src/gone", None)
    world.move(2, "src", "lib")
    world.move(HUMAN, "lib/a", "lib/b")
    verdicts = world.plan({1}, Mode.SAFE)
    assert {v.destination: v.version.content.whole() for v in verdicts.values()} == {
        b"lib/b": lines().encode(),
        b"lib/gone": b"old",
    }
    assert list(world.plan({1}, paths=(b"src/b",))) == ["lib/b"]


def test_a_renamed_directory_goes_back_as_one(world):
    world.start({"web": DIRECTORY} | {f"web/{n}": "x" for n in range(100)})
    world.move(1, "web", "client")
    world.write(HUMAN, "client/3", "mine")
    ((path, verdict),) = world.plan({1}, Mode.SAFE).items()
    assert (path, verdict.destination, verdict.is_rename) == ("client", b"web", True)


def test_an_editors_backup_is_not_taken_for_the_file(world):
    world.write(1, "f", lines(l2="agent"))
    world.move(HUMAN, "f", "f~")
    world.write(HUMAN, "f", lines(l2="agent", l9="mine"))
    assert "moved it here from f" in world.plan({1})["f~"].reason
    world.write(HUMAN, "f~", None)
    world.restore({1})
    assert world.text("f") == lines(l9="mine")


def test_a_rename_that_would_make_a_loop_is_a_conflict(world):
    world.start({"a": DIRECTORY, "a/b": DIRECTORY})
    world.move(1, "a/b", "b")
    world.move(HUMAN, "a", "b/a")
    assert world.plan({1})["b"].obstacle is Obstacle.IN_THE_WAY


def test_dependencies_go_back_whole_or_not_at_all(world):
    world.start({"node_modules/.package-lock.json": lines(), "node_modules/a.js": "1"})
    world.write(1, "node_modules/a.js", "2")
    world.write(1, "node_modules/new.js", "new")
    world.write(1, "node_modules/.package-lock.json", lines(l2="a"))
    assert [verdict.version is None for verdict in world.plan({1}).values()] == [False, False, True]
    world.write(2, "node_modules/.package-lock.json", lines(l2="a", l9="b"))
    assert {(v.path, v.remedy.line) for v in world.plan({1}).values()} == {(b"node_modules", "npm ci")}


def test_another_tools_store_is_never_half_restored(world):
    world.start({".jj/head": "1"})
    world.write(1, ".jj/op2", "new")
    world.write(1, ".jj/head", "2")
    assert {type(verdict) for verdict in world.plan({1}).values()} == {PutBack}
    world.write(HUMAN, ".jj/op3", "new")
    assert {(verdict.path, verdict.remedy) for verdict in world.plan({1}).values()} == {(b".jj", FORCE)}


@pytest.mark.parametrize("path", ["shared.log", "shared.txt"])
def test_a_file_that_two_authors_append_to_in_turns_takes_no_more_merges_as_it_grows(world, path):
    world.start({path: (text := "start\n")})
    for number in range(2000):
        world.write([1, HUMAN][number % 2], path, text := text + f"{number}\n")
    assert isinstance(world.plan({1}, Mode.SAFE)[path], Left if "log" in path else Conflict)
    assert world.merges == 1
