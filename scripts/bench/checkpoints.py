"""Checkpoints, restores and forks, against Git and jj."""

import itertools
import os
import subprocess
import time
from pathlib import Path

from bench.harness import TMFS, Tracked, in_turns, sh, show, timed

FIVE = ("fs/ext4/inode.c", "net/ipv4/tcp.c", "kernel/sched/core.c", "mm/memory.c", "sound/core/pcm.c")
WARM = "rg -uuu -c nothing > /dev/null"
_edits = itertools.count()


def edit_script():
    return f"for f in {' '.join(FIVE)}; do echo '// {os.getpid()} {next(_edits)}' >> $f; done"


def after_edit(path, work, *arguments, **keywords):
    def contender():
        sh(edit_script(), path)
        time.sleep(0.05)
        return timed(work, *arguments, **keywords)

    return contender


def shadow_git(bench, tree):
    """Variables for a shadow repository that borrows the tree's objects, so that its first run is short."""
    shadow = bench.scratch()
    sh(["git", "init", "-q", "--bare", shadow])
    (shadow / "objects/info/alternates").write_text(f"{tree}/.git/objects\n")
    return {"GIT_DIR": str(shadow), "GIT_WORK_TREE": str(tree)}


def before_a_tool(space):
    """What the plugin asks for before each tool call."""
    turn = space.call("begin_turn", session={"id": "plugin", "agent": "bench"})["turn"]

    def contender():
        sh(edit_script(), space.path)
        time.sleep(0.05)
        began = time.perf_counter()
        stamp = space.call("begin_call", turn=turn, call={"name": "call", "tool": "bash"})
        taken = time.perf_counter() - began
        space.call("end_call", stamp=stamp, outcome="success")
        return taken

    return turn, contender


def checkpoints_and_restores(bench):
    bench.fresh_state()
    own = {}
    for size in ("8k", "80k"):
        bare, space = bench.tree(size), Tracked(bench, bench.tree(size, "tmfs"))
        git, commit = shadow_git(bench, bare), "git add -A && git commit-tree -m x $(git write-tree)"
        sh("test -d .jj || jj git init --colocate", bare)
        fresh = git | {"GIT_INDEX_FILE": git["GIT_DIR"] + "/fresh"}
        turn, over_socket = before_a_tool(space)
        times = in_turns(
            {
                "socket": over_socket,
                "CLI": after_edit(space.path, space.cli, "checkpoint"),
                "git kept index": after_edit(bare, sh, commit, bare, **git),
                "jj": after_edit(bare, sh, "jj util snapshot", bare),
            },
            15,
        )
        space.call("end_turn", turn=turn, outcome="success")
        times |= in_turns(
            {"git fresh index": after_edit(bare, sh, f"rm -f $GIT_INDEX_FILE; {commit}", bare, **fresh)}, 1, 0
        )
        best, own[size] = min(times["git kept index"], times["jj"]), times["socket"]
        show(f"checkpoint, {size}", times, socket_vs_best=best / own[size], CLI_vs_best=best / times["CLI"])
        _restores(size, space, bare, git)
    show("checkpoint, 80k against 8k", {}, time=own["80k"] / own["8k"])


def _restores(size, space, bare, git):
    def after_turn(work, *arguments, **keywords):
        def contender():
            space.turn(edit_script())
            return timed(work, *arguments, **keywords)

        return contender

    def git_restore():
        target = sh("git add -A && git write-tree", bare, **git).strip()
        # As tmfs does, it first saves what it is about to replace.
        return after_edit(
            bare, sh, f"git add -A && git write-tree && git read-tree -u --reset {target}", bare, **git
        )()

    times = in_turns(
        {
            "git": git_restore,
            "preview socket": after_turn(space.do, "undo", preview=True),
            "undo socket": after_turn(space.do, "undo"),
            "preview CLI": after_turn(space.cli, "undo", "--preview"),
            "undo CLI": after_turn(space.cli, "undo"),
        },
        7,
    )
    show(
        f"restore, {size}",
        times,
        **{name: times["git"] / taken for name, taken in times.items() if name != "git"},
    )


def first_checkpoint(bench):
    for size in ("8k", "80k"):
        bare, own, stalls = bench.tree(size), bench.tree(size, "tmfs"), {"read": [], "status": []}

        def mount(own=own, stalls=stalls):
            bench.fresh_state()
            sh(WARM, own)
            began = time.perf_counter()
            with subprocess.Popen(
                [TMFS, "-C", own, "mount"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as process:
                while not os.path.ismount(own) and process.poll() is None:
                    time.sleep(0.02)
                time.sleep(0.2)
                stalls["read"].append(timed((own / FIVE[0]).read_bytes))
                stalls["status"].append(timed(sh, [TMFS, "-C", own, "status"]))
            taken = time.perf_counter() - began
            assert process.returncode == 0
            sh([TMFS, "-C", own, "unmount"])
            return taken

        def git_add(bare=bare):
            sh(["git", "init", "-q", "--bare", shadow := bench.scratch()])
            sh(WARM, bare)
            taken = timed(sh, "git add -A", bare, GIT_DIR=str(shadow), GIT_WORK_TREE=str(bare))
            os.sync()  # or the next contender would wait for these writes
            return taken

        times = in_turns({"tmfs": mount, "git add": git_add}, 3, 0)
        show(f"first checkpoint, {size}", times, faster=times["git add"] / times["tmfs"])
        show("  meanwhile, the slowest", {name: max(taken) for name, taken in stalls.items()})


def forks(bench):
    bench.fresh_state()
    for size in ("40k", "80k"):
        bare, space = bench.tree(size), Tracked(bench, bench.tree(size, "tmfs"))

        def fork(space=space):
            return timed(
                lambda: Path(
                    space.cli("fork", "latest", f"f{next(_edits)}").split("\n")[1], FIVE[0]
                ).read_bytes()
            )

        def worktree(bare=bare):
            taken = timed(sh, ["git", "worktree", "add", "-q", "--detach", path := bench.scratch()], bare)
            sh(f"rm -rf {path}; git worktree prune; sync", bare)
            return taken

        times = in_turns({"tmfs": fork, "git worktree": worktree}, 3, 0)
        show(f"fork, {size}", times, faster=times["git worktree"] / times["tmfs"])
        status = space.do("status")
        name, path = list(status["forks"].items())[-1]
        used = sh(["du", "-sk", "--exclude=index", f"{status['state']}/workspaces/{name}"]).split()[0]
        print(f"  on disk beyond its Git index: {used} KiB")
        show("  git status in it", {when: timed(sh, "git status -s", path) for when in ("first", "second")})
