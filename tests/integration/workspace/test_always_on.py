"""A project stays tracked until it is unmounted: after a reboot, in shells, and for package managers."""

import fcntl
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.space import await_exit, await_new_server, cli, kill

from tm_plugin.hooks.install import hook_command
from tmfs.system import mounts

SHELLS = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(tmfs shell-init bash)"'),
    "zsh": (["zsh", "-f", "-i"], 'eval "$(tmfs shell-init zsh)"'),
    # Without a terminal fish draws no prompt, so each line announces one.
    "fish": (["fish", "--no-config"], "tmfs shell-init fish | source"),
}


def reboot(space):
    status = space.do("status")
    for pid in status["pids"]:
        kill(pid)
    mounts.detach(status["path"])


def prompt(directory):
    payload = {
        "hook_event_name": "UserPromptSubmit",
        "session_id": "s",
        "cwd": str(directory),
        "prompt": "go",
    }
    done = subprocess.run(
        hook_command("claude"), shell=True, input=json.dumps(payload), text=True, capture_output=True
    )
    return json.loads(done.stdout or "null")


def test_a_hook_mounts_again_or_says_that_it_cannot(space):
    reboot(space)
    assert {check["name"]: check["status"] for check in space.do("doctor")["checks"]}["tracking"] == "problem"
    with open(space / "notes.txt", "a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        said = prompt(space.path)["systemMessage"]
    assert "NOT protecting" in said and "holds a file lock" in said
    os.unlink(space.state.tracked)  # as in a history from an earlier release
    assert prompt(space / "src") is None
    assert os.path.ismount(space.path) and space.do("status")["running"] == ["s"]


def test_remount_takes_only_what_was_never_unmounted(spaces, tmp_path):
    viewed, stopped = spaces(mount=["--at", tmp_path / "view"]), spaces(name="stopped")
    stopped.cli("unmount")
    reboot(viewed)
    assert json.loads(cli("--json", "remount", cwd="/").stdout)["paths"] == [str(tmp_path / "view")]
    assert not os.path.ismount(stopped.path)
    reboot(viewed)
    assert prompt(tmp_path / "view") is None and (tmp_path / "view/.env").exists()


def test_a_crashed_file_server_is_replaced_and_a_stopped_one_is_not(space):
    space.expected_log.append("has gone")
    with space.connect() as held:
        kill(killed := space.pid("fileServer"))
        server = await_new_server(space, killed)
        mounts.detach(str(space.path))
        await_exit([server])
        assert not held.call("command", name="status", cwd=str(space.path))["data"]["mounted"]


def test_a_setting_claims_no_directory(spaces, tmp_path):
    app = spaces(name="projects/app", git=False, mount=None)
    assert cli("config", "restoreMode", "merge", cwd=tmp_path / "projects").returncode == 0
    assert app.do("mount")["path"] == str(app.path)
    assert app.json("config", "restoreMode")["value"] == "safe"


def test_autostart_installs_and_removes_a_unit(tmp_path):
    unit = Path(json.loads(cli("--json", "autostart", "install", cwd="/").stdout)["path"])
    link = unit.parent / "default.target.wants" / unit.name
    settings = dict(line.split("=", 1) for line in link.read_text().splitlines() if "=" in line)
    assert f"TMFS_STATE_DIR={tmp_path}/state" in shlex.split(settings["Environment"])
    assert subprocess.check_output(shlex.split(settings["ExecStart"][1:])) == b"Nothing to mount.\n"
    cli("autostart", "uninstall", cwd="/")
    assert not os.path.lexists(link) and not unit.exists()
    unit.write_text("the user's own")
    assert "did not write" in cli("autostart", "install", cwd="/").stderr


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_follows_the_mount(spaces, tmp_path, shell):
    space = spaces(name="a [b]*", mount=None)
    (tmp_path / "link").symlink_to(space / "src")
    command, init = SHELLS[shell]

    def run(*lines):
        script = ("\nemit fish_prompt\n" if shell == "fish" else "\n").join([init, *lines, ""])
        env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
        done = subprocess.run(
            command, input=script, cwd="/", env=env, capture_output=True, text=True, start_new_session=True
        )
        return [line.rpartition("<<")[2] for line in done.stdout.splitlines() if "<<" in line]

    enter = f"cd {tmp_path}/link"
    where = """sh -c 'echo "<<$(stat -f -c %T . | cut -c1-4 | grep fuse) ${pnpm_config_store_dir##*/}"'"""
    assert run(enter, where, "tmfs mount", where) == [" ", "fuse store"]
    reboot(space)
    assert run(enter, where, "cd /", where, enter, "tmfs unmount", where) == ["fuse store", " ", " "]


def test_pnpm_keeps_its_store_on_the_mount(spaces, tmp_path):
    space = spaces({"package.json": "{}", ".gitignore": "node_modules/\n"}, mount=None)
    path = subprocess.check_output(["pnpm", "store", "path"], cwd=space.path)
    assert space.cli("run", "--", "pnpm", "store", "path").stdout == path.decode()
    (space / ".npmrc").write_text(f"store-dir={tmp_path}/chosen\n")
    assert space.cli("run", "--", "pnpm", "store", "path").stdout.startswith(f"{tmp_path}/chosen")


def test_a_turn_that_writes_in_two_projects_is_named_in_both(spaces):
    front, back = spaces(), spaces(name="back")
    back.human("echo mine >> notes.txt")
    before = back.exact()
    front.agent("touch alone")
    assert back.do("turns")["turns"] == []
    front.agent(f"touch here; cd {back.path}; echo agent >> notes.txt; rm .env; echo x > app.py")
    back.human("touch later")
    assert str(front.path) in back.do("turns")["turns"][0]["prompt"]
    (command,) = front.do("undo")["elsewhere"].values()
    assert cli(*shlex.split(command)[1:], cwd="/").returncode == 0
    (back / "later").unlink()
    assert back.exact() == before
    assert front.do("undo")["elsewhere"] == {}
