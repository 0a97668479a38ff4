"""A plain model of restores, and random sequences that hold a real mount to it.

A file is a few lines, far enough apart to merge. The model is a list of changes and the set of those that
are in effect: a line, a name or a file's existence is whatever its last change in effect made it. It knows
nothing of ledgers, versions or merging.
"""

import itertools
import os
import random
import shlex
import shutil
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import apsw

from tmfs.commands.parse import parse_command_line
from tmfs.errors import TmfsError

IGNORE_RULES = "*.log\n*.db*\n"
SESSIONS = ("A", "B")
LINES = range(3)
HUMAN, ADOPT = "human", "adopt"
EXISTS, PLACE, ROW, FOLD = "exists", "place", "row", "fold"
DIRECTORY, TEXT, DATABASE = "directory", "text", "database"


@dataclass(eq=False)
class Thing:
    kind: str
    ignored: bool
    names: set = field(default_factory=set)


class Change(NamedTuple):
    id: int
    thing: Thing
    # A line's number, or one of EXISTS, PLACE, ROW and FOLD.
    aspect: object
    value: object
    # A turn's (session, number), HUMAN, ADOPT, or None for how the sequence began.
    author: object


class Restore(NamedTuple):
    name: str
    before: frozenset
    after: frozenset
    session: str | None
    turns_before: list | None
    turns_after: list | None


def text_of(lines):
    return "".join(
        f"{value}\n" + "".join(f"gap {n} {gap}\n" for gap in range(4)) for n, value in enumerate(lines)
    )


def rows_in(path):
    """It reads a copy, since even reading a database can change its files."""
    with tempfile.TemporaryDirectory() as directory:
        for ending in ("", "-wal", "-journal"):
            if os.path.exists(f"{path}{ending}"):
                shutil.copyfile(f"{path}{ending}", f"{directory}/copy{ending}")
        with closing(apsw.Connection(f"{directory}/copy")) as database:
            assert database.execute("PRAGMA integrity_check").get == "ok"
            return frozenset(value for (value,) in database.execute("SELECT value FROM t"))


class Sequence:
    """One random history, in a directory and with sessions of its own."""

    def __init__(self, space, connection, seed):
        self.space, self.connection, self.seed = space, connection, seed
        self.random = random.Random(seed)
        self.root = space / f"s{seed}"
        self.serial = itertools.count()
        self.things, self.changes, self.in_effect = [], [], set()
        self.in_effect_before = {}
        self.turns = {session: [] for session in SESSIONS}
        self.checkpoints, self.restores = [], []
        # What has happened, to show if a check fails, and how often each kind of thing did.
        self.log, self.counts = [], []
        self.author = None

    # The model

    def state(self, thing, chosen=None):
        chosen = self.in_effect if chosen is None else chosen
        state, rows = {}, set()
        for change in self.changes:
            if change.thing is thing and change.id in chosen:
                rows |= {change.value} if change.aspect == ROW else set()
                state |= change.value if change.aspect == EXISTS else {change.aspect: change.value}
        if not state.get(EXISTS):
            return None
        content = {TEXT: lambda: text_of([state[n] for n in LINES]), DATABASE: lambda: frozenset(rows)}
        return state[PLACE], content.get(thing.kind, lambda: DIRECTORY)()

    def path(self, thing):
        if thing is None:
            return self.root
        (directory, name), _ = self.state(thing)
        return self.path(directory) / name

    def present(self, *kinds):
        return [thing for thing in self.things if thing.kind in kinds and self.state(thing)]

    def record(self, thing, aspect, value):
        self.changes.append(Change(len(self.changes), thing, aspect, value, self.author))
        self.in_effect_before[self.changes[-1].id] = frozenset(self.in_effect)
        self.in_effect.add(self.changes[-1].id)
        self.log.append(
            f"  {self.author}: {min(thing.names)} {aspect} = {value if aspect not in (EXISTS, PLACE) else self.state(thing) and self.path(thing).name}"
        )

    def of(self, thing):
        return {change.id for change in self.changes if change.thing is thing}

    def on_disk(self):
        """What each thing's state is, and a check that nothing else is there."""
        by_name, found = {name: thing for thing in self.things for name in thing.names}, {}
        for directory, directories, files in os.walk(self.root):
            for name in (*directories, *(name for name in files if ".db-" not in name)):
                thing, path = by_name[name], Path(directory, name)
                assert thing not in found, f"{name} is there twice"
                content = {TEXT: path.read_text, DATABASE: lambda path=path: rows_in(path)}
                place = by_name.get(os.path.basename(directory)), name
                found[thing] = place, content.get(thing.kind, lambda: DIRECTORY)()
        return found

    # Edits, by whoever is the author now

    def fresh(self, prefix):
        return f"{prefix}{next(self.serial)}"

    def create(self, kind=TEXT, ending="", directory="any"):
        if directory == "any":
            directory = self.random.choice([None, *self.present(DIRECTORY)])
        thing = Thing(kind, bool(ending), {name := self.fresh(kind[0]) + ending})
        self.things.append(thing)
        self.record(
            thing, EXISTS, {EXISTS: True, PLACE: (directory, name)} | {n: self.fresh("v") for n in LINES}
        )
        if kind == TEXT:
            self.save(thing)
        elif kind == DIRECTORY:
            self.path(thing).mkdir()
        else:
            self.execute(
                thing,
                f"PRAGMA journal_mode = {self.random.choice(['WAL', 'WAL', 'DELETE', 'PERSIST', 'TRUNCATE'])}; CREATE TABLE t (value)",
            )
        return thing

    def save(self, thing):
        path, text = self.path(thing), self.state(thing)[1]
        style = self.random.choice(["in place", "in place", "by rename", "with a backup"])
        if style == "by rename":
            path.with_name("draft").write_text(text)
            path.with_name("draft").rename(path)
        elif style == "with a backup" and path.exists():
            path.rename(f"{path}~")
            path.write_text(text)
            os.unlink(f"{path}~")
        else:
            path.write_text(text)
        self.log[-1] += f", {style}"

    def execute(self, thing, sql):
        with closing(apsw.Connection(str(self.path(thing)))) as database:
            # Half the time it ends as a killed server does, with its log left behind.
            database.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, self.random.random() < 0.5)
            database.execute(f"PRAGMA synchronous = OFF; {sql}").fetchall()

    def edit(self):
        action = self.random.choices(
            ["line", "create", "delete", "rename", "row", "read"], [10, 2, 1, 3, 2, 1]
        )[0]
        texts = [thing for thing in self.present(TEXT) if not thing.ignored or thing in self.first_things]
        thing = self.random.choice(texts) if texts else None
        if action in ("row", "read"):
            (thing,), value = self.present(DATABASE), self.fresh("r")
            self.record(thing, ROW if action == "row" else FOLD, value)
            self.execute(thing, f"INSERT INTO t VALUES ('{value}')" if action == "row" else "SELECT * FROM t")
        elif action == "create" or thing is None:
            self.create(ending=self.random.choice(["", "", ".log"]))
        elif action == "line":
            self.record(thing, self.random.choice(LINES), self.fresh("v"))
            self.save(thing)
        elif action == "delete":
            self.path(thing).unlink()
            self.record(thing, EXISTS, {EXISTS: False})
        else:
            self.rename(self.random.choice([thing, *self.present(DIRECTORY)]))

    def rename(self, thing):
        old, name = self.path(thing), self.fresh("n") + ".log" * thing.ignored
        directory = (
            self.random.choice([None, *self.present(DIRECTORY)])
            if thing.kind == TEXT
            else self.state(thing)[0][0]
        )
        thing.names.add(name)
        self.record(thing, PLACE, (directory, name))
        old.rename(self.path(thing))

    # Steps

    def do(self, *words, session=None):
        request = parse_command_line(list(map(str, words)))
        self.log.append(f"{session or ''} tmfs {shlex.join(map(str, words))}")
        place = {"cwd": str(self.space.path), "session": session and f"{session}{self.seed}"}
        reply = self.connection.call(
            "command", name=request.command.name, arguments=request.arguments, **place
        )
        self.log.append(reply["text"])
        return reply["data"]

    def begin(self):
        self.root.mkdir()
        outer = self.create(DIRECTORY, directory=None)
        self.create(DIRECTORY, directory=outer)
        for kind, ending in [(TEXT, ""), (TEXT, ""), (TEXT, ".log"), (DATABASE, ".db")]:
            self.create(kind, ending)
        self.first_things = set(self.things)
        self.turn()

    def turn(self):
        call, session = self.connection.call, self.random.choice("AAB")
        begun = call("begin_turn", session={"id": f"{session}{self.seed}", "agent": "test"})
        self.author = (session, begun["turn"])
        info = {"name": self.fresh("call"), "tool": "edit"}
        stamp = call("begin_call", turn=begun["turn"], call=info, checkpoint=False, in_process=True)
        for _ in range(self.random.randint(1, 3)):
            self.edit()
        call("end_call", stamp=stamp, outcome="success")
        call("end_turn", turn=begun["turn"], outcome="success")
        self.turns[session] = [*self.turns[session], self.author]

    def hand_edit(self):
        self.author = HUMAN
        self.edit()

    def checkpoint(self):
        self.checkpoints.append((self.do("checkpoint")["id"], frozenset(self.in_effect), dict(self.turns)))

    def mode(self):
        return self.random.choice([[], [], ["--merge"]])

    def session_with_turns(self):
        return self.random.choice([session for session in SESSIONS if self.turns[session]] or [None])

    def take_out(self, words, session, turns, remaining):
        taken = {change.id for change in self.changes if change.author in turns} & self.in_effect
        baseline = set()
        for thing in self.things:
            first = min(self.of(thing) & taken, default=len(self.changes))
            baseline |= self.of(thing) & self.in_effect_before.get(first, self.in_effect)
        self.restore(words, session, self.in_effect - taken, baseline, remaining)

    def undo(self):
        if session := self.session_with_turns():
            turns = self.turns[session]
            count = self.random.randint(1, min(2, len(turns)))
            self.take_out(["undo", count, *self.mode()], session, turns[-count:], turns[:-count])

    def revert(self):
        if session := self.session_with_turns():
            number = self.random.randint(1, len(self.turns[session]))
            self.take_out(["revert", "--turn", number], session, [self.turns[session][number - 1]], None)

    def rewind(self):
        if self.checkpoints and (session := self.session_with_turns()):
            name, then, turns = self.random.choice(self.checkpoints)
            authors = {id: self.changes[id].author for id in self.in_effect - then}
            wanted = then | {id for id, author in authors.items() if author != ADOPT and author[0] != session}
            for thing in self.things:
                if self.state(thing) == self.state(thing, then):
                    wanted = (wanted - self.of(thing)) | (then & self.of(thing))
            command = self.random.choice(["rewind", "restore"])
            self.restore(
                [command, name, *self.mode()],
                session,
                wanted,
                then,
                turns[session] if command == "rewind" else None,
            )

    def redo(self):
        if self.restores:
            last = self.restores.pop()
            wanted = (self.in_effect - (last.after - last.before)) | (last.before - last.after)
            returns = last.turns_before is not None and self.turns[last.session][-1:] == last.turns_after[-1:]
            words = ["redo", *self.random.choice([[], [last.name]]), *self.mode()]
            self.restore(words, None, wanted, last.before, None, can_be_redone=False)
            if returns:
                self.turns[last.session] = last.turns_before

    def adopt(self):
        if not (things := [thing for thing in self.present(TEXT) if not thing.ignored]):
            return
        thing, (line, other_line) = self.random.choice(things), self.random.sample(LINES, 2)
        name, value = f"fork{self.seed}-{next(self.serial)}", self.fresh("v")
        copy = Path(self.do("fork", "latest", name)["path"], self.path(thing).relative_to(self.space.path))
        lines = copy.read_text().split("\n")
        lines[5 * line] = value
        copy.write_text("\n".join(lines))
        if self.random.random() < 0.5:
            self.author = HUMAN
            self.record(thing, other_line, self.fresh("v"))
            self.save(thing)
        before, self.author = frozenset(self.in_effect), ADOPT
        self.record(thing, line, value)
        self.restores.append(
            Restore(self.do("adopt", name)["restore"], before, frozenset(self.in_effect), None, None, None)
        )
        self.do("drop", name)
        assert self.on_disk() == {thing: self.state(thing) for thing in self.things if self.state(thing)}
        self.counts.append("adopt")

    # Checking a restore

    def restore(self, words, session, wanted, baseline, turns, *, can_be_redone=True):
        """Run it, and follow the advice of any refusal. Then each thing must be right, or unchanged and named."""
        before, forced = frozenset(self.in_effect), set()
        try:
            done = self.do(*words, session=session)
        except TmfsError as refusal:
            self.log.append(str(refusal))
            self.counts.append("refusal")
            assert self.on_disk() == {thing: self.state(thing) for thing in self.things if self.state(thing)}
            named = {self.named(path) for path in refusal.paths}
            assert named and all(
                self.is_contested(thing, wanted, baseline, "--merge" not in words and words[0] != "revert")
                for thing in named
            )
            advice = refusal.hint.partition("\n")[0].split(", use")[-1].split()
            # The model has no text for conflict markers, which have tests of their own.
            flag = self.random.choice([w for w in advice if w.startswith("--") and w != "--markers"])
            forced = named if flag.startswith("--force") else set()
            words = [*(word for word in words if word != "--merge"), flag]
            words += ["--merge"] * (flag == "--preserve-hand-edits" and "In place" in refusal.hint)
            done = self.do(*words, session=session)
        self.counts.append(
            " ".join(
                word
                for word in map(str, words)
                if word == words[0] or (word.startswith("--") and word != "--turn")
            )
        )
        left = {self.named(each["path"]): each["command"] for each in done["left"]}
        self.settle(self.things, wanted, baseline, forced, left)
        turns_before = None if turns is None else self.turns[session]
        if turns is not None:
            self.turns[session] = turns
        if can_be_redone:
            self.restores.append(
                Restore(done["restore"], before, frozenset(self.in_effect), session, turns_before, turns)
            )
        for thing, command in left.items():
            if self.random.random() < 0.5:
                self.finish(thing, command, wanted, baseline)

    def finish(self, thing, command, wanted, baseline):
        before = frozenset(self.in_effect)
        done = self.do(*shlex.split(command)[1:])
        assert done["left"] == []
        self.settle([thing], wanted, baseline, {thing} if "--force" in command else set(), {})
        self.restores.append(Restore(done["restore"], before, frozenset(self.in_effect), None, None, None))
        self.counts.append("finish")

    def settle(self, things, wanted, baseline, forced, left):
        """Check the files, and bring the model to what the restore was allowed to do."""
        found = self.on_disk()
        for thing in self.things:
            own = self.of(thing)
            if thing in left:
                is_new = thing.ignored and self.state(thing, baseline) is None
                assert is_new or self.is_contested(thing, wanted, baseline, True), (
                    f"{thing} was left for no reason"
                )
                allowed = [self.in_effect]
            elif thing in forced:
                allowed = [wanted & baseline, baseline]
            else:
                allowed = [wanted if thing in things else self.in_effect]
            fitting = [chosen for chosen in allowed if self.state(thing, chosen) == found.get(thing)]
            assert fitting, f"{thing} is {found.get(thing)}, and not {self.state(thing, allowed[0])}"
            self.in_effect = (self.in_effect - own) | (fitting[0] & own)

    def named(self, path):
        return next(thing for thing in self.things if os.path.basename(path) in thing.names)

    def is_contested(self, thing, wanted, baseline, is_safe):
        """Whether another change stands in the way, which is the only excuse for a refusal or for leaving it."""
        own = [change for change in self.changes if change.thing is thing]
        if thing.kind == DATABASE:
            return (
                any(
                    change.id not in baseline and (change.id in wanted or change.aspect == FOLD)
                    for change in own
                )
                or not baseline & self.of(thing) <= wanted
            )
        if is_safe and any(change.id in wanted - baseline for change in own):
            return True
        return any(
            (one.id in wanted) != (one.id in self.in_effect_before[other.id])
            for one, other in itertools.combinations(own, 2)
            if other.id in wanted and (one.aspect == other.aspect or EXISTS in (one.aspect, other.aspect))
        )

    def run(self, length=10):
        steps = {
            self.turn: 9,
            self.hand_edit: 5,
            self.checkpoint: 2,
            self.undo: 4,
            self.revert: 3,
            self.rewind: 3,
            self.redo: 4,
            self.adopt: 0.2,
        }
        try:
            for step in [self.begin, *self.random.choices(list(steps), list(steps.values()), k=length)]:
                step()
        except BaseException as error:
            error.add_note("\n".join([f"Sequence {self.seed}:", *self.log]))
            raise
        finally:
            shutil.rmtree(self.root)
        return self.counts
