"""Real repositories, and awkward files."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import space as support
from support import trees
from support.space import Space

SUBMODULE = "git -c protocol.file.allow=always submodule -q add ../library vendor; git commit -qm vendor"


def test_with_keep_git_commits_stay_and_the_index_is_untouched(any_space):
    space, before = any_space, any_space.exact()
    space.human("git init -q -b main; git add -A; git commit -q --allow-empty -m base")
    taken = space.checkpoint()
    space.agent("echo 1 > app.py; git commit -qam agent; echo 2 > app.py; git add app.py; echo 3 > app.py")
    repository = trees.git_state(space.path)
    assert "commits stay" in space.text("rewind", taken, "--keep-git")
    assert (space.exact(), trees.git_state(space.path)) == (before, repository)


def test_a_version_that_someone_else_staged_is_drift(space):
    space.agent("echo agent > app.py")
    space.human("git status >/dev/null")
    assert space.do("undo", "--preview")["conflicts"] == []
    space.human("git add app.py")
    refusal = str(space.refused("WORKSPACE_DRIFT", "undo"))
    assert "staged by git add" in refusal and "destroy" not in refusal
    (left,) = space.do("undo", "--merge")["left"]
    assert trees.git(space.path, "show", ":app.py") == "agent\n"
    space.human(left["command"])
    assert trees.git(space.path, "status", "--porcelain") == ""


@pytest.mark.parametrize("command", [["undo"], ["rewind", "c1"], ["restore", "c1"], ["revert", "--all"]])
def test_every_restore_takes_back_a_switch(space, command):
    space.agent("echo x > app.py; git switch -qc feature")
    space.do(*command)
    assert (space.texts()["app.py"], trees.git(space.path, "branch")) == (trees.lines(), "* main\n")


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
def test_an_unfinished_operation_is_captured_and_with_keep_git_refused(space, operation):
    space.human(
        "git switch -qc side; echo a > app.py; git commit -qam a; git switch -q main; echo b > app.py; git commit -qam b"
    )
    space.agent(f"! git {operation} side")
    assert "<<<<<<<" in (space / ".tm/latest/app.py").read_text()
    assert f"`git {operation} --abort`" in str(
        space.refused("UNSUPPORTED_WORKSPACE_STATE", "undo", "--force", "--keep-git")
    )


def test_submodules_and_nested_repositories(spaces, tmp_path):
    trees.make_repository(tmp_path / "library", {"lib.c": "lib\n", "kept.log": "tracked\n"})
    space = spaces(mount=None)
    space.human(SUBMODULE)
    trees.make_repository(space / "nested", {"n.txt": "n\n", ".gitignore": "*.o\n"})
    space.do("mount")
    before, nested = space.exact(), trees.git_state(space / "nested")
    space.agent("echo x > vendor/lib.c; rm vendor/kept.log nested/n.txt; echo o > nested/a.log")
    space.do("undo")
    assert (space.exact(), trees.git_state(space / "nested")) == (before, nested)
    assert trees.git(space / "vendor", "status", "--porcelain") == ""

    space.agent("cd nested; git switch -qc other; echo x > n.txt")
    space.do("undo")
    assert (space.exact(), trees.git(space / "nested", "branch")) == (before, "* main\n")


def test_a_kill_during_a_checkpoint_leaves_every_repository_working(fault, spaces, tmp_path):
    trees.make_repository(tmp_path / "library", {"lib.c": "lib\n"})
    space = spaces(mount=None)
    space.human(SUBMODULE)
    trees.make_repository(space / "nested", {"n.txt": "n\n"})
    space.do("mount")
    space.human("echo x > vendor/lib.c; echo x > nested/n.txt")
    fault("before-scan", "kill -9 $PPID")
    space.refused("ORCHESTRATOR_LOST", "checkpoint")
    held = space / f".tm/checkpoints/{space.checkpoint()}"
    for top, name in (("vendor", "lib.c"), ("nested", "n.txt")):
        assert trees.git(space / top, "status", "--porcelain") == f" M {name}\n"
        assert (held / top / name).read_text() == "x\n"


def test_a_linked_worktree(spaces, tmp_path):
    trees.make_repository(tmp_path / "main", {"a": "a\n"})
    trees.git(tmp_path / "main", "worktree", "add", "-q", "-b", "side", "../work")
    space = spaces({}, git=False)
    assert space.do("status")["engine"] == "git"
    space.agent("echo x > a; git switch -qc third; git commit -qam x")
    # Its repository is outside the workspace, so nothing shows whose commit that is.
    for left in space.do("undo")["left"]:
        assert "outside the workspace" in left["reason"]
        space.human(left["command"])
    assert space.human("git status --porcelain --branch; git branch --list third") == "## side\n"

    space.agent("echo x > a; git commit -qam x; echo y > b; git add b")
    space.human("echo mine > mine; git add mine")
    for left in space.do("undo")["left"]:
        space.human(left["command"])
    assert space.human("git status --porcelain; git log --format=%s") == "A  mine\nfirst\n"

    space.agent("echo x > a; git commit -qm x a")
    space.human("git commit -qm mine")
    assert [left["command"] for left in space.do("undo")["left"]] == [None]


def test_a_sparse_checkout(spaces):
    space = spaces({"in/a": "a", "skipped/b": "b"}, mount=None)
    space.human("git sparse-checkout set --sparse-index in")
    space.do("mount")
    space.agent("echo x > in/a; echo y > in/new")
    space.do("undo")
    assert (space.texts(), trees.git(space.path, "status", "--porcelain")) == ({"in/a": "a"}, "")


def test_lfs_content_returns_and_no_filter_runs(spaces, tmp_path):
    space = spaces({}, mount=None)
    space.human(
        "git lfs install --local; git lfs track '*.bin'; head -c 9999 /dev/urandom > a.bin; git add -A; git commit -qm lfs"
    )
    space.human(f"git config filter.lfs.process 'touch {tmp_path}/ran; git-lfs filter-process'")
    before = space.exact()
    space.do("mount")
    space.agent("echo x > a.bin")
    space.do("undo")
    assert (space.exact(), (tmp_path / "ran").exists()) == (before, False)
    assert trees.git(space.path, "status", "--porcelain") == ""


@pytest.mark.parametrize("rules", ["*.log\n/part/skip\n", "*\n"])
def test_a_workspace_that_is_part_of_a_repository(spaces, tmp_path, rules):
    trees.make_repository(tmp_path / "whole", {".gitignore": rules})
    space = spaces({"a": "a", "b.log": "b", "skip": "c"}, name="whole/part", git=False, mount=["--here"])
    # A repository that ignores the whole workspace has no say in it.
    assert sorted(os.listdir(space / ".tm/latest")) == (["a", "b.log", "skip"] if rules == "*\n" else ["a"])
    before = space.exact()
    space.agent("rm a b.log")
    space.do("undo")
    assert space.exact() == before


def test_git_variables_are_ignored(spaces, tmp_path, monkeypatch):
    space = spaces(mount=None)
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    space.do("mount")
    assert (space.do("status")["engine"], (tmp_path / "elsewhere").exists()) == ("git", False)


def test_files_and_directories_swap_types(any_space):
    space, before = any_space, any_space.exact()
    space.agent(
        "rm -r src; echo file > src; rm app.py; mkdir -p app.py/x; echo y > app.py/x/y; ln -sf src notes.txt"
    )
    after = space.exact()
    space.do("undo")
    assert space.exact() == before
    space.do("redo")
    assert space.exact() == after
    space.human("echo mine > app.py/mine.log")
    space.refused("RESTORE_CONFLICT", "undo", "--force")


def test_nothing_is_written_or_deleted_through_a_symlink(any_space, tmp_path):
    space = any_space
    trees.build(tmp_path / "outside", {"x": "outside"})
    space.human(f"ln -s {tmp_path}/outside d")
    space.agent("rm d; mkdir d; echo own > d/x")
    space.do("undo")
    assert os.readlink(space / "d") == str(tmp_path / "outside")
    space.agent("rm src/lib.py")
    space.human(f"rm -r src; ln -s {tmp_path}/outside src")
    space.refused("RESTORE_CONFLICT", "undo", "--force")
    assert trees.texts(tmp_path / "outside") == {"x": "outside"}


def test_awkward_names(any_space):
    space, names = any_space, ["文件.txt", "new\nline", b"\xff\xfe/\x80", "git~1", "-rf", "a\\b", "\x1b[31m"]
    trees.build(space.path, dict.fromkeys(names, b"\xff\r\n"))
    before = space.exact()
    space.agent(
        "find . -type f -not -path './.git/*' -not -path './data/*' -not -name .env -not -name .gitignore -exec sed -i s/^/x/ {} +"
    )
    assert "\x1b" not in space.text("undo", "--preview") + space.text("undo") + space.text("blame", ".")
    assert space.exact() == before


def test_the_other_name_of_a_hard_link_is_never_altered(any_space, tmp_path):
    space = any_space
    space.agent("echo agent > notes.txt")
    space.human("ln notes.txt twin")
    space.do("undo")
    assert [space.texts()[path] for path in ("notes.txt", "twin")] == ["notes\n", "agent\n"]


def test_fifos_never_stop_a_checkpoint_and_are_never_replaced(any_space):
    space = any_space
    space.agent("mkfifo pipe; echo x > app.py")
    assert [left["path"] for left in space.do("undo")["left"]] == ["pipe"]
    space.agent("rm notes.txt; mkfifo notes.txt")
    space.refused("RESTORE_CONFLICT", "undo", "--force")


@pytest.mark.parametrize("how", [[], ["--no-mount"]])
def test_read_only_and_unreadable_files_without_roots_powers(spaces, monkeypatch, how):
    if os.geteuid() == 0:
        drop = [shutil.which("setpriv"), "--bounding-set=-dac_override,-dac_read_search,-fowner"]
        monkeypatch.setattr(support, "TMFS", [*drop, sys.executable, "-m", "tmfs"])
    space: Space = spaces(mount=None)
    space.human("chmod 444 src/lib.py; chmod 555 src/deep src; echo secret > closed; chmod 000 closed")
    assert space.cli("mount", *how).returncode == 0
    assert space.do("checkpoint")["incomplete"] == {"closed": "Permission denied"}
    before = trees.exact(space.path, (".git", "closed"))
    space.agent(
        "chmod -R u+w src; rm -r src/deep; echo x > src/lib.py; mkdir src/ro; touch src/ro/f; chmod 555 src/ro src ."
    )
    space.do("undo")
    space.human("chmod 755 .")
    assert trees.exact(space.path, (".git", "closed")) == before
    space.do("rewind", "c1", "--force")
    assert (space / "closed").stat().st_size == 7


def test_a_large_repositorys_packs_are_shared_and_outlive_it(spaces):
    space = spaces({f"directory-{n % 30}/file-number-{n}": str(n) for n in range(2500)}, mount=None)
    trees.git(space.path, "gc", "-q")
    before = space.texts()
    space.do("mount")
    assert len(list(Path(space.state.store).glob("objects/??/*"))) < 20  # not one for each file
    space.agent("for pack in .git/objects/pack/*; do (: > $pack) || :; done; rm -rf .git directory-1*")
    space.do("undo")
    assert space.texts() == before
