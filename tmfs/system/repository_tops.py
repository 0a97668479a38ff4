"""Finding the top of the Git repository that a directory is a part of, with nothing heavy imported."""

import os


def top_above(directory: str) -> str | None:
    """None if `directory` is itself a top, is in no repository, or is ignored by the one that it is in."""
    above = directory
    while not os.path.lexists(os.path.join(above, ".git")):
        if above == "/":
            return None
        above = os.path.dirname(above)
    if above == directory:
        return None
    import subprocess  # only the first command in a subfolder pays for these

    from tmfs.system import programs

    if (git := programs.find("git")) is None:
        return None
    # Git says "not ignored" with status 1. It gives 128 if it would not use that repository from here.
    done = subprocess.run(
        [git, "-C", directory, "check-ignore", "-q", "--no-index", "."],
        env={name: value for name, value in os.environ.items() if not name.startswith("GIT_")},
        capture_output=True,
    )
    return above if done.returncode == 1 else None
