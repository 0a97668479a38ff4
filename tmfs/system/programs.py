"""Finding other programs."""

import os
import shutil
import sys

DSH_REQUIREMENT = "deepseek-harness-sdk==0.2.1rc2"


def find(name: str) -> str | None:
    """Look for a program on the PATH, and then beside this Python."""
    found = shutil.which(name, path=os.environ.get("PATH", "") + os.pathsep + os.path.dirname(sys.executable))
    return found and os.path.abspath(found)


def dsh_home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("DSH_HOME", "").strip() or "~/.dsh"))
