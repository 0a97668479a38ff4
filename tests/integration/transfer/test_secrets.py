"""Secrets stay out of the history's text, and out of whatever is exported."""

import os
import subprocess
from pathlib import Path

from support import trees

from tmfs import api


def objects_of(bundle):
    repository = ["git", "--git-dir", f"{bundle}.git"]
    subprocess.run([*repository, "init", "-q", "--bare"], check=True)
    subprocess.run([*repository, "fetch", "-q", bundle, "+refs/*:refs/fetched/*"], check=True)
    return subprocess.check_output([*repository, "cat-file", "--batch-all-objects", "--batch"])


def test_secrets_come_from_the_environment_of_whoever_ran_the_command(space, monkeypatch):
    env = os.environ | {"LATE_TOKEN": "set-after-mount"}
    space.cli("run", "--", "sh", "-c", "echo x > made", "deploy", "set-after-mount", env=env)
    space.cli("checkpoint", "-m", "used set-after-mount", env=env)
    space.human("OWN_TOKEN=only-the-writers sh -c 'echo x > mine' only-the-writers; true")
    monkeypatch.setenv("RUNTIME_TOKEN", "set-in-python")
    with api.Workspace(space.path).turn("use set-in-python") as turn:
        turn.fail("denied for set-in-python")
    assert space.do("blame", "made")["writes"][0]["command"].endswith("deploy [redacted]")
    assert space.do("blame", "mine")["writes"][0]["command"].endswith("mine [redacted]")
    stored = b"".join(path.read_bytes() for path in Path(space.state.directory).rglob("*") if path.is_file())
    assert [
        word for word in (b"set-after-mount", b"only-the-writers", b"set-in-python") if word in stored
    ] == []


def test_a_file_that_a_turn_exposed_stays_out_of_exports(either_engine, tmp_path):
    space = either_engine
    space.human("echo inner > src/deep/key.log; echo mine > public.log")
    space.human("echo '!public.log' >> .gitignore")
    space.checkpoint()
    space.agent("echo dist > .gitignore")
    space.agent("sed -i s/1/2/ .env")
    exposed = [".env", "data", "src/deep/key.log"]

    assert space.do("export", "latest", tmp_path / "plain")["withheld"] == exposed
    assert sorted(trees.texts(tmp_path / "plain")) == [
        *(".gitignore", "app.py", "notes.txt", "public.log", "src/deep/util.py", "src/lib.py")
    ]
    space.do("export", "latest", tmp_path / "asked", "--with-ignored")
    assert (tmp_path / "asked/.env").read_text() == "TOKEN=2\n"
    assert space.fork().do("export", "latest", tmp_path / "forked")["withheld"] == exposed

    space.do("undo", "2")
    assert space.do("export", "latest", tmp_path / "all.bundle", "--all")["withheld"] == exposed
    stored = objects_of(tmp_path / "all.bundle")
    assert [text in stored for text in (b"def f()", b"TOKEN=", b"3,4", b"inner")] == [
        True,
        False,
        False,
        False,
    ]

    space.human("echo '!.env' >> .gitignore")
    assert space.do("export", space.checkpoint(), tmp_path / "by-hand")["withheld"] == []
    assert (tmp_path / "by-hand/.env").read_text() == "TOKEN=1\n"


def logged(space, name, line=""):
    """The text of a `/tm-*` command, as an agent would log it."""
    session = {"id": "agent", "agent": "test"}
    with space.connect() as connection:
        params = {"name": name, "line": line, "cwd": str(space.path), "session": session, "logged": True}
        return connection.call("slash", **params)["text"]


def test_a_restore_a_rename_or_the_users_own_command_gives_no_secret_away(space, tmp_path):
    space.human(
        "echo SECRET-1 > .env; echo SECRET-2 > data/a.csv; echo SECRET-3 > late.log; echo open > draft"
    )
    base = space.checkpoint()
    space.agent("printf 'local\\ndraft\\n' >> .gitignore")
    space.human("echo SECRET-4 > local")
    assert "No longer ignored, so Git may commit: draft, local" in space.text("undo")
    space.agent(
        "echo built > data/tmp; mv data/tmp built; mv .env env.1; mv data conf",
        "mkdir old; mv env.1 old/env; mv old older; sed -i s/1/5/ older/env",
    )
    space.human("mv late.log late")
    shown = logged(space, "diff", base)
    assert "+built" in shown and "SECRET" not in shown

    space.cli("run", "--", "sh", "-c", "echo SECRET-6 >> my.log; exit 1")
    space.do("undo", "--session", "run")
    assert "SECRET-6" in space.text("blame", "my.log")
    shown = [logged(space, *line) for line in (("blame", "my.log"), ("tree", "50"), ("reflection", base))]
    assert "run turn 1: sh (pid" in shown[0] and "SECRET" not in str(shown)

    exposed = ["conf", "late", "local", "older/env"]
    space.do("export", "latest", tmp_path / "all.bundle", "--all")
    assert b"SECRET" not in objects_of(tmp_path / "all.bundle")
    assert space.do("export", "latest", tmp_path / "plain")["withheld"] == exposed
    space.do("prune", "0")
    assert space.do("export", space.checkpoint(), tmp_path / "pruned")["withheld"] == exposed
