"""Everyday file work, against the disk and two C file systems."""

import functools
import os
import statistics
import subprocess
import time

from bench.builds import against_disk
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


def everyday(bench, size, rounds):
    bench.fresh_state()
    views = bench.views(bench.tree(size), bench.tree(size, "tmfs"))
    cold = {name: timed(sh, READS["find"], path) for name, path in views.items()}
    show(f"first walk, {size}", cold, vs_bindfs=cold["bindfs"] / cold["tmfs"])
    times = _everyday(bench, views, rounds)
    for task, row in times.items():
        speeds = {f"vs_{peer}": row[peer] / row["tmfs"] for peer in ("bindfs", "overlay")}
        show(f"{task}, {size}", row, **speeds, disk_time=row["tmfs"] / row["disk"])
    ratios = {f"vs_{peer}": _mean_ratio(times, peer, "tmfs") for peer in ("bindfs", "overlay")}
    show(f"geometric mean, {size}", {}, **ratios, disk_time=_mean_ratio(times, "tmfs", "disk"))

    fork = sh([TMFS, "-C", views["tmfs"], "fork", "latest", "reading"]).split("\n")[1]
    sh("git status -s", views["disk"])
    for task in ("ripgrep", "git status"):
        places = {"disk": views["disk"], "fork": fork}
        row = in_turns(
            {name: functools.partial(timed, sh, READS[task], path) for name, path in places.items()}, 7, 3
        )
        show(f"{task} in a fork, {size}", row, disk_time=row["fork"] / row["disk"])


def directory_rename(bench):
    """While a large directory is renamed, another process keeps making requests that only the server can answer."""
    bench.fresh_state()
    (path := bench.scratch()).mkdir()
    sh("mkdir other && echo > other/file && git init -q", path)
    for index in range(40_000):
        (path / f"big/{index // 100}").mkdir(parents=True, exist_ok=True)
        (path / f"big/{index // 100}/{index}").write_text(str(index))
    space = Tracked(bench, path)
    sh(READS["find"], path)
    bystanders = {
        "write elsewhere": lambda: (path / "other/file").write_text("x"),
        # The kernel locks the directory that holds the name for the whole of any rename.
        "listing of its parent": lambda: os.listdir(path),
    }
    for title, work in bystanders.items():
        rows = []
        for names in (("big", "moved"), ("moved", "big")):
            began, slowest = time.perf_counter(), 0
            with subprocess.Popen(["mv", *names], cwd=path) as rename:
                while rename.poll() is None:
                    slowest = max(slowest, timed(work))
                    time.sleep(0.002)
            rows.append({"the rename": time.perf_counter() - began, f"the slowest {title}": slowest})
            space.do("checkpoint")
        show("renaming 40,000 files", {name: max(row[name] for row in rows) for name in rows[0]})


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
    against_disk("write 512 MB", views, write, 3, "rm -f big")
    against_disk("read 512 MB", views, read, 3, "sync big")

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
