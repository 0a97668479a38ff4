"""Everyday file work and real builds, against the disk and two C file systems."""

import functools
import os
import statistics
import sys

from bench.checkpoints import after_edit
from bench.harness import TMFS, Tracked, in_turns, sh, show, timed

READS = {
    "ripgrep": "rg -c 'struct inode' > /dev/null",
    "git status": "git status -s",
    "find": "find . -name .git -prune -o -type f -size +100k -print",
}


def _everyday(bench, views, rounds):
    """Times by task and view."""
    archive = bench.scratch()
    sh(["tar", "cf", archive, "fs", "net", "kernel"], bench.tree("8k"))
    tasks = READS | {"untar": f"mkdir unpacked && tar xf {archive} -C unpacked", "rm -rf": "rm -rf unpacked"}

    def run(script, name):
        # Each view has inode numbers of its own, and so needs its own index.
        return timed(sh, script, views[name], GIT_INDEX_FILE=f".git/index-{name}")

    def warm(task, name):
        if task in READS:  # just before, since a system may drop idle pages while the others have their turns
            run(tasks[task], name)
        return run(tasks[task], name)

    for name in views:
        run("cp .git/index $GIT_INDEX_FILE; git status -s", name)
    contenders = {(task, name): functools.partial(warm, task, name) for name in views for task in tasks}
    times = in_turns(contenders, rounds, 0)
    return {task: {name: times[task, name] for name in views} for task in tasks}


def _mean_ratio(times, slower, faster):
    return statistics.geometric_mean(row[slower] / row[faster] for row in times.values())


def everyday(bench):
    bench.fresh_state()
    for size, rounds in (("8k", 5), ("80k", 3)):
        views = bench.views(bench.tree(size), bench.tree(size, "tmfs"))
        cold = {name: timed(sh, READS["find"], path) for name, path in views.items()}
        show(f"first walk, {size}", cold, vs_bindfs=cold["bindfs"] / cold["tmfs"])
        times = _everyday(bench, views, rounds)
        for task, row in times.items():
            show(
                f"{task}, {size}",
                row,
                vs_bindfs=row["bindfs"] / row["tmfs"],
                disk_time=row["tmfs"] / row["disk"],
            )
        ratios = {f"vs_{peer}": _mean_ratio(times, peer, "tmfs") for peer in ("bindfs", "overlay")}
        show(f"geometric mean, {size}", {}, **ratios, disk_time=_mean_ratio(times, "tmfs", "disk"))


def _against_disk(title, views, script, rounds, before="true", warm=1):
    def contender(path):
        sh(before, path)
        return timed(sh, script, path)

    times = in_turns({name: functools.partial(contender, path) for name, path in views.items()}, rounds, warm)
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


def builds(bench):
    bench.fresh_state()
    space = Tracked(bench, python_project(bench))
    views = {
        "disk": python_project(bench),
        "tmfs": space.path,
        "fork": space.do("fork", checkpoint="latest", branch="b")["path"],
    }
    _against_disk("Click's test suite", views, ".venv/bin/pytest -q", 7)

    views = {"disk": bench.tree("80k"), "tmfs": Tracked(bench, bench.tree("80k", "tmfs")).path}
    clean, build = "rm -rf .build", "make -s O=.build tinyconfig && make -s -j2 O=.build lib/"
    _against_disk("the kernel's lib/, tinyconfig", views, build, 1, clean, 0)
    for path in views.values():
        sh(clean, path)


def _empty(bench):
    (path := bench.scratch()).mkdir()
    (path / ".gitignore").write_text("node_modules\nbig\n")
    bench.commit(path)
    return path


def extras(bench):
    bench.fresh_state()
    views = bench.views(_empty(bench), _empty(bench))
    write, read = (
        "dd if=/dev/zero of=big bs=1M count=512",
        "dd if=big iflag=nocache count=0; dd if=big of=/dev/null bs=1M",
    )
    _against_disk("write 512 MB", views, write, 3, "rm -f big")
    _against_disk("read 512 MB", views, read, 3, "sync big")
    install = "npm install --prefer-offline --no-audit --no-fund --no-save eslint@8 typescript@5"
    _against_disk("npm install", views, install, 1, "rm -rf big node_modules; echo {} > package.json")
    sh([TMFS, "config", "nativePaths", "node_modules"], views["tmfs"])
    empty = "find node_modules -mindepth 1 -delete"
    sh(empty, views["tmfs"])
    show("npm install with nativePaths", {"tmfs run": timed(sh, f"{TMFS} run -- {install}", views["tmfs"])})

    space = Tracked(bench, bench.tree("8k", "tmfs"))
    views = {"tmfs": space.path, "fork": space.do("fork", checkpoint="latest", branch="b")["path"]}
    times = _everyday(bench, views, 3)
    show(
        "everyday work in a fork",
        {task: row["fork"] for task, row in times.items()},
        time_of_mount=_mean_ratio(times, "fork", "tmfs"),
    )
    past = {"tmfs": space.path, ".tm": space.path / ".tm/checkpoints/c1"}
    show("ripgrep under .tm, first", {".tm": timed(sh, READS["ripgrep"] + " .", past[".tm"])})
    times = in_turns(
        {name: functools.partial(timed, sh, READS["ripgrep"] + " .", path) for name, path in past.items()}, 3
    )
    show("ripgrep under .tm, warm", times, time_of_mount=times[".tm"] / times["tmfs"])
    _engines(bench)


def _engines(bench):
    os.environ["BENCH_KEY"] = "a key"
    first, contenders = {}, {}
    for name in ("git", "manifest", "no mount", "encrypted"):
        path = bench.copy(bench.tree("8k"))
        sh("rm -rf .jj" + " .git" * (name == "manifest"), path)
        for role in ("state", "shadowStore", "quarantine") if name == "encrypted" else ():
            sh([TMFS, "config", f"{role}EncryptionKeyEnv", "BENCH_KEY"], path)
        flags = ["--no-mount"] * (name == "no mount")
        os.sync()
        first[name] = timed(sh, [TMFS, "-C", path, "mount", *flags])
        contenders[name] = after_edit(path, Tracked(bench, path, *flags).do, "checkpoint")
    for title, times in (
        ("first checkpoint, 8k", first),
        ("checkpoint of 5 files, 8k", in_turns(contenders, 15)),
    ):
        show(title, times, **{f"{name} over git": times[name] / times["git"] for name in list(times)[1:]})
