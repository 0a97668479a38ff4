import os
import sys
from pathlib import Path

from bench import bisecting, builds, checkpoints, file_work, review, scale
from bench.harness import Bench

GROUPS = {
    "checkpoint": checkpoints.checkpoints_and_restores,
    "first": checkpoints.first_checkpoint,
    "fork": checkpoints.forks,
    "files": lambda bench: file_work.everyday(bench, "8k", 5),
    "files-80k": lambda bench: file_work.everyday(bench, "80k", 3),
    "rename": file_work.directory_rename,
    "pytest": builds.python_tests,
    "make": builds.c_build,
    "npm": builds.npm_install,
    "cargo": builds.cargo_build,
    "turn": scale.dsh_turn,
    "memory": scale.memory_and_idle,
    "extras": file_work.extras,
    "scale": scale.growth,
    "review": review.questions,
    "bisect": bisecting.steps,
}

directory, *chosen = sys.argv[1:]
if unknown := set(chosen) - GROUPS.keys():
    sys.exit(f"No group is called {', '.join(unknown)}. There are: {', '.join(GROUPS)}")
print(f"{os.cpu_count()} cores, Linux {os.uname().release}, Python {sys.version.split()[0]}; medians")
bench = Bench(Path(directory).resolve())
for name in chosen or GROUPS:
    print(f"\n== {name}", flush=True)
    with bench.cleanup:
        GROUPS[name](bench)
