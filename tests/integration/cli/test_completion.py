"""Shell completion."""

import os
import shlex
import subprocess
import sys

from support.space import cli

from tmfs.cli.completion import complete
from tmfs.commands.table import COMMANDS


def offered(line):
    return complete(None, line.split(" ")).data["words"]


def test_commands_options_and_choices_come_from_the_table():
    assert offered("") == offered("help ") == [name for name, command in COMMANDS.items() if command.listed]
    assert offered("-C undo --json rew") == ["rewind"]
    assert offered("undo --pre") == ["--preserve-hand-edits", "--preview"]
    assert offered("hooks ") == ["install", "uninstall", "check"]
    assert offered("hooks --settings x install c") == ["claude", "codex"]
    assert offered("blame ") == offered("run -- ls -") == offered("nonsense ") == offered("-C ") == []


def test_bash_completes_checkpoints_and_quotes_labels(space, tmp_path):
    taken = space.do("checkpoint", "-m", "tests $(pass)")["id"]

    def in_bash(*words):
        script = f"""source <(tmfs completion bash); COMP_WORDS=(tmfs {shlex.join(words)}); COMP_CWORD={len(words)}
            _tmfs; eval "set -- ${{COMPREPLY[*]}}"; printf '%s\\n' "$@" """
        env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
        return subprocess.check_output(["bash", "-c", script], cwd=tmp_path, env=env, text=True).splitlines()

    assert in_bash("-C", "work", "rewind", "") == [taken, "tests $(pass)", "c1", "latest"]
    assert in_bash("rewind", "") == [""]
    assert in_bash("und") == ["undo"]


def test_an_unknown_shell_is_refused(tmp_path):
    done = cli("completion", "tcsh", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "") and "bash, zsh, fish" in done.stderr
