"""Put on the orchestrator's PYTHONPATH, this injects one fault at the Nth step of a restore or prune.

The file named by TMFS_TEST_FAULT holds JSON: {"step": N, "run": shell command}. A step is any call of
one of the functions below from the journal. The file is deleted when the fault fires.
"""

import json
import os
import subprocess
import sys
import threading

STEPS = {
    "rename",
    "_move",
    "make",
    "remove",
    "change",
    "stage",
    "write_chunks",
    "verify",
    "advance",
    "move_conversation",
    "finish",
    "clean_up",
    "_root_unlocked",
}
# Between a capture's barrier and its reading. It is reached by name only.
UNCOUNTED = "_scan_within_limits"


def is_step(frame):
    caller = frame.f_back.f_code.co_filename if frame.f_back else ""
    return ("/restore/" in caller and frame.f_code.co_name in STEPS) or caller.endswith("/pruning.py")


def watch(path):
    count = 0

    def profile(frame, event, _):
        nonlocal count
        if event != "call":
            return
        if frame.f_code.co_name == "carry_out":
            count = 0
        elif (is_step(frame) or frame.f_code.co_name == UNCOUNTED) and os.path.exists(path):
            with open(path) as file:
                fault = json.load(file)
            count += is_step(frame)
            if fault["step"] in (count, frame.f_code.co_name):
                os.unlink(path)
                subprocess.run(["sh", "-c", fault["run"]], env={"PATH": os.environ["PATH"]}, check=True)

    threading.setprofile(profile)


if "tmfs.daemon.main" in sys.orig_argv:
    watch(os.environ["TMFS_TEST_FAULT"])
