"""Forks: isolation, inherited files, private repositories, adopting and dropping."""

import os
import subprocess
import sys

import pytest
from scripted.dsh import until
from support import trees
from support.space import Space, cli, kill

CHANGES = (
    "echo fork > app.py; rm notes.txt .env; mv src moved; echo new > moved/deep/new; echo 9 >> data/a.csv"
)


def test_a_fork_shows_the_checkpoint_and_reaches_nothing_of_its_parent(any_space):
    space, then = any_space, any_space.exact()
    space.agent("echo later > notes.txt; rm src/lib.py")
    now = space.exact()
    fork = space.fork("try/one", "c1")
    assert fork.exact() == then
    fork.agent(CHANGES, session="in-fork")
    assert fork.texts()["moved/deep/util.py"] == "util\n" and fork.texts()["data/a.csv"] == "1,2\n9\n"
    assert space.exact() == now
    assert fork.do("blame", "app.py")["writes"][0]["session"] == "in-fork"
    assert space.do("blame", "app.py")["writes"] == []
    assert (fork / ".tm/latest/app.py").read_text() == "fork\n"
    fork.do("undo")
    assert (fork.exact(), space.exact()) == (then, now)


def test_git_works_in_a_private_repository(space):
    space.human("echo uncommitted >> app.py; git tag v1")
    repository = trees.git_state(space.path)
    fork = space.fork(checkpoint=space.checkpoint())
    assert trees.git(fork.path, "status", "--porcelain") == " M app.py\n"
    fork.human("git commit -qam in-fork; git gc -q; git fsck")
    assert trees.git(fork.path, "log", "--format=%s") == "in-fork\nfirst\n"
    assert trees.git(fork.path, "describe", "--tags").startswith("v1-1-")
    assert trees.git_state(space.path) == repository


def test_nested_repositories_and_worktrees_get_their_own(spaces, tmp_path):
    trees.make_repository(tmp_path / "origin", {"a": "1\n"})
    trees.git(tmp_path / "origin", "worktree", "add", "-q", tmp_path / "work")
    trees.make_repository(tmp_path / "work/vendor/lib", {"b": "2\n"})
    space = spaces({}, git=False)
    before = [trees.git_state(path) for path in (tmp_path / "origin", space / "vendor/lib")]
    fork = space.fork()
    fork.human("echo x >> a; git commit -qam top; cd vendor/lib; echo y >> b; git commit -qam inner")
    assert trees.git(fork / "vendor/lib", "log", "--format=%s") == "inner\nfirst\n"
    assert [trees.git_state(path) for path in (tmp_path / "origin", space / "vendor/lib")] == before


def test_a_fork_of_part_of_a_repository_is_the_top_of_its_own(spaces, tmp_path):
    trees.make_repository(tmp_path / "mono", {".gitignore": "*.log\n/app/dist\n", "app/a": "1", "other": "2"})
    fork = spaces({"x.log": "", "dist/b": ""}, name="mono/app", git=False, mount=["--here"]).fork()
    assert trees.git(fork.path, "status", "--porcelain") == ""
    assert (fork.texts().keys(), os.listdir(fork / ".tm/latest")) == ({"a", "x.log", "dist/b"}, ["a"])


def test_the_virtualenv_runs_the_forks_code(space):
    space.human(f"{sys.executable} -m venv --without-pip .venv")
    (site,) = (space / ".venv").glob("lib/*/site-packages")
    (site / "editable.pth").write_text(f"{space / 'src'}\n")
    (space / ".venv/bin/tool").write_text(
        f"#!{space.path}/.venv/bin/python\nimport lib, sys; print(lib.__file__, sys.prefix)"
    )
    space.human(
        'chmod +x .venv/bin/tool; .venv/bin/tool; mkdir node_modules; ln -s "$PWD/src" node_modules/own'
    )
    fork = space.fork(checkpoint="c1")
    for each in (fork, fork.fork("deeper")):
        assert each.human(".venv/bin/tool").split() == [str(each / "src/lib.py"), str(each / ".venv")]
        assert each.human(". .venv/bin/activate; which python").strip() == str(each / ".venv/bin/python")
        assert os.readlink(each / "node_modules/own") == str(each / "src")
    assert not os.path.exists(space.state.upper("alt") + "/.venv/bin")


def test_what_the_parent_builds_later_is_older_than_the_forks_sources(space):
    space.human("mkdir out; echo old > out/built")
    fork = space.fork()
    space.human("echo newer > out/built; echo too > out/more")
    until(lambda: fork.texts().get("out/more") and fork.texts()["out/built"] == "newer\n", 10)
    assert (fork / "out/built").stat().st_mtime < (fork / "app.py").stat().st_mtime


def test_a_fork_is_back_after_a_restart_with_the_same_inode_numbers(space):
    space.expected_log.append("has gone")
    fork = space.fork()
    numbers = [(fork / name).stat().st_ino for name in ("app.py", "src", "src/lib.py", "data/a.csv")]
    fork.human(CHANGES + "; chmod 600 moved/lib.py; rm -r data/more; mkdir data/more src")
    inner = fork.fork("inner", fork.checkpoint())
    inner.human("echo inner >> data/a.csv")
    fork.human("echo never checkpointed > moved/deep/util.py")
    states = [fork.exact(), inner.exact()]

    def check():
        assert [fork.exact(), inner.exact()] == states
        assert [
            (fork / n).stat().st_ino for n in ("app.py", "moved", "moved/lib.py", "data/a.csv")
        ] == numbers

    check()
    assert space.cli("unmount").returncode == 0
    assert not os.path.ismount(fork.path) and not os.path.ismount(inner.path)
    space.do("mount")
    check()
    kill(fork.pid("fileServer"))
    kill(space.pid("orchestrator"))
    assert cli("-C", fork.path, "mount", cwd="/").returncode == 0
    check()
    held = trees.exact(fork / f".tm/checkpoints/{fork.checkpoint()}")
    assert held == {path: entry for path, entry in states[0].items() if not path.startswith("data")}


def test_a_large_file_is_copied_up_whole(spaces):
    content = os.urandom(3 << 20)
    fork = spaces({"big": content, "open": content}, git=False).fork()
    with open(fork / "big", "r+b") as file, open(fork / "open", "rb") as held:
        file.write(b"x")
        (fork / "open").unlink()
        assert held.read() == content
    assert (fork / "big").read_bytes() == b"x" + content[1:]


def test_adopting_merges_keeps_commits_and_can_be_repeated(space):
    fork = space.fork()
    (fork / "app.py").write_text(trees.lines(l2="fork"))
    fork.human("git commit -qam in-fork; rm -r src/deep; echo new > new; echo B=2 >> .env")
    (space / "app.py").write_text(trees.lines(l11="parent"))
    before, branches = space.exact(), trees.git(space.path, "branch", "-v")
    assert {c["path"] for c in space.do("diff", "main", "alt")["changes"]} == {
        "app.py",
        "new",
        "src/deep/util.py",
    }
    space.refused("WORKSPACE_DRIFT", "adopt", "alt", "--safe")
    preview = space.do("adopt", "alt", "--preview")
    assert space.exact() == before and [left["path"] for left in preview["left"]] == [".env"]
    space.do("adopt", "alt", "--plan", preview["plan"])
    assert space.texts() == fork.texts() | {
        "app.py": trees.lines(l2="fork", l11="parent"),
        ".env": "TOKEN=1\n",
    }
    assert trees.git(space.path, "log", "--format=%s", "refs/dsh-tm/forks/alt/main") == "in-fork\nfirst\n"
    assert trees.git(space.path, "branch", "-v") == branches
    space.do("redo")
    assert space.exact() == before

    fork.do("adopt", "alt")
    fork.human("sed -i s/fork/again/ app.py")
    space.do("adopt", "alt")
    assert space.texts()["app.py"] == trees.lines(l2="again", l11="parent")
    space.do("drop", "alt")
    space.human("git gc -q --prune=now; git fsck")


def test_a_conflicting_adoption_changes_nothing_until_forced(either_engine):
    space, fork = either_engine, either_engine.fork()
    fork.human("echo fork > notes.txt; echo new > new")
    space.human("echo parent > notes.txt")
    assert space.refused("RESTORE_MERGE_CONFLICT", "adopt", "alt").paths == ["notes.txt"]
    plan = space.do("adopt", "alt", "--force", "--preview")["plan"]
    fork.human("echo newer > new")
    space.refused("RESTORE_PLAN_INVALID", "adopt", "alt", "--plan", plan)
    space.do("adopt", "alt", "--force")
    assert space.exact() == fork.exact()


def test_a_checkpoint_of_another_workspace_can_be_restored(space):
    fork = space.fork()
    fork.agent("echo fork > app.py; rm notes.txt", session="in-fork")
    space.agent("echo agent > made; echo agent > app.py")
    space.human("echo mine > mine")
    space.refused("WORKSPACE_DRIFT", "restore", "alt")
    space.do("restore", "alt", "--merge")
    assert space.texts() == fork.texts() | {"mine": "mine\n"}
    fork.do("restore", "c1")
    assert fork.texts()["app.py"] == trees.lines()


def test_dropping_loses_nothing(space):
    fork = space.fork()
    fork.human(
        "echo c > c; git add c; git commit -qm kept; echo last > app.py; echo B=2 > .env; mkdir node_modules"
    )
    with subprocess.Popen(["cat"], cwd=fork / "src", stdin=subprocess.PIPE) as user:
        assert f"pid {user.pid}" in str(space.refused("FORK_IN_USE", "drop", "alt"))
    fork.fork("child")
    assert "child" in str(space.refused("FORK_IN_USE", "drop", "alt"))
    space.do("drop", "child")
    dropped = space.do("drop", "alt")
    assert not fork.path.exists()
    assert trees.texts(dropped["kept"]) == {".env": "B=2\n"}
    assert "was dropped" in str(space.refused("BRANCH_NOT_FOUND", "drop", "alt"))
    again = space.fork("again", "alt")
    assert (again.texts()["app.py"], again.human("git log -1 --format=%s")) == ("last\n", "kept\n")


def test_bad_and_used_names_are_refused(space):
    space.fork("a/b")
    space.do("checkpoint", "-m", "named")
    for name in ("", "a b", ".x", "x..y", "x/", "x//y", "x/./y", "c12", "7", "latest", "é", "x" * 129):
        space.refused("BAD_BRANCH_NAME", "fork", "c1", name)
    for name in ("main", "a/b", "a", "a/b/c", "named"):
        space.refused("BRANCH_EXISTS", "fork", "c1", name)
        space.refused("BRANCH_EXISTS", "fork", "c1", name, "--in-place")
    space.refused("BRANCH_NOT_FOUND", "adopt", "nothing")
    assert space.do("status")["forks"].keys() == {"a/b"}
    assert space.fork("x" * 128).texts() == space.texts()


def test_a_fork_whose_parent_is_gone_says_so_and_returns_with_it(space, tmp_path):
    fork = space.fork()
    fork.human("echo work > app.py")
    space.cli("unmount")
    space.path = space.path.rename(tmp_path / "moved")
    done = fork.cli("mount")
    assert done.returncode == 1 and "WORKSPACE_MISSING" in done.stderr
    space.do("mount")
    assert fork.human("cat .env; git status --porcelain") == "TOKEN=1\n M app.py\n"


def test_unmounting_a_fork_leaves_its_parent(space):
    fork = space.fork()
    assert fork.cli("unmount").returncode == 0
    assert (os.path.ismount(fork.path), space.do("status")["mounted"]) == (False, True)
    Space(fork.path).refused("NOT_MOUNTED", "checkpoint")
    assert fork.do("mount")["mounted"]


@pytest.mark.parametrize("mount", [[], ["--no-mount"]])
def test_a_fork_in_place_is_a_branch_that_can_be_left_and_returned_to(spaces, mount):
    space = spaces(mount=mount)
    space.agent("echo first > app.py")
    assert space.do("fork", "c1", "retry", "--in-place")["branch"] == "retry"
    assert space.texts()["app.py"] == trees.lines()
    space.agent("echo second > app.py")
    for branch, text in (("main", "first\n"), ("retry", "second\n")):
        space.do("rewind", branch)
        assert (space.texts()["app.py"], space.do("status")["branch"]) == (text, branch)


def test_a_forks_index_vouches_for_unchanged_files_only(space):
    space.agent("echo changed > notes.txt")
    fork = space.fork()
    fork.human("printf UTIL | dd of=src/deep/util.py conv=notrunc; touch -r app.py src/deep/util.py")
    # This command trusts stat data alone.
    assert fork.human("git diff-files --name-only").split() == ["notes.txt", "src/deep/util.py"]
    fork.human("git fsck")
