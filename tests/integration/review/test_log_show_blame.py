"""`log`, `show`, `diff --stat` and line blame, on a real mount."""

import os
import pty
import subprocess
import termios

from support.space import TMFS

NUMBERS = "".join(f"line {number}\n" for number in range(1, 31))


def turn(space, prompt, *scripts, session="agent"):
    with space.turn(session, prompt) as call:
        return [call(script) for script in scripts]


def authors(space, path):
    """For each line: the turn's prompt, "hand" or "git"."""
    lines = space.do("blame", path, "--lines")["lines"]
    return [line["prompt"] or ("git" if line["commit"] else line["command"] and "hand") for line in lines]


def test_log_and_show_give_only_the_agents_own_work(spaces):
    space = spaces({"a.txt": NUMBERS, "old.txt": "x\n", ".gitignore": ".env\n", ".env": "KEY=1\n"})
    with space.turn(prompt="First\nin detail") as call:
        first = call("sed -i 's/^line 2$/two/' a.txt; echo KEY=secret > .env")
        space.human("sed -i 's/^line 15$/by hand/' a.txt; echo mine > mine.txt")
        call("sed -i 's/^line 28$/end/' a.txt; mv old.txt new.txt; git branch topic")
    turn(space, "Second", "mkdir d; printf '1\\n2\\n' > d/b.txt", session="other")

    shown = space.do("--session", "agent", "show")
    assert [(c["path"], c["status"]) for c in shown["changes"]] == [
        ("a.txt", "modified"),
        ("new.txt", "renamed"),
    ]
    assert ["+two" in h["patch"] for h in shown["hunks"]] == [True, False]
    assert (shown["ignored"], [each["summary"] for each in shown["git"]]) == ([".env"], ["made topic"])
    text = space.text("--session", "agent", "show")
    assert f"[hunk {shown['hunks'][1]['id']}]" in text and "by hand" not in text and "secret" not in text
    assert len(space.do("show", "--call", first)["hunks"]) == 1
    assert "d/b.txt" in space.text("show", "--stat") and "@@" not in space.text("show", "--stat")
    assert space.do("show", "a.txt")["hunks"] == []
    space.refused("TURN_NOT_FOUND", "show", "--turn", 9)

    def logged(*words):
        return [(t["prompt"], t["added"], t["removed"]) for t in space.do("log", *words)["turns"]]

    assert logged() == logged("--since", "today") == [("Second", 2, 0), ("First\nin detail", 2, 2)]
    assert (logged("d"), logged("new.txt"), logged("--since", "2999-01-01")) == (
        logged()[:1],
        logged()[1:],
        [],
    )
    assert space.do("turns", 5)["turns"] == space.do("log", "-n", 1)["turns"]
    space.refused("PATH_NOT_FOUND", "log", "nothing")
    space.refused("BAD_REQUEST", "log", "--since", "soon")
    [change] = space.do("diff", "c1", "--stat", "--", "a.txt")["changes"]
    assert (change["added"], change["removed"]) == (3, 3)

    leader, follower = pty.openpty()
    termios.tcsetwinsize(follower, (5, 80))
    paged = space.path.parent / "paged"
    environment = os.environ | {"PAGER": f"cat > {paged}", "TERM": "xterm"}
    subprocess.run([*TMFS, "log"], cwd=space.path, env=environment, stdout=follower, timeout=60, check=True)
    os.close(leader), os.close(follower)
    assert "Second" in paged.read_text()


def test_line_blame_follows_renames_restores_formatters_and_forks(spaces):
    space = spaces({"a.py": "old = 1\nkept = 2\n"})
    [call] = turn(space, "one", "echo 'f(a, b)' >> a.py")
    space.human("echo 'mine = 3' >> a.py")
    turn(space, "two", "sed -i /kept/d a.py; echo 'g()' >> a.py; mkdir src; mv a.py src/b.py")
    space.do("undo")
    assert authors(space, "a.py") == ["git", "git", "one", "hand"]
    space.do("redo")
    turn(space, "format", "sed -i 's/f(a, b)/f(\\n    a,\\n    b)/; s/old = 1/old=1/' src/b.py")
    assert authors(space, "src/b.py") == ["git", "one", "one", "one", "hand", "two"]
    [line] = space.do("blame", "src/b.py:3")["lines"]
    assert (line["line"], line["text"], line["turn"], line["call"]) == (3, "    a,", 1, call)
    assert '"one"' in space.text("blame", "src/b.py:3") and '"format"' in space.text("blame", "src/b.py")
    space.refused("BAD_REQUEST", "blame", "src/b.py:7")
    space.refused("BAD_REQUEST", "blame", "src", "--lines")
    space.refused("PATH_NOT_FOUND", "blame", "a.py:1")

    fork = space.fork()
    turn(fork, "three", "echo 'h()' >> src/b.py", session="forked")
    turn(fork, "four", "echo 'i()' >> src/b.py", session="forked")
    assert authors(fork, "src/b.py")[-4:] == ["hand", "two", "three", "four"]
    space.do("adopt", "alt")
    assert authors(space, "src/b.py")[-4:] == ["hand", "two", "three", "four"]


def test_no_slash_command_shows_an_ignored_files_lines(space):
    turn(space, "leak", "echo TOKEN=hidden > .env; cp .env copy; mv data/a.csv moved.csv")
    turn(space, "expose", ": > .gitignore", "echo MORE=hidden >> .env")
    lines = [("show", ""), ("show", "--turn 1"), ("blame", ".env --lines"), ("blame", "moved.csv:1")]
    with space.connect() as connection:
        for name, line in lines:
            session = {"id": "agent", "agent": "test"}
            reply = connection.call("slash", name=name, line=line, cwd=str(space.path), session=session)
            assert "=hidden" not in str(reply) and "1,2" not in str(reply), (name, line)
    assert "TOKEN=hidden" in space.text("blame", ".env:1")
