"""Other file systems inside the project, as in a dev container."""

import os
import subprocess
import sys

SCRIPT = """
mkdir vol bound ../elsewhere; mount -t tmpfs none vol; mount --bind ../elsewhere bound
mkdir vol/d; for f in a vol/f vol/d/gone bound/f; do echo old > $f; done
state() { find . -path ./.git -prune -o -print | sort; cat a vol/f vol/d/gone bound/f; }
before=$(state)
trap 'cd /; tmfs -C "$OLDPWD" unmount' EXIT
tmfs mount "$@"
cd "$PWD"
tmfs run -- sh -c 'for f in a vol/f vol/new bound/f; do echo new > $f; done; rm -r vol/d'
tmfs undo
test "$(state)" = "$before"
tmfs redo
test "$(cat vol/f vol/new bound/f | uniq)" = new
tmfs fsck
"""


def test_volumes_are_restored(tmp_path):
    """Only a user namespace lets anyone mount them. FUSE is not usable in every one, so this is tracked without."""
    (tmp_path / "work").mkdir()
    done = subprocess.run(
        ["unshare", "-Urm", "bash", "-ec", SCRIPT, "bash", "--no-mount"],
        cwd=tmp_path / "work",
        env=os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert done.returncode == 0, done.stdout + done.stderr
