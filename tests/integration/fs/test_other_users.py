"""Other users get what the disk would give them. Only root can run these, since they change identity."""

import os
import struct
import subprocess

import pytest

from tmfs.system import files

GUEST = 65534

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@pytest.fixture
def guest(space):
    """Runs a script in the workspace as another user, and says whether it succeeded."""

    def run(script, uid=GUEST):
        # The working directory is entered first, because the test's own directory is private.
        identity = ["setpriv", f"--reuid={uid}", f"--regid={GUEST}", "--clear-groups"]
        done = subprocess.run(
            [*identity, "sh", "-ec", script], cwd=space.path, capture_output=True, timeout=60
        )
        return done.returncode == 0

    return run


def test_modes_hold_for_cached_files_and_the_past_is_closed(space, guest):
    space.human("chmod 600 .env; cat .env notes.txt .tm/latest/notes.txt")
    assert guest("grep notes notes.txt") and guest("cat .env; ls .tm", uid=0)
    assert not any(
        map(guest, ["cat .env", "cat .tm/latest/notes.txt", "ls .tm", "touch new", ": > notes.txt"])
    )


def test_what_a_guest_makes_is_theirs_and_is_recorded(space, guest):
    space.human("mkdir -m 777 open; install -m 4777 notes.txt open/setuid")
    assert guest(
        "cd -P open; export TMFS_CALL=tmfs; cp ../app.py file; mkdir dir; ln -s file link; mkfifo fifo"
    )
    assert guest("touch open/setuid; echo more >> open/setuid")
    made = [(space / "open" / name).lstat() for name in ("file", "dir", "link", "fifo")]
    assert {(status.st_uid, status.st_gid) for status in made} == {(GUEST, GUEST)}
    assert (space / "open/setuid").stat().st_mode == 0o100777
    assert space.do("blame", "open/file")["writes"][0]["evidence"] == "foreign"


def test_acls_grant_access_and_overrule_the_umask(space, guest):
    owner, user, group, mask, other = 0x01, 0x02, 0x04, 0x10, 0x20
    rights = {owner: 7, user: 7, group: 0, mask: 7, other: 0}
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *right, GUEST) for right in rights.items())
    with files.opened(space / "data", os.O_RDONLY) as directory:
        for kind in ("access", "default"):
            os.setxattr(directory, f"system.posix_acl_{kind}", acl)
    space.human("umask 077; echo shared > data/new")
    assert guest("echo more >> data/new") and not guest("ls data", uid=GUEST - 1)
