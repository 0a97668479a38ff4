"""What real package managers do to a dependency directory is undone exactly. No test uses a network."""

import json
import os
import sys
import tarfile
import zipfile

import pytest
from support import trees

PROJECT = {
    ".gitignore": "node_modules\n.venv\nvenv\n",
    "package.json": '{"name": "app", "version": "1.0.0"}\n',
}
NPM = "npm --offline --no-audit --no-fund --no-update-notifier --silent"
PNPM = "pnpm --config.offline=true --config.update-notifier=false --config.store-dir=$HOME/store --silent"
PIP = "python -m pip --disable-pip-version-check --python venv/bin/python -q"
UV = "uv -q --offline"
# How to prepare, install and remove.
TOOLS = {
    "npm": ("true", f"{NPM} install", f"{NPM} remove"),
    "pnpm": ("true", f"{PNPM} add", f"{PNPM} remove"),
    "pip": ("python -m venv --without-pip venv", f"{PIP} install --no-index", f"{PIP} uninstall -y"),
    "uv": (f"{UV} venv --python $(which python)", f"{UV} pip install", f"{UV} pip uninstall"),
}


def node_package(directory, name, version):
    manifest = {"name": name, "version": f"{version}.0.0", "bin": {name: "cli.js"}}
    script = f"#!/usr/bin/env node\nconsole.log({version})"
    source = directory / f"{name}-{version}"
    trees.build(source, {"package.json": json.dumps(manifest), "cli.js": script, f"lib/v{version}.js": ""})
    with tarfile.open(path := f"{source}.tgz", "w:gz") as archive:
        archive.add(source, "package")
    return path


def wheel(directory, name, version):
    info = f"{name}-{version}.dist-info"
    members = {
        f"{name}/__init__.py": f"def main(): print({version})",
        f"{name}/v{version}.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        f"{info}/RECORD": "",
    }
    members[f"{info}/RECORD"] = "".join(f"{member},,\n" for member in members)
    with zipfile.ZipFile(path := directory / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        for member, text in members.items():
            archive.writestr(member, text)
    return path


@pytest.mark.parametrize("tool", TOOLS)
def test_upgrades_installs_and_removals_are_undone(spaces, tmp_path, monkeypatch, tool):
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    prepare, install, remove = TOOLS[tool]
    package = node_package if "npm" in tool else wheel
    programs = {"pip": "venv/bin", "uv": ".venv/bin"}.get(tool, "node_modules/.bin")
    space = spaces(PROJECT, mount=None)
    # Before the mount, pnpm and uv link the files to their own stores.
    space.human(f"{prepare}; {install} {package(tmp_path, 'hello', 1)}")
    space.do("mount")

    def state():
        return trees.exact(space.path, skip=(".git", "__pycache__"))

    states = [state()]
    for script in (
        f"{install} {package(tmp_path, 'hello', 2)} {package(tmp_path, 'extra', 1)}",
        f"{remove} hello",
        f"rm -r {programs.split('/')[0]}",
    ):
        space.agent(script)
        states.append(state())
    for expected in reversed(states[:-1]):
        assert state() != expected and space.do("undo")["left"] == []
        assert state() == expected
    assert space.human(f"{programs}/hello") == "1\n"
    space.do("redo")
    assert state() == states[1] and space.human(f"{programs}/hello") == "2\n"


def test_a_directory_that_two_turns_moved_aside_and_deleted_comes_back_once(space):
    before = space.exact()
    space.agent("mv src aside; mkdir src; echo new > src/lib.py; rm -r aside")
    between = space.exact()
    space.agent("mv src aside; rm -r aside")
    after = space.exact()
    for command, expected in [("undo", between), ("undo", before), ("redo", between), ("redo", after)]:
        space.do(command)
        assert space.exact() == expected
