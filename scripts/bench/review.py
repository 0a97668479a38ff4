"""`log`, `show` and line blame on a long history, against Git on the same history as commits."""

import random

from bench.harness import Tracked, in_turns, sh, show, timed

TURNS, FILES, LINES = 1000, 40, 300


def _edits():
    """Each turn rewrites three lines of one file."""
    chance = random.Random(1)
    files = {f"src/m{n}.py": [f"value_{n}_{line} = 0\n" for line in range(LINES)] for n in range(FILES)}
    yield {path: "".join(lines) for path, lines in files.items()}
    for turn in range(1, TURNS + 1):
        path = chance.choice(list(files))
        for line in chance.sample(range(LINES), 3):
            files[path][line] = f"changed_{line} = {turn}\n"
        yield {path: "".join(files[path])}


def _import_commits(bench, history):
    stream, repository = bench.scratch(), bench.scratch()
    with open(stream, "w") as out:
        for number, files in enumerate(history):
            message = f"Prompt {number}"
            out.write(f"commit refs/heads/main\ncommitter Bench <bench@example.org> {10**9 + number} +0000\n")
            out.write(f"data {len(message)}\n{message}\n")
            out.writelines(f"M 644 inline {p}\ndata {len(text)}\n{text}\n" for p, text in files.items())
    sh(["git", "init", "-q", "-b", "main", repository])
    sh(f"git fast-import --quiet < '{stream}' && git gc -q && git reset -q --hard", repository)
    return repository


def _play_turns(bench, history):
    bench.fresh_state()
    ((path := bench.scratch()) / "src").mkdir(parents=True)
    for name, text in history[0].items():
        (path / name).write_text(text)
    bench.commit(path)
    space = Tracked(bench, path)
    for number, files in enumerate(history[1:], 1):
        session = {"id": "bench", "agent": "bench"}
        turn = space.call("begin_turn", session=session, prompt=f"Prompt {number}")["turn"]
        call = {"name": f"call_{number}", "tool": "write"}
        space.call("begin_call", turn=turn, call=call, checkpoint=False, in_process=True)
        for name, text in files.items():
            (path / name).write_text(text)
        space.call("end_turn", turn=turn, outcome="success")
    return space


def questions(bench):
    history = list(_edits())
    repository, space = _import_commits(bench, history), _play_turns(bench, history)
    [path] = history[-1]
    cases = {
        "log, 20 turns": ("log -20 --numstat", "log", {}),
        "log, all turns": ("log --numstat", "log", {"limit": TURNS}),
        "log of one file": (f"log -20 --numstat -- {path}", "log", {"path": path}),
        "show, last turn": ("show", "show", {}),
        "show, turn 500": (f"show HEAD~{TURNS - 500}", "show", {"turn": 500}),
        "blame, every line": (f"blame -w {path}", "blame", {"path": path, "lines": True}),
    }
    for line in space.do("blame", path=path, lines=True)["lines"]:
        place = {"path": f"{path}:{line['line']}"}
        title = "blame, an agent's line" if line["turn"] else "blame, a line older than the history"
        cases.setdefault(title, (f"blame -w -L{line['line']},+1 {path}", "blame", place))
    for title, (words, name, arguments) in cases.items():
        contenders = {
            "git": lambda words=words: timed(sh, ["git", *words.split()], repository),
            "tmfs": lambda name=name, arguments=arguments: timed(space.do, name, **arguments),
        }
        first = contenders["tmfs"]()
        times = in_turns(contenders, 9)
        show(title, times | {"tmfs's first": first}, faster=times["git"] / times["tmfs"])
