"""`tmfs plugin install` and `uninstall`: the plugin's rows in the patch that every DSH profile reads."""

import io
import os
import stat
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from tm_plugin.dsh import patch
from tmfs.cli.terminal import Answer, Terminal
from tmfs.errors import TmfsError
from tmfs.system import files, programs


class HomePatch:
    """The user's `cordis.patch.yml`, in which tmfs changes only its own rows."""

    def __init__(self) -> None:
        self.path = Path(programs.dsh_home(), "cordis.patch.yml").resolve()
        self._yaml = YAML()
        self._yaml.preserve_quotes = True
        self._yaml.width = 4096
        self._text = self.path.read_bytes() if self.path.exists() else b""
        try:
            loaded = self._yaml.load(self._text)
        except YAMLError as error:
            raise self._malformed(" ".join(str(error).split())) from None
        if loaded is not None and not isinstance(loaded, list):
            raise self._malformed("it is not a list of rows")
        self.rows: list[Any] = loaded or []
        self._comments_only = not loaded

    def _malformed(self, why: str) -> TmfsError:
        return TmfsError(
            "BAD_CONFIG", f"{self.path} cannot be read: {why}.", "Mend it and try again. It was not changed."
        )

    def has_plugin(self) -> bool:
        return any(map(_is_ours, self.rows))

    def plugin_settings(self) -> dict[str, Any]:
        entries = [entry for row in self.rows if _is_ours(row) for entry in row.get("insert") or ()]
        return {key: value for entry in entries for key, value in (entry.get("config") or {}).items()}

    def remove_plugin(self) -> None:
        for index in reversed(range(len(self.rows))):
            if _is_ours(self.rows[index]):
                del self.rows[index]

    def save(self) -> None:
        output = io.BytesIO()
        if self._comments_only or not self.rows:  # The YAML library keeps comments only beside rows.
            lines = self._text.decode(errors="replace").lstrip("\ufeff").splitlines()
            output.write("".join(f"{line}\n" for line in lines if line.startswith("#")).encode())
        self._yaml.dump(self.rows or [], output)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        mode = stat.S_IMODE(self.path.stat().st_mode) if self.path.exists() else 0o600
        files.save(os.fspath(self.path), output.getvalue(), mode)


def _is_ours(row: Any) -> bool:
    if not isinstance(row, dict):
        return False
    inserted = [entry.get("id") for entry in row.get("insert") or () if isinstance(entry, dict)]
    return inserted == [patch.ROW_ID] or dict(row) == {"id": patch.AGENT_LOOP, "inject": [patch.SERVICE]}


def plugin(terminal: Terminal, action: str) -> Answer:
    if action not in ("install", "uninstall"):
        raise TmfsError("BAD_REQUEST", f"{action!r} is not an action.", "Use `install` or `uninstall`.")
    home = HomePatch()
    had_plugin, settings = home.has_plugin(), home.plugin_settings()
    home.remove_plugin()
    if action == "install":
        home.rows += patch.rows(settings)
        text = (
            f"Added the plugin to {home.path}. Every DSH session now mounts its directory with tmfs.\n"
            "Run `tmfs plugin uninstall` before you remove tmfs: DSH will not run a turn without it."
        )
    else:
        text = f"Removed the plugin from {home.path}." if had_plugin else f"The plugin is not in {home.path}."
    if action == "install" or had_plugin:
        home.save()
    return Answer({"path": str(home.path), "installed": action == "install"}, text)
