"""`tmfs hooks install` and `uninstall`: tmfs's entries in an agent's settings file."""

import json
import os
import shlex
import stat
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tm_plugin.hooks.document import Document
from tm_plugin.hooks.protocols import HOOK_SECONDS, MODULE, PROTOCOLS
from tmfs.cli.terminal import Answer, Terminal
from tmfs.errors import TmfsError
from tmfs.system import files

_NEW_FILE = "{\n}\n"
_ALIASES = {"claude-code": "claude", "gemini-cli": "gemini", "codex-cli": "codex"}


def hook_command(agent: str) -> str:
    """Return the hook's shell line. It does nothing once tmfs is removed, and imports nothing from the project."""
    python = shlex.quote(sys.executable)
    return f"test -x {python} || exit 0; exec {python} -E -P -m {MODULE} {agent}"


class Settings:
    """An agent's settings file, in which tmfs changes only its own hooks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._real = Path(os.path.realpath(path))  # A link to the file stays a link.
        try:
            text = self._real.read_bytes().decode() if os.path.lexists(self._real) else ""
            self._original = text if text.strip("\ufeff \t\r\n") else _NEW_FILE
            self._document = Document(self._original)
        except UnicodeError:
            raise self._refusal("it is not UTF-8 text") from None
        except json.JSONDecodeError as error:
            raise self._refusal(f"line {error.lineno}, column {error.colno}: {error.msg}") from None
        except RecursionError:
            raise self._refusal("it is nested too deeply") from None
        if not isinstance(self._document.value, dict):
            raise self._refusal("it is not a JSON object")
        if not isinstance(self._hooks, dict):
            raise self._refusal('"hooks" is not an object')

    def _refusal(self, why: str) -> TmfsError:
        return TmfsError(
            "BAD_CONFIG",
            f"{self.path} cannot be edited: {why}.",
            "Mend it and try again. It was not changed.",
        )

    @property
    def _hooks(self) -> Any:
        return self._document.value.get("hooks", {})

    def _ours(self, event: str) -> Iterator[tuple[int, int]]:
        """Find the group and place of each tmfs hook, whichever installation put it there."""
        groups = self._hooks.get(event)
        for number, group in enumerate(groups if isinstance(groups, list) else ()):
            hooks = group.get("hooks") if isinstance(group, dict) else None
            for place, hook in enumerate(hooks if isinstance(hooks, list) else ()):
                if isinstance(hook, dict) and f" -m {MODULE} " in str(hook.get("command")):
                    yield number, place

    def lines(self) -> set[str]:
        """The shell lines of tmfs's hooks."""
        places = ((event, *place) for event in self._hooks for place in self._ours(event))
        return {str(self._hooks[event][number]["hooks"][place]["command"]) for event, number, place in places}

    def _clear(self, event: str) -> bool:
        found = list(self._ours(event))
        for number, place in reversed(found):
            shared = len(self._hooks[event][number]["hooks"]) > 1
            self._document.remove(("hooks", event, number, *(("hooks", place) if shared else ())))
        return bool(found)

    def install(self, agent: str) -> None:
        protocol, document = PROTOCOLS[agent], self._document
        if "hooks" not in document.value:
            document.append((), {}, "hooks")
        for event in protocol.events:
            if event not in self._hooks:
                document.append(("hooks",), [], event)
            if not isinstance(self._hooks[event], list):
                raise self._refusal(f'"{event}" under "hooks" is not a list')
            hook = {"type": "command", "command": hook_command(agent), "timeout": protocol.timeout(event)}
            # A hook that is already right is not moved, since Codex trusts hooks by their position.
            if [self._hooks[event][number]["hooks"][place] for number, place in self._ours(event)] != [hook]:
                self._clear(event)
                document.append(("hooks", event), {"hooks": [hook]})

    def uninstall(self) -> None:
        cleared = [event for event in list(self._hooks) if self._clear(event)]
        for path in [*(("hooks", event) for event in cleared), ("hooks",)] if cleared else ():
            if self._document.is_hollow(path):
                self._document.remove(path)

    def save(self) -> bool:
        """Write the file, or return False if there is nothing to change."""
        text, real = self._document.text, self._real
        if text == self._original:
            return False
        if real.exists() and not os.access(real, os.W_OK):
            raise self._refusal("it is read-only")
        if text == _NEW_FILE and not self.path.is_symlink():
            real.unlink()
            return True
        real.parent.mkdir(parents=True, exist_ok=True)
        mode = stat.S_IMODE(real.stat().st_mode) if real.exists() else 0o600
        files.save(os.fspath(real), text.encode(), mode)
        real.chmod(mode)  # The umask may have cleared some of its bits.
        return True


def hooks(terminal: Terminal, action: str, agent: str, settings: str | None = None) -> Answer:
    if action not in ("install", "uninstall", "check"):
        raise TmfsError(
            "BAD_REQUEST", f"{action!r} is not an action.", "Use `install`, `uninstall` or `check`."
        )
    agent = _ALIASES.get(agent.lower(), agent.lower())
    if (protocol := PROTOCOLS.get(agent)) is None:
        raise TmfsError(
            "BAD_REQUEST",
            f"tmfs has no hooks for {agent!r}.",
            f"Choose from {', '.join(PROTOCOLS)}. Any other agent works with `tmfs run -- COMMAND`.",
        )
    home = os.environ.get(protocol.home_variable) or protocol.default_home
    path = Path(os.path.expanduser(settings or f"{home}/{protocol.settings}"))
    file = Settings(Path(os.path.expanduser(terminal.request.directory or "."), path).absolute())
    if action == "check":
        return _check(agent, file)
    if action == "install":
        file.install(agent)
        changed = file.save()
        text = (
            f"{'Added the hooks to' if changed else 'The hooks are already in'} {file.path}. "
            f"{protocol.after_install}\n"
            f'They act only where tmfs is tracking: run `tmfs mount && cd "$PWD"` once in each project.'
        )
    else:
        file.uninstall()
        changed = file.save()
        text = f"Removed the hooks from {file.path}." if changed else f"The hooks are not in {file.path}."
    data = {"agent": agent, "path": str(file.path), "installed": action == "install", "changed": changed}
    return Answer(data, text)


def _check(agent: str, file: Settings) -> Answer:
    """Run each hook as its agent would. Given an agent that it does not know, a hook that works objects."""
    for line in file.lines():
        try:
            done = subprocess.run(
                ["sh", "-c", f"{line} check"], input=b"{}", capture_output=True, timeout=HOOK_SECONDS
            )
            said = os.fsdecode(done.stderr).strip() or "the Python that they name is gone"
            failure = None if b"systemMessage" in done.stdout else said
        except subprocess.TimeoutExpired:
            failure = "they do not answer"
        if failure:
            cause = f"The hooks in {file.path} do not run: {failure}."
            raise TmfsError("BAD_CONFIG", cause, f"Run `tmfs hooks install {agent}`.")
    data = {"agent": agent, "path": str(file.path), "installed": bool(file.lines()), "changed": False}
    return Answer(
        data, f"The hooks in {file.path} run." if file.lines() else f"The hooks are not in {file.path}."
    )
