"""Put on the orchestrator's PYTHONPATH, this injects one fault at a point of tmfs.system.fault_points.

The file named by TMFS_TEST_FAULT holds JSON: {"step": STEP, "run": shell command}. STEP is a point's name, or
N for the Nth point since a restore began. When the fault fires, the file is replaced by one ending in
".fired", which names the point.
"""

import json
import os
import subprocess
import sys
from pathlib import Path


def watch(path):
    from tmfs.system.fault_points import Point, observers

    count = 0

    def observe(point):
        nonlocal count
        is_counted = point is not Point.BEFORE_SCAN
        count = 1 if point is Point.RESTORE_BEGUN else count + is_counted
        if path.exists():
            fault = json.loads(path.read_text())
            if fault["step"] == point or (is_counted and fault["step"] == count):
                path.with_suffix(".fired").write_text(point)
                path.unlink()
                subprocess.run(["sh", "-c", fault["run"]], env={"PATH": os.environ["PATH"]}, check=True)

    observers.append(observe)


if "tmfs.daemon.main" in sys.orig_argv:
    watch(Path(os.environ["TMFS_TEST_FAULT"]))
