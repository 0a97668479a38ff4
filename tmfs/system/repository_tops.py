"""Finding the top of the Git repository that a directory is a part of, with nothing heavy imported."""

import os
import stat


def top_above(directory: str) -> str | None:
    """None if `directory` is itself a top, or no repository above it can be called its project.

    A directory for everyone's temporary files is no project. Nor is a repository that ignores `directory`,
    or tracks nothing in it.
    """
    above = directory
    while not os.path.lexists(os.path.join(above, ".git")):
        if above == "/":
            return None
        above = os.path.dirname(above)
    is_temporary = above == os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
    if above == directory or is_temporary or os.stat(above).st_mode & stat.S_ISVTX:
        return None
    import subprocess  # only the first command in a subfolder pays for these

    from tmfs.system import programs

    if (git := programs.find("git")) is None:
        return None

    def status(*words: str) -> int:
        return subprocess.run(
            [git, "-C", directory, "-c", "core.fsmonitor=false", *words, "."],
            env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ).returncode

    # Git says "not ignored" with status 1. It gives 128 if it would not use that repository from here.
    is_part = status("check-ignore", "-q", "--no-index") == 1 and status("ls-files", "--error-unmatch") == 0
    return above if is_part else None
