"""Settings from their three sources, what they change, and `doctor`."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from scripted.dsh import Dsh
from scripted.model import bash
from support import CHECKOUT, trees
from support.space import TMFS, cli

from tmfs import configuration
from tmfs.errors import TmfsError


def user_file(text):
    trees.build(Path.home(), {".config/tmfs/config.toml": text})


def test_the_workspace_overrides_the_user_and_takes_effect_at_once(space):
    space.agent("sed -i 's/line 2/agent/' app.py")
    space.human("sed -i 's/line 9/mine/' app.py")
    user_file('\ufeffrestoreMode = "force"\r\nwebPort = "0"\r\n')
    assert space.do("undo", "--preview")["mode"] == "force"
    assert space.json("config", "restoreMode", " merge ") == {
        "key": "restoreMode",
        "value": "merge",
        "source": "workspace",
    }
    space.do("undo")
    assert space.texts()["app.py"] == trees.lines(l9="mine")
    assert space.json("config", "restoreMode", "--unset")["source"] == "user"
    for typed in ("./src/deep, vendor", '["./src/deep", "vendor"]'):
        assert space.json("config", "preservePaths", typed)["value"] == ["./src/deep", "vendor"]
    space.human("mkdir vendor; touch vendor/x src/deep/new")
    assert space.do("checkpoint")["changed"] == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('restore_mode = "safe"', "Did you mean restoreMode?"),
        ('restoreMode = "save"', "safe, merge or force"),
        ("maxSnapshots = -1", "maxSnapshots has a bad value"),
        ('storageDir = "x"', "TMFS_STATE_DIR"),
        ('webHost = "0.0.0.0"', "127.0.0.1"),
        ('effectAdapters = {db = "rm -rf x"}', "argument lists"),
        ('stateEncryptionKeyEnv = "my real key!"', "not the key itself"),
        ('refPrefix = "refs/heads"', "outside refs/heads"),
        ('nativePaths = ["../out"]', "inside the workspace"),
        ('shadowStore = false\nshadowStoreEncryptionKeyEnv = "K"', "readable copies"),
        ("restoreMode = safe", "line 1"),
    ],
)
def test_a_bad_setting_is_named(text, said):
    user_file(text)
    with pytest.raises(TmfsError) as caught:
        configuration.load(None)
    assert (
        caught.value.code == "BAD_CONFIG"
        and said in str(caught.value)
        and "real key" not in str(caught.value)
    )


def test_bad_settings_stop_new_work_until_they_are_mended(space):
    assert "webPort" in space.cli("config", "webprot", "1").stderr
    user_file("restoreMod = 1")
    space.refused("BAD_CONFIG", "checkpoint")
    assert space.do("status")["mounted"] and space.cli("doctor").returncode == 1
    user_file("")
    assert space.checkpoint()


def test_every_setting_is_documented():
    page = CHECKOUT.joinpath("docs/settings.md").read_text()
    assert set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE)) == set(configuration.FIELDS)


def test_checkpoints_before_tools_follow_their_settings(space):
    def calls_checkpointed():
        before = len(space.do("list", 99, "--all")["checkpoints"])
        space.agent("date +%N > a", "date +%N > b", "date +%N > c")
        return len(space.do("list", 99, "--all")["checkpoints"]) - before - 2

    space.configure(preCommandMaxPerTurn=2)
    assert calls_checkpointed() == 2
    space.configure(preCommandTools=["write"])
    assert calls_checkpointed() == 0
    space.configure(preCommandTools=[], autoPreCommandSnapshot=False)
    assert calls_checkpointed() == 0
    call = space.do("blame", "b")["writes"][0]["call"]
    assert [change["path"] for change in space.do("revert", "--call", call)["changes"]] == ["b"]


def test_without_the_shadow_store_checkpoints_are_in_the_repository(space):
    space.configure(shadowStore=False, refPrefix="refs/mine")
    space.human("echo first > app.py")
    first = space.checkpoint()
    space.human("echo second > app.py")
    second = space.checkpoint()
    space.human("git gc -q --prune=now; git fsck")
    assert trees.git(space.path, "show", f"refs/mine/checkpoints/{first}:app.py") == "first\n"
    space.do("prune", 0)
    assert (
        trees.git(space.path, "for-each-ref", "--format=%(refname)", "refs/mine")
        == f"refs/mine/checkpoints/{second}\n"
    )


def test_the_plugins_block_is_read_and_keys_stay_out_of_the_shell(spaces, tmp_path, monkeypatch):
    monkeypatch.setenv("HISTORY_SEAL", "correct horse")
    space = spaces(mount=None)
    space.configure(stateEncryptionKeyEnv="HISTORY_SEAL")
    rows = [{"id": "tmfs", "config": {"restoreMode": "merge"}}]
    with Dsh(space.path, tmp_path / "dsh", rows=rows) as dsh:
        assert dsh.headless("TASK", [bash("env > seen")]).returncode == 0
    assert "DSH_TM_CALL" in space.texts()["seen"] and "horse" not in space.texts()["seen"]
    assert space.json("config", "restoreMode") == {"key": "restoreMode", "value": "merge", "source": "plugin"}
    with Dsh(space.path, tmp_path / "dsh", rows=[{"id": "tmfs", "config": {"autoSnapshot": False}}]) as dsh:
        latest = space.do("status")["latest"]
        assert dsh.headless("TASK", [bash("touch more")]).returncode == 0
        assert (space / "more").exists() and space.do("status")["latest"] == latest
    with Dsh(space.path, tmp_path / "dsh", rows=[{"id": "tmfs", "config": {"restorMode": "merge"}}]) as dsh:
        done = dsh.headless("TASK", [bash("touch never")])
        assert "restoreMode" in done.stderr + done.stdout and not (space / "never").exists()


def test_doctor_gives_the_command_that_mends(space, tmp_path):
    outside = json.loads(cli("--json", "doctor", cwd=tmp_path).stdout)
    assert outside["ok"] and {"FUSE", "inotify", "DSH"} <= {
        c["name"] for c in outside["checks"] if c["status"] == "ok"
    }
    os.chmod(space.state.directory, 0o755)
    space.human("mkdir out; cd out; seq 10001 | xargs touch")
    space.checkpoint()
    report = space.json("doctor")
    fixes = {check["name"]: check["fix"] for check in report["checks"]}
    assert not report["ok"] and fixes["speed"] == "tmfs config nativePaths out"
    space.human(fixes["permissions"])
    assert space.cli("doctor").returncode == 0


def test_doctor_tries_what_it_finds(tmp_path):
    """The programs are all there, and each refuses, as they do under AppArmor."""
    for name, line in {
        "fusermount3": "echo not here >&2; exit 1",
        "bwrap": "exit 1",
        "dsh": "echo 0.1.0",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    for agent in ("claude", "codex"):
        cli("hooks", "install", agent, cwd=tmp_path)
    moved = tmp_path / "home/.codex/hooks.json"
    moved.write_text(moved.read_text().replace("/bin/python", "/gone/python"))
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    # In a namespace of its own, not even root can mount without `fusermount3`.
    command = ["unshare", "--map-user=1000", *TMFS, "--json", "doctor"]
    checks = json.loads(subprocess.run(command, cwd=tmp_path, env=env, capture_output=True).stdout)["checks"]
    problems = {check["name"]: check["detail"] for check in checks if check["status"] == "problem"}
    assert problems.keys() == {"DSH", "mount", "sandbox", "hooks"}
    assert "a trial in" in problems["mount"] and "codex" in problems["hooks"]
    assert "claude's run" in [check["detail"] for check in checks] and not list(tmp_path.glob(".tmfs-*"))
