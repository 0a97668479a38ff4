"""Trees, mounts, and timing in turns."""

import contextlib
import glob
import os
import shutil
import statistics
import subprocess
import sys
import time

from tmfs import client

TMFS = os.path.join(os.path.dirname(sys.executable), "tmfs")
# Parts of the kernel's source, by about how many files they hold.
PARTS = {
    "8k": lambda name: (
        name in ("fs", "net", "kernel", "mm", "lib", "sound", "crypto", "security", ".gitignore")
    ),
    "40k": lambda name: name not in ("drivers", "Documentation"),
    "80k": lambda name: True,
}


def sh(script, cwd=None, **variables):
    done = subprocess.run(
        script,
        shell=isinstance(script, str),
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        timeout=1800,
    )
    if done.returncode:
        raise RuntimeError(f"{script}: {(done.stderr or done.stdout).decode()[-2000:]}")
    return done.stdout.decode()


def timed(work, *arguments, **keywords):
    began = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - began


def in_turns(contenders, rounds, warm=1):
    """Each contender returns its own time, so that it can prepare unmeasured."""
    times = {name: [] for name in contenders}
    for _ in range(warm + rounds):
        for name, contender in contenders.items():
            times[name].append(contender())
    return {name: statistics.median(taken[warm:]) for name, taken in times.items()}


def show(title, times, **ratios):
    cells = [f"{name} {seconds * 1000:,.1f} ms" for name, seconds in times.items()]
    cells += [f"[{name.replace('_', ' ')}: {ratio:.2f}x]" for name, ratio in ratios.items()]
    print(f"{title}: " + " | ".join(cells), flush=True)


class Tracked:
    """A workspace, with a connection that stays open as the plugin's does."""

    def __init__(self, bench, path, *flags):
        self.path = path
        sh([TMFS, "-C", path, "mount", *flags])
        bench.cleanup.callback(sh, [TMFS, "-C", path, "unmount"])
        self.connection = bench.cleanup.enter_context(client.Connection(client.find_workspace(str(path))))
        self.call = self.connection.call

    def do(self, name, **arguments):
        return self.call("command", name=name, arguments=arguments, cwd=str(self.path))["data"]

    def cli(self, *words):
        return sh([TMFS, "-C", self.path, *words])

    def turn(self, script):
        sh([TMFS, "-C", self.path, "run", "--", "sh", "-ec", script])


class Bench:
    def __init__(self, directory):
        self.directory = directory
        self.cleanup = contextlib.ExitStack()
        self._serial = 0
        directory.mkdir(parents=True, exist_ok=True)
        os.environ |= {
            "TMFS_STATE_DIR": str(directory / "state"),
            "XDG_CONFIG_HOME": str(directory / "config"),
            "GIT_CONFIG_GLOBAL": str(directory / "gitconfig"),
            "JJ_CONFIG": str(directory / "jj.toml"),
        }
        (directory / "gitconfig").write_text(
            "[user]\nname = Bench\nemail = bench@example.org\n[gc]\nauto = 0\n"
        )
        (directory / "jj.toml").write_text('snapshot.max-new-file-size = "1GiB"\n')

    def scratch(self):
        """A new name, removed when the group ends."""
        self._serial += 1
        path = self.directory / f"scratch-{os.getpid()}-{self._serial}"
        self.cleanup.callback(sh, ["rm", "-rf", path])
        return path

    def fresh_state(self):
        os.environ["TMFS_STATE_DIR"] = str(self.scratch())

    def tree(self, size, copy="bare"):
        """A packed repository. It is kept for the next run, and each user of it names its own copy."""
        path = self.directory / f"{size}-{copy}"
        if not path.exists():
            partial = self.scratch()
            if copy != "bare":
                sh(["cp", "-a", self.tree(size), partial])
                sh("rm -rf .jj", partial)
            elif size != "80k":
                partial.mkdir()
                whole = self.tree("80k")
                names = [
                    name for name in os.listdir(whole) if PARTS[size](name) and name not in (".git", ".jj")
                ]
                sh(["cp", "-a", *names, partial], whole)
                self.commit(partial)
            else:
                partial.mkdir()
                sh(
                    ["tar", "xf", max(glob.glob("/usr/src/linux-source-*.tar.xz")), "--strip-components=1"],
                    partial,
                )
                sh("sed -i '/^\\/\\*$/d; /^!\\/debian\\/$/d' .gitignore", partial)
                self.commit(partial)
            partial.rename(path)
        sh("git checkout -q . && git status -s", path)
        return path

    def commit(self, path):
        packing = "-c core.looseCompression=0 -c pack.window=0 -c pack.compression=1"
        sh(f"git init -q && git {packing} add -A && git commit -qm tree && git {packing} repack -adqF", path)

    def fuse(self, *command):
        """Mount a peer, whose mount point is the last argument."""
        (path := self.scratch()).mkdir()
        sh([*command, path])
        self.cleanup.callback(sh, ["fusermount3", "-uz", path])
        return path

    def views(self, bare, own):
        """The same tree through the disk, tmfs and the two C file systems."""
        upper, work = self.scratch(), self.scratch()
        upper.mkdir()
        work.mkdir()
        return {
            "disk": bare,
            "tmfs": Tracked(self, own).path,
            "bindfs": self.fuse("bindfs", "--no-allow-other", bare),
            "overlay": self.fuse("fuse-overlayfs", "-o", f"lowerdir={bare},upperdir={upper},workdir={work}"),
        }

    def copy(self, path):
        return shutil.copytree(path, self.scratch(), symlinks=True)
