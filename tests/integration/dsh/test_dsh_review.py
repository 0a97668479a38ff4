"""From a failing test to a clean Git history, with real DSH in a real mount. Only the model is scripted."""

import shlex
import sys

from scripted.dsh import Dsh, until
from scripted.model import bash, write

CALC = "def add(a, b):\n    return a + b\n" + "\n" * 10 + "def twice(a):\n    return a * 2\n"
CHECK = [sys.executable, "-B", "check.py"]


def test_a_bug_is_bisected_blamed_and_left_out_of_the_commits(spaces, tmp_path):
    check = "import calc\nif calc.add(1, 2) != 3 or calc.twice(2) != 4:\n    exit(1)\n"
    project = spaces({"calc.py": CALC, "check.py": check}, mount=None)
    with Dsh(project.path, tmp_path / "dsh") as dsh:
        session = dsh.start().new_session()
        dsh.turn(session, "Write notes", [write("NOTES.md", "notes\n")])
        dsh.turn(session, "Add half", [bash("printf 'def half(a):\\n    return a / 2\\n' >> calc.py")])
        project.human("echo '# by hand' >> calc.py")
        tidy = "sed -i 's/a + b/a - b/; s/a \\* 2/a + a/' calc.py"
        dsh.turn(session, "Tidy up", [bash("echo tidied >> NOTES.md")], [bash(tidy)])
        dsh.turn(session, "Add a title", [bash('sed -i \'1i """Sums."""\' calc.py')])
        dsh.turn(session, "Add zero", [bash("echo 'ZERO = 0' >> calc.py")])
        dsh.turn(session, "Check half", [bash("echo 'assert calc.half(4) == 2' >> check.py")])
        until(lambda: not project.do("status")["running"])

        culprit = project.json("bisect", "--", *CHECK)["culprit"]
        [line] = project.do("blame", "calc.py:3")["lines"]
        assert (line["text"], line["prompt"].split("\n")[0], line["turn"]) == (
            "    return a - b",
            "Tidy up",
            3,
        )
        assert (culprit["turn"], culprit["call"]) == (3, line["call"])

        bug, _ = project.do("show", "--call", culprit["call"])["hunks"]
        reverted = dsh.slash(session, f"/tm-revert --call {culprit['call']} --hunk {bug['id']}")
        assert "Reverted hunk" in reverted["text"]
        assert "Made 6 commits" in dsh.slash(session, "/tm-commit --per-turn")["text"]

    subjects = project.human("git log --reverse --format=%s").splitlines()[1:]
    assert subjects == ["Write notes", "Add half", "Tidy up", "Add a title", "Add zero", "Check half"]
    assert "a + a" in project.human("git show HEAD:calc.py")
    assert project.human("git diff HEAD -U0 | grep '^[+-][^+-]'") == "+# by hand\n"
    clone = tmp_path / "clone"
    project.human(
        f"git clone -q . {clone}; cd {clone}; git rebase -q --root --exec {shlex.quote(shlex.join(CHECK))}"
    )
