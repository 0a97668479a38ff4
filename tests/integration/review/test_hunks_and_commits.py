"""Reverting hunks, and committing, on a real mount with real Git."""

import os

from support.dashboard import turn
from support.web import Api

from tmfs.api import Workspace

NUMBERS = "".join(f"line {number}\n" for number in range(1, 31))


def test_a_hunk_of_an_old_turn_is_reverted_after_its_lines_have_moved(spaces):
    space = spaces({"a.txt": NUMBERS})
    turn(
        space, "Edit", "sed -i 's/^line 5$/five/; s/^line 15$/fifteen/; s/^line 25$/end/' a.txt; echo n > new"
    )
    files = turn(space, "Move", "sed -i '1i top' a.txt; mv a.txt b.txt")
    five, fifteen, end, new = (hunk["id"] for hunk in space.do("show", "--turn", 1)["hunks"])
    space.refused("HUNK_NOT_FOUND", "revert", "--hunk", five)
    words = ("revert", "--turn", 1, "--hunk", fifteen, "--hunk", new)
    plan = space.do(*words, "--preview")["plan"]
    assert space.exact() == files
    space.do(*words, "--plan", plan)
    assert space.texts() == {
        "b.txt": "top\n" + NUMBERS.replace("line 5\n", "five\n").replace("line 25", "end")
    }
    assert space.do("blame", "b.txt:16")["lines"][0]["commit"]
    with space.turn():
        assert "+fifteen" in space.notices[0] and "+end" not in space.notices[0]
    space.do("redo")
    assert space.exact() == files

    assert space.cli("revert", "--turn", 1, "-p", input="what\ny\nq\n").returncode == 0
    assert [word in (space / "b.txt").read_text() for word in ("five", "fifteen")] == [False, True]
    space.do("undo", 3)
    assert space.texts() == {"a.txt": NUMBERS}
    space.do("redo")
    space.human("sed -i 's/^end$/the end/' b.txt")
    text_before = (space / "b.txt").read_text()
    for words in (("--hunk", end), ()):
        assert "--markers" in space.refused("RESTORE_MERGE_CONFLICT", "revert", "--turn", 1, *words).hint
        assert "conflict markers in b.txt" in space.text("revert", "--turn", 1, *words, "--markers")
        text = (space / "b.txt").read_text()
        assert "<<<<<<< now\nthe end\n=======\nline 25\n>>>>>>> without" in text
        assert ("fifteen" in text) == bool(words)
        space.do("redo")
    space.do("revert", "--turn", 1, "--hunk", end, "--force")
    assert (space / "b.txt").read_text() == text_before.replace("the end", "line 25")


def test_commits_hold_the_agents_lines_and_nobody_elses(spaces):
    space = spaces({"a.txt": "one\n", "b.txt": NUMBERS, "gone": "x\n", "old": "o\n", ".gitignore": ".env\n"})
    space.human("echo staged >> b.txt; git add b.txt; echo mine > mine; echo hand >> a.txt")
    turn(
        space,
        "First TOKEN=abc123",
        "echo draft >> a.txt; printf '\\0' > bin; ln -s a.txt link; echo k > .env",
    )
    turn(space, "Undone", "echo no >> a.txt; echo no > no")
    space.do("undo")
    space.human("echo 'by hand' >> old")
    turn(
        space,
        "Second",
        "sed -i s/draft/final/ a.txt; sed -i 1d b.txt; rm gone; mv old new; chmod +x new; echo x >> mine",
    )
    hook = space / ".git/hooks/pre-commit"
    hook.write_text(
        '#!/bin/sh\ngit diff --cached --quiet -- gone || test "$ALLOW" || { echo not yet; exit 1; }\n'
    )
    hook.chmod(0o755)
    files = space.texts()
    assert [c["turns"] for c in space.do("commit", "--per-turn", "--preview")["commits"]] == [[1], [2]]
    assert "not yet" in space.json("commit", "--per-turn")["error"]["cause"]
    done = space.cli("commit", "--per-turn", env=os.environ | {"ALLOW": "1", "GIT_AUTHOR_NAME": "Caller"})
    assert "Made 1 commit" in done.stdout and "you made it" in done.stdout
    assert space.human("git log -2 --format='%an %s'") == "Caller Second\nTest First TOKEN=[redacted]\n"
    assert space.human("git show HEAD~:a.txt HEAD:a.txt HEAD:new") == "one\ndraft\none\nfinal\no\n"
    assert space.human("git ls-files -s new link | cut -c1-6") == "120000\n100755\n"
    assert space.human("git status -s") == " M a.txt\nM  b.txt\n M new\n?? mine\n"
    assert space.human("git diff --cached --numstat") == "1\t0\tb.txt\n"
    assert space.do("commit")["commits"] == [] and space.texts() == files
    assert "`git add -N` first" in done.stdout
    space.human("git add -N mine; echo y | git add -p mine")
    assert space.human("git show :mine; git reset -q mine") == "mine\nx\n"

    turn(space, "Third", "echo more >> a.txt")
    turn(space, "Fourth", "echo c > c.txt")
    [made] = Workspace(space.path).commit("Both")
    assert (made.turns, space.human("git show HEAD:a.txt")) == ([3, 4], "one\nfinal\nmore\n")
    space.do("undo")
    assert space.human("git rev-parse HEAD").strip() == made.id and not (space / "c.txt").exists()
    turn(space, "Fifth", "echo d > d.txt")
    api = Api(space)
    space.cli("ui", "--no-open", env=os.environ | {"GIT_AUTHOR_NAME": "Opener"})
    assert api.post("commit").json["commits"][0]["paths"] == ["d.txt"]
    assert space.human("git log -1 --format=%an") == "Opener\n"


def test_stashes_copies_and_hooks_change_nobodys_authorship(spaces):
    space = spaces({"a": NUMBERS, "b": NUMBERS, "old": NUMBERS, "m": "return 1\n"})
    space.human("sed -i 's/^line 4$/mine/; /^line 8$/d' a b old")
    turn(space, "Aside", "git stash -q")
    turn(space, "Back", "git stash pop -q; sed -i 's/^line 15$/A/' a; cp b copy; git checkout -q b")
    turn(space, "Copy", "mv copy b; sed -i 's/^line 15$/A/' b; sed -i s/1/2/ m; mv old new; echo KEY >> a")
    space.human("sed -i /KEY/d a; git stash -uq; git stash pop -q")
    assert [space.do("blame", f"{name}:4")["lines"][0]["turn"] for name in "ab"] == [None, None]
    hook = space / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\ngit diff --cached --name-only --diff-filter=M | xargs git add\n")
    hook.chmod(0o755)
    assert space.do("commit")["keptOut"] == ["a", "b"]
    assert space.human("git ls-tree --name-only HEAD; git show HEAD:m") == "a\nb\nm\nnew\nreturn 2\n"
    assert space.human("git show HEAD:a HEAD:b HEAD:new") == NUMBERS.replace("line 15", "A") * 2 + NUMBERS
    assert space.do("commit")["commits"] == []
    assert space.human("git status -s; git rev-list --count HEAD") == " M a\n M b\n M new\n2\n"


def test_adopted_work_is_committed_under_the_forks_turns(spaces):
    space = spaces({"a": NUMBERS, "b": NUMBERS, "old": NUMBERS.upper()})
    fork = space.fork()
    fork.human("sed -i 's/^line 8$/mine/' b")
    turn(fork, "One", "sed -i '/^line 15$/d' a b; echo new > new; mv old moved", session="forked")
    turn(fork, "Two", "echo two >> a", session="forked")
    fork.human("sed -i 's/^line 8$/mine/' a; echo mine >> new; echo mine >> moved")
    space.human("sed -i '1i top' a")
    space.do("adopt", "alt")
    culprit = space.json("bisect", "--", "grep", "-q", "line 15", "b")["culprit"]
    assert (culprit["kind"], culprit["prompt"], culprit["turn"]) == ("restore", None, None)
    made = space.do("commit", "--per-turn")["commits"]
    assert [(each["message"], each["paths"]) for each in made] == [
        ("One", ["a", "b", "moved", "new", "old"]),
        ("Two", ["a"]),
    ]
    shorter = NUMBERS.replace("line 15\n", "")
    assert space.human("git show HEAD:a HEAD:b HEAD:new") == f"{shorter}two\n{shorter}new\n"
    assert space.human("git show HEAD:moved") == NUMBERS.upper() and space.do("commit")["commits"] == []


def test_adopt_brings_a_forks_commits(space):
    space.human("echo staged >> notes.txt; git add notes.txt")
    fork = space.fork()
    fork.agent("echo 1 > one; git add one; git commit -qm One", session="forked")
    space.do("adopt", "alt", "--commits")
    assert space.human("git rev-parse HEAD") == fork.human("git rev-parse HEAD")
    space.human("echo m > main; git add main; git commit -qm Main main")
    fork.agent("echo 2 >> one; git commit -qm Two one; echo loose > loose", session="forked")
    space.json("adopt", "alt", "--commits")
    assert (
        space.human("git log --format=%s; git status -s") == "Two\nMain\nOne\nfirst\nM  notes.txt\n?? loose\n"
    )
    assert "no commits" in space.text("adopt", "alt", "--commits")
    fork.agent("echo 3 >> one; git commit -qm Three one", session="forked")
    space.human("sed -i '1i zero' one; git add one")
    space.refused("COMMITS_CONFLICT", "adopt", "alt", "--commits")
