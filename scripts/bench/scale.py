"""What tmfs adds to a turn, what it holds in memory, and how its costs grow."""

import functools
import os
import time

from scripted.dsh import PLAIN_DSH, Dsh
from scripted.model import bash, edit, read, write

from bench.checkpoints import FIVE
from bench.file_work import READS
from bench.harness import TMFS, Tracked, in_turns, sh, show, timed
from tmfs.ledger.database import Database
from tmfs.state import State
from tmfs.system import processes


def dsh_turn(bench):
    bench.fresh_state()
    places = {
        "plain": (bench.copy(bench.tree("8k")), {"launcher": PLAIN_DSH}),
        "tmfs": (bench.copy(bench.tree("8k")), {}),
    }
    Tracked(bench, places["tmfs"][0])

    def turn(dsh):
        session, mark, steps = dsh.new_session(), os.urandom(4).hex(), []
        for index, path in enumerate(FIVE):
            new = f"kernel/new-{mark}-{index}.c"
            steps += [
                [write(new, "int x;\n")],
                [read(new)],
                [edit(new, "x", "y")],
                [bash(f"echo // {mark} >> {path}")],
            ]
        time.sleep(3)  # for what the last turn left running
        return timed(dsh.turn, session, "Work", *steps)

    contenders = {}
    for name, (path, options) in places.items():
        sh("rm -rf .jj; git status -s", path)
        contenders[name] = functools.partial(
            turn, bench.cleanup.enter_context(Dsh(path, bench.scratch(), **options)).start()
        )
    times = in_turns(contenders, 7)
    show("a DSH turn of 20 tool calls, 8k", times, time=times["tmfs"] / times["plain"])


def _megabytes(pids, field):
    lines = [line for pid in pids for line in processes.read(pid, "status").decode().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def memory_and_idle(bench):
    bench.fresh_state()
    space = Tracked(bench, bench.tree("80k", "tmfs"))
    status = space.do("status")
    pids = [*status["pids"], *(child.pid for child in processes.children(status["processes"]["fileServer"]))]
    sh(f"{READS['find']}; {READS['ripgrep']}; {READS['git status']}", space.path)
    space.do("checkpoint")
    print("after walking 80k files, in MB:", *(round(_megabytes([pid], "VmRSS")) for pid in pids))
    time.sleep(8)

    def ticks():
        return sum(int(field) for pid in pids for field in processes.stat_fields(pid)[11:13])

    before = ticks()
    time.sleep(10)
    print(f"idle for 10 s: {ticks() - before} clock ticks of CPU")

    (path := bench.scratch()).mkdir()
    sh("git init -q", path)
    space = Tracked(bench, path)
    pids = space.do("status")["pids"]
    before = _megabytes(pids, "VmHWM")
    sh("for i in $(seq 16); do head -c 8M /dev/urandom; head -c 120M /dev/zero; done > big", path)
    times = {"store": timed(space.do, "checkpoint"), "browse": timed(sh, "cmp big .tm/latest/big", path)}
    space.turn("rm big")
    show("a 2 GB file", times | {"restore": timed(space.do, "undo")})
    print(f"  peak memory: {before:.0f} MB before, {_megabytes(pids, 'VmHWM'):.0f} MB after")


def growth(bench):
    bench.fresh_state()
    rows = {}
    for count in (1000, 10_000):
        (path := bench.scratch()).mkdir()
        for index in range(count):
            (path / f"d{index % (count // 100)}").mkdir(exist_ok=True)
            (path / f"d{index % (count // 100)}/f{index}").write_text(f"{index}\n" * 200)
        bench.commit(path)
        space = Tracked(bench, path)
        rows[count] = {
            "turn": timed(space.turn, "for f in d*/f*; do echo more >> $f; done"),
            "preview": timed(space.cli, "undo", "--preview"),
            "undo": timed(space.cli, "undo"),
        }
        _lengthen(space, count, 100 * count)
        queries = {
            "list": ["list"],
            "tree": ["tree"],
            "blame": ["blame", "d1/f1"],
            "blame d1": ["blame", "d1"],
            "status": ["status"],
        }
        rows[count] |= in_turns(
            {name: functools.partial(timed, sh, [TMFS, *words], path) for name, words in queries.items()}, 3
        )
        show(f"{count:,} changed files; then {count:,} checkpoints and {100 * count:,} writes", rows[count])
    show("ten times the work", {}, **{name: rows[10_000][name] / rows[1000][name] for name in rows[1000]})


def _lengthen(space, checkpoints, writes):
    """Real turns. The ledger's rows are copies of the real ones, since a million writes take a while."""
    database = Database(State(space.do("status")["state"]))
    columns = "workspace, time, op, path, before, writer, evidence, turn, call, restore"
    while missing := max(0, writes - database.value("SELECT count(*) FROM writes")):
        database.run(f"INSERT INTO writes ({columns}) SELECT {columns} FROM writes LIMIT ?", missing)
    database.close()
    for index in range(checkpoints // 2):
        turn = space.call("begin_turn", session={"id": "long", "agent": "bench"}, prompt=f"Step {index}")[
            "turn"
        ]
        (space.path / "d1/f1").write_text(str(index))
        space.call("end_turn", turn=turn, outcome="success")
