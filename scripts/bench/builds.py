"""Real test runs, builds and installs, against the disk."""

import functools
import sys

from bench.harness import TMFS, Tracked, in_turns, sh, show, timed

CARGO_PACKAGE = """[package]
name = "hello"
version = "0.1.0"
edition = "2021"

[dependencies]
regex = "1"
serde_json = "1"
"""
# The crates come from Debian's packages, so that the build needs no network.
CARGO_SOURCES = """[source.crates-io]
replace-with = "debian"

[source.debian]
directory = "/usr/share/cargo/registry"
"""


def against_disk(title, views, script, rounds, before="true", warm=1):
    """`script` may be a dictionary, with one for each view."""

    def contender(name):
        sh(before, views[name])
        return timed(sh, script[name] if isinstance(script, dict) else script, views[name])

    times = in_turns({name: functools.partial(contender, name) for name in views}, rounds, warm)
    show(
        title, times, **{f"{name}_over_disk": times[name] / times["disk"] for name in views if name != "disk"}
    )


def python_project(bench):
    """Click's source distribution, with its tests and an editable install in a virtualenv."""
    (path := bench.scratch()).mkdir()
    pip = f"{sys.executable} -m pip download -q --no-deps --no-binary click click==8.1.7"
    sh(f"{pip} && tar xf click-*.gz --strip-components=1 && rm click-*.gz && echo .venv > .gitignore", path)
    bench.commit(path)
    sh(f"{sys.executable} -m venv .venv && .venv/bin/pip install -q -e . 'pytest<8'", path)
    return path


def python_tests(bench):
    bench.fresh_state()
    space = Tracked(bench, python_project(bench))
    views = {
        "disk": python_project(bench),
        "tmfs": space.path,
        "fork": space.do("fork", checkpoint="latest", branch="b")["path"],
    }
    against_disk("Click's test suite", views, ".venv/bin/pytest -q", 7)


def c_build(bench):
    bench.fresh_state()
    views = {"disk": bench.tree("80k"), "tmfs": Tracked(bench, bench.tree("80k", "tmfs")).path}
    clean, build = "rm -rf .build", "make -s O=.build tinyconfig && make -s -j2 O=.build lib/"
    against_disk("the kernel's lib/, tinyconfig", views, build, 3, clean, 0)
    for path in views.values():
        sh(clean, path)


def _fetched(bench, name, script):
    """A repository whose dependencies have been downloaded. It is kept for the next run."""
    if not (path := bench.directory / name).exists():
        (partial := bench.scratch()).mkdir()
        (partial / ".gitignore").write_text("node_modules\ntarget\n")
        sh(script, partial)
        bench.commit(partial)
        partial.rename(path)
    return path


def _install(bench):
    return f"npm install --cache {bench.directory}/npm-cache --no-audit --no-fund"


def npm_project(bench):
    script = f"echo {{}} > package.json && {_install(bench)} eslint@8 typescript@5 && rm -r node_modules"
    return _fetched(bench, "npm-project", script)


def cargo_project(bench):
    script = f"""mkdir src .cargo && echo 'fn main() {{}}' > src/main.rs && echo '{CARGO_PACKAGE}' > Cargo.toml &&
        echo '{CARGO_SOURCES}' > .cargo/config.toml && cargo generate-lockfile --offline"""
    return _fetched(bench, "cargo-project", script)


def _on_disk_and_mounted(bench, project):
    bench.fresh_state()
    return {"disk": bench.copy(project), "tmfs": Tracked(bench, bench.copy(project)).path}


def npm_install(bench):
    views, install = _on_disk_and_mounted(bench, npm_project(bench)), f"{_install(bench)} --prefer-offline"
    against_disk("npm install", views, install, 5, "rm -rf node_modules")
    sh([TMFS, "config", "nativePaths", "node_modules"], views["tmfs"])
    empty, run = "find node_modules -mindepth 1 -delete", f"{TMFS} run -- {install}"
    against_disk("npm install with nativePaths", views, {"disk": install, "tmfs": run}, 5, empty)


def cargo_build(bench):
    views = _on_disk_and_mounted(bench, cargo_project(bench))
    against_disk("cargo build", views, "cargo build -q --offline", 3, "rm -rf target", 0)
