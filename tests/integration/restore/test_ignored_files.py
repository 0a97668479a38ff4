"""Files that no checkpoint holds."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support import trees


def paths(entries):
    return [entry["path"] for entry in entries]


@pytest.mark.parametrize(
    "damage",
    [
        "rm -rf data .env",
        "echo x > .env; truncate -s 1 data/a.csv; chmod 600 data/more/b.csv",
        "echo x >> .env; echo y >> .env; dd if=/dev/zero of=data/a.csv bs=1 count=2 conv=notrunc",
        "mv data moved; echo x > moved/a.csv; rm -r moved/more; mv .env data",
        "echo x > tmp; mv tmp .env; echo y > .env; ln data/a.csv twin; echo z > twin",
        "dd if=/dev/zero of=data/big bs=1k seek=500 count=1 conv=notrunc",
    ],
)
def test_what_the_agent_destroyed_comes_back(either_engine, damage):
    space = either_engine
    (space / "data/big").write_bytes(os.urandom(3 << 20))
    before = space.exact()
    space.agent(damage)
    after = space.exact()
    space.do("undo")
    assert space.exact() == before
    space.do("redo")
    assert space.exact() == after


def test_each_turn_has_its_own_version(space):
    for value in "123":
        space.agent(f"echo {value} > .env")
    for expected in ("2\n", "1\n", "TOKEN=1\n"):
        space.do("undo")
        assert (space / ".env").read_text() == expected


def test_the_state_may_be_on_another_file_system(spaces, monkeypatch):
    elsewhere = tempfile.mkdtemp(dir="/dev/shm")
    monkeypatch.setenv("TMFS_STATE_DIR", elsewhere)
    space = spaces()
    try:
        before = space.exact()
        space.agent("rm -r data .env")
        space.do("undo")
        assert space.exact() == before
        space.close()
    finally:
        shutil.rmtree(elsewhere)


def test_what_others_have_since_written_or_opened_is_named_and_left(space):
    space.agent("echo agent > .env; echo agent > data/a.csv; rm data/more/b.csv")
    space.human("echo human >> .env")
    with open(space / "data/a.csv"):
        done = space.do("undo", "--force")
    assert paths(done["left"]) == [".env", "data/a.csv"]
    assert [space.texts()[p] for p in (".env", "data/a.csv", "data/more/b.csv")] == [
        "agent\nhuman\n",
        "agent\n",
        "3,4\n",
    ]


def test_an_edit_made_while_unmounted_is_left(space):
    space.agent("echo agent > .env")
    space.do("stop")
    space.human("sleep 0.05; echo human > .env")
    space.do("mount")
    assert paths(space.do("undo")["left"]) == [".env"]
    assert (space / ".env").read_text() == "human\n"


def test_new_ignored_files_stay_unless_asked(any_space):
    space, before = any_space, any_space.exact()
    space.agent("mkdir -p out/x pkg/empty; echo a > out/x/a; echo b > pkg/b.log; echo c > pkg/c")
    space.do("undo")
    assert space.exact().keys() - before.keys() == {"out", "out/x", "out/x/a", "pkg", "pkg/b.log"}
    space.do("redo")
    space.do("undo", "--delete-new-ignored")
    assert space.exact() == before
    space.do("recover", "out")
    assert space.texts()["out/x/a"] == "a\n"


@pytest.mark.parametrize("command", [["undo"], ["rewind", "c1"], ["rewind", "c1", "--force"]])
def test_dropping_the_ignore_rules_deletes_nothing(any_space, command):
    space, before = any_space, any_space.texts()
    space.agent(": > .gitignore", "echo x > new.log")
    space.do(*command)
    assert space.texts() == before | {"new.log": "x\n"}


def test_adding_an_ignore_rule_deletes_nothing_and_hides_no_damage(any_space):
    space, before = any_space, any_space.exact()
    space.agent("echo src/ >> .gitignore; echo bad > src/lib.py; rm src/deep/util.py")
    hidden, after = space.checkpoint(), space.exact()
    space.do("undo")
    assert space.exact() == before
    space.do("rewind", hidden)
    assert space.exact() == after


def test_caches_are_not_kept_and_the_preview_says_so(space):
    space.configure(preservePaths=["generated"])
    space.checkpoint()
    trees.build(space.path, {"generated/a/index.js": "a", "generated/b.js": "b"})
    space.agent("rm -r generated")
    assert paths(space.do("undo", "--preview")["notKept"]) == ["generated"]
    assert os.listdir(space.state.quarantine) == []


def test_a_tracked_file_in_a_regenerable_directory_is_protected(spaces):
    space = spaces({"node_modules/vendored.js": "precious"})
    space.agent("rm -r node_modules")
    space.do("undo")
    assert space.texts() == {"node_modules/vendored.js": "precious"}


def test_held_appended_and_own_content_costs_nothing(space):
    space.agent("echo x > app.py; rm notes.txt; echo x >> .env; for i in 1 2 3; do echo $i > a.log; done")
    space.human("git add -A; git commit -qm work; git gc -q")
    assert os.listdir(space.state.quarantine) == []


def test_past_the_cap_the_write_goes_ahead_and_is_reported(space):
    space.configure(maxKeptCopyBytes=1 << 20)
    (space / "data/huge").write_bytes(os.urandom(3 << 20))
    space.agent("truncate -s 3 data/huge")
    (lost,) = space.do("undo")["notKept"]
    assert (lost["path"], (space / "data/huge").stat().st_size) == ("data/huge", 3)
    assert "too large" in lost["reason"]
    assert not [path for path in Path(space.state.quarantine).iterdir() if path.stat().st_blocks]


def test_with_no_mount_a_deleted_ignored_file_is_reported(spaces):
    space = spaces(mount=["--no-mount"])
    space.agent("rm .env")
    assert paths(space.do("undo")["notKept"]) == [".env"]


def test_recover_brings_back_anyones_loss(space):
    before = space.exact()
    space.human("echo old > data/long-gone; rm data/long-gone; echo x > data/y; rm data/y; sleep 0.01")
    space.human("echo 1,2 > data/a.csv")
    space.human("echo oops > .env; rm notes.txt")
    space.human("find data -type f -exec rm {} ';'; rm -r data")
    for path in (".env", "notes.txt", "data"):
        space.do("recover", path)
    assert space.exact() == before
    space.refused("NOTHING_TO_RECOVER", "recover", "app.py")


def test_recover_brings_back_a_deleted_repository(space):
    space.agent(
        "echo x >> app.py; git commit -qam second; git gc -q; git commit -q --allow-empty -m third; rm -rf .git"
    )
    assert "tmfs recover .git" in space.text("undo", "--preview", "--keep-git")
    space.human("git init -q; git commit -q --allow-empty -m other")
    space.refused("RESTORE_CONFLICT", "recover", ".git")
    space.human("mv .git .git.new")
    space.do("recover", ".git")
    trees.git(space.path, "fsck", "--strict")
    assert trees.git(space.path, "log", "--format=%s").split() == ["third", "second", "first"]
    assert trees.git(space.path, "status", "--porcelain") == "?? .git.new/\n"
    space.human("git commit -q --allow-empty -m mine; rm -rf .git")
    space.do("recover", ".git")
    trees.git(space.path, "fsck", "--strict")
    assert trees.git(space.path, "log", "--format=%s").split() == ["mine", "third", "second", "first"]
