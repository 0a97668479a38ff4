"""Claude Code, Codex and Gemini CLI themselves, with the hooks installed and only the model scripted.

The suite runs Codex. `TEST_AGENTS=claude,codex,gemini` runs all three.
"""

import json
import os
import subprocess

import pytest
from scripted.agents import AGENTS
from support.space import cli

CHOSEN = os.environ.get("TEST_AGENTS", "codex").split(",")


@pytest.fixture(scope="module", params=CHOSEN)
def installed(request, tmp_path_factory):
    """Made before each test's private home, so npm has the user's registry settings."""
    kind = AGENTS[request.param]
    prefix = request.config.cache.mkdir(kind.package.strip("@").replace("/", "-"))
    program = prefix / "node_modules/.bin" / kind.name
    if not program.exists():
        command = ["npm", "install", "--no-audit", "--no-fund", "--prefix", prefix, kind.package]
        done = subprocess.run(command, capture_output=True, text=True, timeout=170)
        assert done.returncode == 0, done.stderr
    return kind, program


@pytest.fixture
def agent(installed, space, tmp_path):
    kind, program = installed
    with kind(program, space.path, tmp_path / "home") as agent:
        assert cli("hooks", "install", kind.name, cwd=tmp_path, env=agent.env).returncode == 0
        yield agent


def turn(agent, words, *steps):
    done = agent.turn(words, *steps, "Done.")
    assert done.returncode == 0, done.stdout + done.stderr


def test_edits_and_shell_commands_are_attributed_and_taken_back(agent, space):
    before = space.exact()
    turn(
        agent,
        "first",
        [agent.create("docs/new.md", "new")],
        *agent.change("notes.txt", "no such line", "never"),
        *agent.change("notes.txt", "notes", "edited"),
        [agent.shell("sed -i s/line/row/ app.py; rm .env")],
        [agent.shell("echo why >&2; exit 3")],
    )
    assert ((space / "notes.txt").read_text(), (space / ".env").exists()) == ("edited\n", False)
    calls = space.do("tool-mutations")["mutations"]
    by_path = {path: call for call in calls for path in call["paths"]}
    assert len({by_path[path]["call"] for path in ("docs/new.md", "notes.txt", "app.py")}) == 3
    assert by_path[".env"] == by_path["app.py"] and by_path["notes.txt"]["status"] == "success"
    assert space.do("unattributed")["changes"] == []
    if agent.name != "codex":  # whose payloads have no exit status
        assert calls[-1]["status"] == "failed" and "why" in calls[-1]["error"]
    latest = space.do("list")["checkpoints"][0]
    assert (latest["turn"], latest["outcome"], latest["prompt"][:5]) == (1, "success", "first")

    space.do("revert", "--call", by_path["notes.txt"]["call"])
    assert (space / "notes.txt").read_text() == "notes\n" and (space / "docs/new.md").exists()
    background = agent.background("until [ -e out/go ]; do sleep 0.05; done; echo late > late")
    waiting = agent.shell("mkdir out; touch out/go; until [ -e late ]; do sleep 0.05; done")
    turn(agent, "second", [background], [waiting])
    assert "The user ran tmfs revert" in agent.model.last_conversation()
    first, second = (space.do("blame", path)["writes"][0] for path in ("late", "out/go"))
    assert (first["turn"], second["turn"]) == (2, 2) and None is not first["call"] != second["call"]

    space.human("echo mine > mine")
    space.do("undo", "2", "--delete-new-ignored")
    (space / "mine").unlink()
    assert space.exact() == before


def test_undo_forks_the_conversation(agent, space):
    if agent.name == "gemini":
        pytest.skip("Gemini CLI cannot fork a conversation at a message")
    turn(agent, "KEPT", [agent.shell("touch kept")])
    turn(agent, "UNDONE", [agent.shell("touch undone")])
    asked = len(agent.model.received)
    done = json.loads(space.cli("--json", "undo", env=agent.env).stdout)
    assert done["resume"].split()[-1] == done["session"] and len(agent.model.received) == asked
    agent.session = done["session"]
    turn(agent, "AFTER", [agent.shell("touch after")])
    said = agent.model.last_conversation()
    assert "KEPT" in said and "UNDONE" not in said
    assert space.do("blame", "after")["writes"][0]["turn"] == 2
    failed = space.cli("undo", env=agent.env | {"PATH": "/nowhere"})
    assert failed.returncode == 0 and "could not be forked" in failed.stdout
    space.do("undo")
    assert not {"kept", "undone", "after"} & space.texts().keys()
