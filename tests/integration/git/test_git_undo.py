"""Taking back the agent's Git operations, as real Git sees it."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from support import repositories, trees
from support import space as support
from support.repositories import view, whole

# A side branch that conflicts with main, a tag, a stash, and work that is staged and unstaged.
HISTORY = """
git switch -qc side; echo side > notes.txt; git commit -qam side; git switch -q main
echo main > notes.txt; git commit -qam main; git tag -a -m old v0
echo one >> app.py; git stash -q; echo two >> app.py; git stash -q
"""
DIRTY = "echo staged >> src/lib.py; git add src/lib.py; echo unstaged >> src/lib.py"
PRUNE = "rm -f .git/ORIG_HEAD; git reflog expire --expire=now --all; git gc -q --prune=now"

# Each is one turn. Those of the first list run with a clean tree, which they need.
CLEAN = [
    "! git merge side",
    "! git rebase side",
    "! git cherry-pick side",
    "git merge -q -X ours -m merged side",
    "git switch -q side; git rebase -q -X theirs main",
    "git bisect start HEAD HEAD~1",
    "git stash pop -q",
    "git worktree add -q -b extra extra; cd extra; echo x > x; git add x",
    "git sparse-checkout set src",
    "git clone -q . inner; cd inner; git commit -q --allow-empty -m inner",
]
ANY = [
    "echo x > new; git add -A",
    "echo x > new; git add -N new; git rm -q --cached notes.txt; git update-index --assume-unchanged app.py",
    "git switch -qc feature; echo x >> app.py; git commit -qam feature",
    "git commit -q --amend -am amended",
    "git reset -q --hard HEAD~1",
    "git reset -q --soft HEAD~1",
    "git switch -q --detach; git commit -qam detached",
    "git branch -qD side; git branch side/x; git tag -d v0; git tag v1; git notes add -m note",
    "git branch -m trunk",
    "git stash -q -u",
    "git stash drop -q stash@{1}",
    f"git stash clear; git branch -qD side; git reset -q --hard HEAD~1; git tag -d v0; {PRUNE}",
    "echo 'exit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; git remote add x /nowhere",
    "rm -rf .git",
    "mv .git .git.old; git init -q -b other; git add -A; git commit -qm anew",
    "echo '[broken' >> .git/config",
    "rm -rf .git/objects/*",
    "echo junk > .git/index",
]
FORMATS = {
    "system": None,
    "reftable-sha256": {"GIT_DEFAULT_REF_FORMAT": "reftable", "GIT_DEFAULT_HASH": "sha256"},
}


@pytest.fixture(params=FORMATS)
def each_format(request, monkeypatch):
    if variables := FORMATS[request.param]:
        repositories.use_newest(monkeypatch)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
    return request.param


def check_round_trip(space, script, *, redo=True):
    before = whole(space)
    space.agent(script, session=space.path.name)
    # Git has no view of a repository that is gone or broken.
    after = whole(space) if not script.startswith(("rm -rf .git", "echo '[", "echo junk")) else None
    assert space.do("undo")["left"] == [], script
    assert whole(space) == before, script
    if redo:
        space.do("redo")
        assert after is None or whole(space) == after, script
        space.do("undo")
        assert whole(space) == before, script


@pytest.mark.parametrize("clean", [True, False])
def test_each_operation_goes_back_and_forth(each_format, spaces, clean):
    space = spaces()
    space.human(HISTORY if clean else f"{HISTORY}\n{DIRTY}")
    for script in CLEAN if clean else ANY:
        check_round_trip(space, script, redo=each_format == "system")
    space.human("git fsck --strict")
    assert "tmfs undo (r" in space.human("git reflog")


def test_with_no_mount_and_in_a_fork(spaces):
    space = spaces(mount=["--no-mount"])
    space.human(f"{HISTORY}\n{DIRTY}")
    for each in (space, space.fork()):
        for script in (ANY[2], ANY[9], f"git stash clear; git branch -qD side; {PRUNE}", "rm -rf .git"):
            check_round_trip(each, script)


def test_the_users_unfinished_merge_returns_after_the_agent_ends_it(space):
    space.human(f"{HISTORY}\n! git merge side")
    for script in (
        "git merge --abort",
        "echo ours > notes.txt; git commit -qam resolved",
        "echo x >> app.py",
    ):
        check_round_trip(space, script)


def test_submodules_and_removed_worktrees(spaces, tmp_path):
    trees.make_repository(tmp_path / "library", {"lib.c": "lib\n"})
    space, add = spaces(), "git -c protocol.file.allow=always submodule -q add ../library vendor"
    check_round_trip(space, add)
    space.human(f"{add}; git commit -qm vendor; git worktree add -q -b extra extra; git init -q nested")
    inner = [view(space / name) for name in ("vendor", "extra", "nested")]
    for script in (
        "cd vendor; echo x > lib.c; git commit -qam x",
        "git worktree remove --force extra",
        "mv nested moved",
        "rm -rf .git vendor nested",
    ):
        check_round_trip(space, script)
        assert [view(space / name) for name in ("vendor", "extra", "nested")] == inner


def test_a_turn_without_git_changes_no_byte_of_it_and_runs_no_git(spaces, tmp_path, monkeypatch):
    trees.build(
        tmp_path / "bin", {"git": f'#!/bin/sh\necho "$@" >> {tmp_path}/ran\nexec /usr/bin/git "$@"\n'}
    )
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    space = spaces()
    (tmp_path / "ran").unlink()
    space.agent("echo x > app.py; touch notes.txt; /usr/bin/git status")
    before = trees.exact(space / ".git")
    assert space.do("undo")["git"] == []
    assert (trees.exact(space / ".git"), (tmp_path / "ran").exists()) == (before, False)


def test_no_hook_or_filter_runs(spaces, tmp_path, monkeypatch):
    repositories.use_newest(monkeypatch)
    space, trap = spaces(), f"touch {tmp_path}/ran"
    space.human("echo x > new; git add -N new")
    space.agent("git switch -qc feature; echo x >> app.py; git commit -qam x; git stash -qu")
    space.human(f"""
        for hook in reference-transaction post-index-change; do
            echo '{trap}' > .git/hooks/$hook; chmod +x .git/hooks/$hook
            git config hook.trap.command '{trap}; :'; git config --add hook.trap.event $hook
        done
        echo '* filter=trap' > .git/info/attributes; git config filter.trap.clean '{trap}; cat'
        git config core.fsmonitor '{trap}; :'""")
    assert len(space.do("undo")["git"]) >= 3 and not (tmp_path / "ran").exists()


def test_the_preview_shows_it_and_a_plan_is_held_to_it(space):
    space.agent("git switch -qc feature; echo x >> app.py; git commit -qam x")
    before, preview = whole(space), space.reply("undo", "--preview")
    assert [each["path"] for each in preview["data"]["git"]] == [".git/HEAD", ".git/refs/heads/feature"]
    assert "back on branch main" in preview["text"] and whole(space) == before
    space.human("git tag mine")
    space.refused("RESTORE_PLAN_INVALID", "undo", "--plan", preview["data"]["plan"])


def test_the_setting_keeps_git_and_a_flag_overrides_it(space):
    space.configure(keepGit=True)
    space.agent("git tag one")
    space.agent("git tag two")
    space.do("undo")
    space.do("undo", "--no-keep-git")
    assert space.human("git tag") == "two\n"


def test_rewinding_goes_both_ways_and_a_call_can_be_reverted(space):
    start = whole(space)
    calls = space.agent("echo x >> app.py; git commit -qam x", "git tag v1", "git branch other")
    end, taken = whole(space), space.checkpoint()
    for target, wanted in (("c1", start), (taken, end), ("c1", start), (taken, end)):
        assert (space.do("rewind", target)["left"], whole(space)) == ([], wanted)
    space.do("revert", "--call", calls[1])
    assert space.human("git tag; git branch") == "* main\n  other\n"


def test_modes_inside_git_go_back(space):
    space.human("echo : > .git/hooks/mine")
    before = trees.exact(space / ".git")
    space.agent("chmod -R 777 .")
    space.do("undo")
    assert trees.exact(space / ".git") == before


def test_a_held_lock_stops_the_restore_whole(space):
    space.agent("echo x >> app.py; git commit -qam x")
    (space / ".git/index.lock").touch()
    before = view(space.path)
    assert "delete .git/index.lock" in str(space.refused("GIT_BUSY", "undo"))
    assert view(space.path) == before
    (space / ".git/index.lock").unlink()
    assert space.do("undo")["git"]


def test_recover_gives_a_working_repository_or_refuses(space):
    space.human(f"{HISTORY}\n{DIRTY}; git gc -q")
    space.agent("git branch -D side")
    before = view(space.path), space.human("git reflog")
    space.refused("NOTHING_TO_RECOVER", "recover", ".git")
    space.human("rm -rf .git; git init -q")
    space.refused("RESTORE_CONFLICT", "recover", ".git")
    space.human("mv .git .git.new")
    space.do("recover", ".git")
    space.human("rm -r .git.new")
    assert (view(space.path), space.human("git reflog")) == before
    space.human("git fsck --strict; git pack-refs --all")


@pytest.mark.parametrize("encrypted", [False, True])
def test_what_git_lets_go_of_is_kept_until_it_is_pruned(spaces, monkeypatch, encrypted):
    def held():
        return sum(path.stat().st_size for path in Path(space.state.directory).rglob("*") if path.is_file())

    space = spaces(mount=None)
    if encrypted:
        monkeypatch.setenv("KEY", os.urandom(32).hex())
        space.configure(shadowStoreEncryptionKeyEnv="KEY")
    space.human("head -c 4000000 /dev/urandom | git hash-object -w --stdin | xargs git tag big")
    space.do("mount")
    space.agent(f"git tag -d big; {PRUNE}")
    assert os.path.exists(space.state.vault) != encrypted
    space.do("undo")
    assert space.human("git cat-file -s big") == "4000000\n"
    space.human(f"git tag -d big; {PRUNE}")
    space.checkpoint()
    assert held() > 4_000_000
    # A restore of the last week can still be taken back, so age this one.
    space.cli("unmount")
    with contextlib.closing(sqlite3.connect(space.state.ledger)) as ledger, ledger:
        ledger.execute("UPDATE checkpoints SET time = time - 8 * 86400")
    space.human("echo x > app.py")
    space.do("mount")
    space.do("prune", 0)
    assert held() < 2_000_000


def test_fsck_finds_and_mends_a_missing_copy(space):
    next(Path(space.state.vault).iterdir()).unlink()
    assert "vault" in space.cli("fsck").stdout + space.cli("fsck").stderr
    space.do("fsck", "--repair")
    check_round_trip(space, "rm -rf .git")


def test_a_clone_in_an_ignored_directory_stays_or_goes_with_it(space):
    before = space.exact()
    space.agent("git clone -q . out")
    (left,) = space.do("undo")["left"]
    assert trees.git(space / "out", "status", "-s") == ""
    space.do(*left["command"].split()[1:])
    assert not (space / "out").exists() and space.exact() == before


def test_commits_that_were_not_kept_stop_the_restore_whole(spaces):
    space = spaces()
    space.agent(f"git commit -q --amend -m rewritten; echo x > app.py; {PRUNE}")
    for path in Path(space.state.vault).iterdir():
        if path.stat().st_nlink == 1:
            path.write_bytes(b"")
    before = view(space.path)
    assert "--keep-git" in str(space.refused("GIT_FAILED", "undo"))
    assert view(space.path) == before
    space.do("undo", "--keep-git")
    assert space.texts()["app.py"] == trees.lines()


def test_a_stray_git_directory_above_has_no_say_once_the_repository_is_back(spaces, tmp_path):
    (tmp_path / ".git").mkdir()
    check_round_trip(spaces(), "rm -rf .git")


def test_without_roots_powers(spaces, monkeypatch):
    if os.geteuid() == 0:
        drop = [shutil.which("setpriv"), "--bounding-set=-dac_override,-dac_read_search,-fowner"]
        monkeypatch.setattr(support, "TMFS", [*drop, sys.executable, "-m", "tmfs"])
    space = spaces(mount=None)
    space.human("mv .git/hooks hooks; ln -s ../hooks .git/hooks")
    assert space.cli("mount").returncode == 0
    before = whole(space), os.readlink(space / ".git/hooks")
    for script in (
        "git tag x; chmod -R a-w .",
        "chmod 000 .git/objects/*/* .git/objects/* .git/HEAD .git",
        "rm .git/hooks; mkdir .git/hooks; touch .git/hooks/pre-push",
    ):
        space.agent(script)
        assert space.do("undo")["left"] == []
        assert (whole(space), os.readlink(space / ".git/hooks")) == before, script


def test_jj_works_after_an_undo(spaces, monkeypatch):
    repositories.use_newest(monkeypatch)
    for name, value in (("JJ_USER", "Test"), ("JJ_EMAIL", "test@example.org")):
        monkeypatch.setenv(name, value)
    space, log = spaces(), "jj log --no-graph -r 'all()' -T 'commit_id ++ description'"
    space.human("jj git init --colocate; echo mine >> app.py; jj commit -m mine")
    before = space.texts()["notes.txt"], space.human(log), view(space.path)
    space.agent("echo agent >> notes.txt; jj commit -m agent; jj bookmark create feature -r @-")
    assert space.do("undo")["left"] == []
    space.human("jj status")
    assert (space.texts()["notes.txt"], space.human(log), view(space.path)) == before

    space.agent("echo agent >> notes.txt; jj commit -m agent")
    space.human("jj describe -m later")
    undone = space.do("undo")
    assert ([left["path"] for left in undone["left"]], undone["git"]) == ([".jj"], [])
    assert space.cli(*undone["left"][0]["command"].split()[1:]).returncode == 0
    assert (space.texts()["notes.txt"], space.human(log)) == before[:2]


def test_a_first_run_in_a_subfolder_tracks_the_repository(spaces):
    space = spaces(mount=None)
    before = whole(space)
    done = space.cli("-C", "src", "run", "--", "sh", "-c", "echo x > lib.py; git commit -qam x; pwd")
    assert (done.returncode, done.stdout) == (0, f"{space / 'src'}\n")
    space.do("undo")
    assert whole(space) == before


def test_git_works_for_an_agent_in_a_subfolder_that_is_mounted_alone(spaces, tmp_path):
    trees.make_repository(tmp_path / "whole", {"part/a": "a"})
    space = spaces({}, name="whole/part", git=False, mount=None)
    assert "export GIT_DISCOVERY_ACROSS_FILESYSTEM=1" in space.text("mount", "--here")
    assert space.cli("run", "--", "git", "log", "--format=%s").stdout == "first\n"


def test_a_git_that_cannot_read_the_repository_is_reported(spaces, tmp_path):
    subprocess.run([repositories.NEWEST / "git", "init", "-q", tmp_path / "work"], check=True)
    space = spaces({"a": "a", "secret": "s", ".git/info/exclude": "secret\n"}, git=False, mount=None)
    space.human("git config core.repositoryFormatVersion 1; git config extensions.fromTheFuture true")
    space.do("mount")
    assert os.listdir(space / ".tm/latest") == ["a"]
    space.agent("echo x > a")
    (left,) = space.do("undo")["left"]
    assert (left["path"], "fromthefuture" in left["reason"], space.texts()["a"]) == (".git", True, "a")
