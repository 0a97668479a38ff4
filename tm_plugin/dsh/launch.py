"""`tmfs dsh`: DSH inside the mount, with the plugin loaded for this run alone."""

import json
import os
import subprocess
import sys
import tempfile
import time

from tm_plugin.dsh import patch
from tm_plugin.dsh.install import HomePatch
from tmfs.cli.child import Child
from tmfs.cli.terminal import Answer, Terminal
from tmfs.errors import TmfsError
from tmfs.system import programs

_LOAD_SECONDS = 60
# With these, DSH prints something and leaves without running its plugins.
_NO_BOOT = {"-h", "--help", "-V", "--version", "--dump-config", "--dump-config-schema"}
_NO_PATCH = {"--dump-default-config"}


def find_dsh() -> str:
    if found := programs.find("dsh"):
        return found
    raise TmfsError(
        "DSH_NOT_FOUND",
        "There is no `dsh` on the PATH, or beside tmfs.",
        f"Install it: {sys.executable} -m pip install {programs.DSH_REQUIREMENT}",
    )


def with_patch(words: list[str], path: str) -> list[str]:
    """DSH takes its own flags first. A leading word is the profile, and must stay first."""
    at = 0 if words[0].startswith("-") else 1
    return [*words[:at], "--patch", path, *words[at:]]


def run_dsh(terminal: Terminal, words: list[str]) -> Answer:
    words = words or ["web"]
    dsh, variables = find_dsh(), {"DSH_HOME": programs.dsh_home()}
    if words[0] == "plugin" or not _NO_PATCH.isdisjoint(words):
        return Answer({}, status=Child([dsh, *words], {"cwd": os.getcwd()}, variables).wait())
    place = terminal.command("attach", native=True).data
    with tempfile.TemporaryDirectory(prefix="tmfs-dsh-") as directory:
        loaded, patch_file = f"{directory}/loaded", f"{directory}/patch.json"
        # These are not in the row's `config`, since a patch of the user's replaces that whole.
        variables[patch.LAUNCH_VARIABLE] = json.dumps(
            {"tmfs": patch.COMMAND, "loadedFile": loaded, "project": place["cwd"]}
        )
        home = HomePatch()
        rows = patch.rows(home.plugin_settings())
        if home.has_plugin():  # It may be another installation's, and must not load twice.
            rows[0]["insert"][0]["id"] += "-run"
            rows.insert(0, {"id": patch.ROW_ID, "disabled": True})
        with open(patch_file, "w") as file:
            json.dump(rows + patch.page_mending_rows(), file)
        child = Child([dsh, *with_patch(words, patch_file)], place, variables)
        if child.process and _NO_BOOT.isdisjoint(words):
            _require_plugin(child.process, loaded)
        status = child.wait()
    return Answer({"path": place["path"], "status": status}, status=status)


def _require_plugin(dsh: "subprocess.Popen[bytes]", loaded: str) -> None:
    deadline = time.monotonic() + _LOAD_SECONDS
    while not os.path.exists(loaded) and dsh.poll() is None and time.monotonic() < deadline:
        time.sleep(0.05)
    if os.path.exists(loaded) or (dsh.returncode or 0) < 0:
        return
    dsh.terminate()
    dsh.wait()
    raise TmfsError(
        "PLUGIN_NOT_LOADED",
        "DSH did not start with the tmfs plugin, so no turn was run.",
        "DSH's own output above has the cause. Check that no patch disables the row `tmfs`.",
    )
