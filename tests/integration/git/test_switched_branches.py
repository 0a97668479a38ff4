"""Files, index and branch agree after a restore, whichever branch the user has switched to."""

import re

from support import trees

COMMIT = "sed -i 's/line 2$/agent/' app.py; mkdir new; echo n > new/n; git add -A; git commit -qm agent"
STATE = "git status -s; git log --format=%s main"


def test_undo_and_redo_from_another_branch(spaces):
    space = spaces()
    space.human("git branch other")
    space.agent(COMMIT)
    space.human("git switch -q other")
    space.do("undo")
    space.human("git switch -q main")
    away, back = re.findall("`(git .*?)`", str(space.refused("UNSUPPORTED_WORKSPACE_STATE", "redo", "r1")))
    space.human(away)
    space.do("redo", "r1")
    assert space.human(f"{back} -q; {STATE}") == "agent\nfirst\n"

    space.do("undo")
    assert space.human(f"{STATE}; git switch -q other") == "first\n"
    space.do("redo")
    assert (space.human(STATE), (space / "new").exists()) == ("agent\nfirst\n", False)

    space.human("git switch -q main")
    (left,) = space.do("undo")["left"]
    assert space.human(STATE) == "agent\nfirst\n"
    assert space.human(f"{left['command']}; {STATE}") == "first\n"


def test_the_users_branch_keeps_its_files_and_loses_what_was_not_committed(spaces):
    space = spaces()
    space.human("git switch -qc mine; mkdir d; echo 1 | tee d/kept edited mixed; git rm -q notes.txt")
    space.human("git add -A; git commit -qm mine; git switch -q main")
    space.agent("git merge -q mine; echo agent | tee -a mixed app.py")
    space.human("git switch -q mine; echo user >> edited")
    assert space.do("undo")["left"] == []
    assert (space.human(STATE), space.texts()["edited"]) == (" M edited\nfirst\n", "1\nuser\n")
    space.do("redo")
    assert space.human(STATE) == " M app.py\n M edited\n M mixed\nmine\nfirst\n"


def test_work_that_the_user_merged_comes_out_of_the_files(spaces):
    space = spaces()
    space.agent(f"git switch -qc feature; {COMMIT}")
    space.human("git switch -q main; git merge -q feature; git branch -qd feature")
    (left,) = space.do("undo")["left"]
    tip = space.human("git rev-parse HEAD")[:10]
    assert left["reason"].startswith(
        f"commit {tip} of branch feature stays in the history, because branch main"
    )
    assert space.texts()["app.py"] == trees.lines()

    space.human("git commit -qam out")
    space.agent(f"git switch -qc again; {COMMIT}")
    space.human("git switch -q main; git merge -q --squash again; git commit -qm squashed")
    space.do("undo")
    assert space.human("git status -s") == " M app.py\n D new/n\n"


def test_a_commit_that_tmfs_made_for_the_user_stays(spaces):
    space = spaces()
    space.agent("echo earlier >> notes.txt")
    space.do("commit", "-m", "users")
    space.agent(COMMIT)
    assert (space.do("undo")["left"], space.human(STATE)) == ([], "users\nfirst\n")
