"""Getting projects tracked again after a reboot: `remount`, and the systemd unit that runs it."""

import os
import sys
from contextlib import suppress

from tmfs import client
from tmfs.cli.terminal import Answer, Terminal
from tmfs.errors import TmfsError, from_os_error
from tmfs.paths import printable
from tmfs.state import MAIN, Location, all_states, locate_awaiting_mount, state_home
from tmfs.system import files

_UNIT_NAME = "tmfs.service"
_FIRST_LINE = "# Written by `tmfs autostart install`.\n"
# The "-" ignores a failure. Otherwise systemd would stop every project because one could not be mounted.
_UNIT = """\
[Unit]
Description=Mount the projects that tmfs tracks

[Service]
Type=oneshot
RemainAfterExit=yes
Environment={environment}
ExecStart=-{python} -P -m tmfs remount

[Install]
WantedBy=default.target
"""


def remount(terminal: Terminal, path: str | None = None) -> Answer:
    if path is None:
        found = [
            Location(state, MAIN, seen[1], None) for state in all_states() if (seen := state.last_seen())
        ]
        # A project that was deleted, or whose disk is not there, has nothing to protect.
        found = [each for each in found if _project_at(each.root) == each.state.project]
    else:
        directory = os.path.join(terminal.request.directory or "", os.path.expanduser(path))
        found = list(filter(None, [locate_awaiting_mount(client.resolve_directory(directory))]))
    paths, failed = [], {}
    for location in found:
        try:
            if location.state.may_be_tracked():
                with client.Connection(location) as connection:
                    paths += connection.call("command", name="resume", cwd=location.root)["data"]["paths"]
        except (TmfsError, OSError) as error:
            failed[location.root] = str(error if isinstance(error, TmfsError) else from_os_error(error))
    for root, reason in failed.items():
        print(printable(f"tmfs: {root} is not protected. {' '.join(reason.split())}"), file=sys.stderr)
    lines = [f"Tracking {printable(each)}" for each in paths] or ["Nothing to mount."] * (not failed)
    return Answer({"paths": paths, "failed": failed}, "\n".join(lines), int(bool(failed)))


def _project_at(root: str) -> str | None:
    try:
        return client.find_workspace(client.resolve_directory(root)).state.project
    except TmfsError:
        return None


def autostart(terminal: Terminal, action: str) -> Answer:
    if action not in ("install", "uninstall"):
        raise TmfsError("BAD_REQUEST", f"{action!r} is not an action.", "Use `install` or `uninstall`.")
    config = os.path.abspath(os.path.expanduser(os.environ.get("XDG_CONFIG_HOME") or "~/.config"))
    # The link is what `systemctl --user enable` makes. Making it here needs no running user session.
    unit, link = (f"{config}/systemd/user/{part}{_UNIT_NAME}" for part in ("", "default.target.wants/"))
    with suppress(FileNotFoundError), open(unit, errors="replace") as existing:
        if existing.readline() != _FIRST_LINE:
            raise TmfsError("BAD_CONFIG", f"tmfs did not write {unit}.", "Move it away, and try again.")
    for path in (link, unit):
        with suppress(FileNotFoundError):
            os.unlink(path)
    if action == "uninstall":
        return Answer({"path": unit, "installed": False}, "Projects are no longer mounted when you log in.")
    variables = (f"TMFS_STATE_DIR={state_home()}", f"XDG_CONFIG_HOME={config}")
    text = _UNIT.format(environment=" ".join(map(_quoted, variables)), python=_quoted(sys.executable))
    os.makedirs(os.path.dirname(link), exist_ok=True)
    files.save(unit, os.fsencode(_FIRST_LINE + text), 0o644)
    os.symlink(unit, link)
    said = f"Installed {unit}. From your next login, systemd mounts each project that you have not unmounted."
    if not os.path.isdir("/run/systemd/system"):
        said = f"Installed {unit}, but systemd is not running here. The hooks and `tmfs shell-init` do without it."
    return Answer({"path": unit, "installed": True}, said)


def _quoted(word: str) -> str:
    """One word of a unit file."""
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("%", "%%"), ("\n", "\\n")):
        word = word.replace(special, escaped)
    return f'"{word}"'
