"""Adding the hooks to an agent's settings, and taking them out."""

import json
import os
import subprocess

import pytest
from support.space import cli

from tm_plugin.hooks import install
from tm_plugin.hooks.document import Document
from tm_plugin.hooks.protocols import PROTOCOLS
from tmfs.cli.terminal import Terminal
from tmfs.commands.parse import parse_command_line
from tmfs.errors import TmfsError

THEIRS = {"matcher": "Edit", "hooks": [{"type": "command", "command": "fmt // not a comment"}]}
SETTINGS = {"名前": "é", "hooks": {"SessionEnd": [THEIRS], "Other": []}, "n": [1.5, None]}
TEXTS = {
    "indented": json.dumps(SETTINGS, indent=4, ensure_ascii=False) + "\n",
    "one-line": json.dumps(SETTINGS),
    "windows": "\ufeff" + json.dumps(SETTINGS, indent="\t").replace("\n", "\r\n"),
    "empty-object": "{}\n",
    "empty-hooks": '{"hooks": {}}',
    "empty-event": '{"hooks": {"SessionEnd": []}}',
    "repeated-key": '{"hooks": {"A": []}, "n": 1.10, "hooks": {"B": []}}',
    "comments": '// top\n{\n  /* "hooks": { */\n  "a": "\\" // b" // last, }\n}\n// end',
    "only-comment": '{"hooks": {"SessionEnd": [ // none yet\n]}}',
}


def hooks(action, path, agent="gemini"):
    request = parse_command_line(["hooks", action, agent, "--settings", str(path)])
    return install.hooks(Terminal(request), **request.arguments).data["changed"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "settings.json"


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_install_only_adds_and_uninstall_gives_back_every_byte(path, text):
    path.write_bytes(text.encode())
    assert hooks("install", path) and not hooks("install", path)
    installed = path.read_bytes().decode()
    remaining = iter(installed)
    assert all(character in remaining for character in text)
    assert "\r" not in text or installed.count("\n") == installed.count("\r\n")
    value = Document(installed).value
    for event in PROTOCOLS["gemini"].events:
        assert value["hooks"][event][-1]["hooks"][0]["command"] == install.hook_command("gemini")
    assert hooks("uninstall", path) and not hooks("uninstall", path)
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("agent", "variable", "default", "moved"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", ".claude/settings.json", "settings.json"),
        ("codex", "CODEX_HOME", ".codex/hooks.json", "hooks.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json", ".gemini/settings.json"),
    ],
)
def test_each_agents_own_file_is_made_and_removed(tmp_path, agent, variable, default, moved):
    for value, path in (("", tmp_path / "home" / default), (str(tmp_path / "x"), tmp_path / "x" / moved)):
        options = {"cwd": tmp_path, "env": os.environ | {variable: value}}
        assert str(path) in cli("hooks", "install", agent, **options).stdout
        assert json.loads(path.read_text())["hooks"].keys() == PROTOCOLS[agent].events.keys()
        cli("hooks", "uninstall", agent, **options)
        assert not path.exists()


def test_a_link_and_the_mode_are_kept(path, tmp_path):
    real = tmp_path / "dotfiles.json"
    real.write_text(TEXTS["indented"])
    real.chmod(0o664)
    path.symlink_to(real.name)
    hooks("install", path)
    assert path.is_symlink() and real.stat().st_mode & 0o777 == 0o664 and "BeforeTool" in real.read_text()


def test_later_edits_survive_and_an_old_installation_is_replaced(path):
    hooks("install", path)
    value = json.loads(path.read_text())
    value["hooks"]["BeforeTool"].append(THEIRS)
    value["hooks"]["AfterTool"][0]["hooks"].append(THEIRS["hooks"][0])
    value["hooks"]["AfterAgent"][0]["hooks"][0]["command"] = "/old/python -m tm_plugin.hooks gemini"
    path.write_text(json.dumps(value | {"theme": "dark"}, indent=2))
    hooks("install", path)
    assert "/old/" not in path.read_text() and path.read_text().count("tm_plugin.hooks") == 5
    assert json.loads(path.read_text())["hooks"]["BeforeTool"] == value["hooks"]["BeforeTool"]
    hooks("uninstall", path)
    left = {"BeforeTool": [THEIRS], "AfterTool": [{"hooks": THEIRS["hooks"]}]}
    assert json.loads(path.read_text()) == {"hooks": left, "theme": "dark"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{\n"a": 1,\n}', "line [23]"),
        (b"[]", "not a JSON object"),
        (b'{"hooks": []}', "not an object"),
        (b'{"hooks": {"AfterTool": {}}}', "not a list"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_edited_is_left_alone(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(TmfsError, match=cause):
        hooks("install", path)
    assert path.read_bytes() == content


def test_unknown_words_are_refused(path):
    with pytest.raises(TmfsError, match="claude, codex, gemini"):
        hooks("install", path, "vim")
    with pytest.raises(TmfsError, match="not an action"):
        hooks("add", path)
    assert not path.exists()


def test_the_hook_is_silent_once_tmfs_is_gone(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.executable", str(tmp_path / "it's gone/python"))
    done = subprocess.run(["sh", "-c", install.hook_command("gemini")], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
