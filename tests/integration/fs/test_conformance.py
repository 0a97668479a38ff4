"""Other people's tests of a file system, on the workspace view and on a fork, with the disk as the control."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

CPYTHON = [
    f"test_{name}" for name in ("os", "shutil", "mmap", "tempfile", "pathlib", "glob", "fileio", "fcntl")
]
STRESSORS = (
    "access chdir chmod copy-file dentry dir dirdeep dirmany fallocate fcntl filename flock fstat getdent hdd iomix "
    "link lockf open readahead rename seek symlink touch utime xattr"
)


def run(command, directory):
    directory.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"TMPDIR": str(directory)}
    return subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, timeout=150
    )


def passed_cpython_tests(directory, report):
    done = run(
        [sys.executable, "-m", "test", "--tempdir", directory, "--junit-xml", report, *CPYTHON], directory
    )
    assert report.exists(), done.stderr
    cases = ElementTree.parse(report).iter("testcase")
    passed = {
        case.get("name") for case in cases if {part.tag for part in case} <= {"system-out", "system-err"}
    }
    return passed, done.stdout[-5000:]


def test_cpythons_file_tests_pass_wherever_they_pass_on_the_disk(space, tmp_path):
    control, _ = passed_cpython_tests(tmp_path / "disk", tmp_path / "disk.xml")
    # This one is skipped where the path is too long for a socket, as a fork's tends to be.
    control = {name for name in control if not name.endswith("test_is_socket_true")}
    assert len(control) > 700
    for name, view in (("fork", space.fork()), ("mount", space)):
        passed, output = passed_cpython_tests(view / "src/deep", tmp_path / f"{name}.xml")
        print(f"{name}: {len(passed)} passed, of {len(control)} on the disk")
        assert control - passed == set(), output
        view.checkpoint()


@pytest.mark.parametrize("engine", ["psync", "mmap", "posixaio --iodepth=8 --direct=1"])
def test_fio_reads_back_what_it_wrote(view, engine):
    job = "fio --name=job --rw=randwrite --bsrange=4k-64k --size=24m --numjobs=2 --fsync=64 --verify=crc32c"
    done = run([*job.split(), "--verify_fatal=1", *f"--ioengine={engine}".split()], view / "fio")
    assert done.returncode == 0, done.stdout + done.stderr
    view.checkpoint()
    view.human("diff -r fio .tm/latest/fio")


def test_stress_ng_finds_no_fault(view):
    stressors = [word for name in STRESSORS.split() for word in (f"--{name}", "1")]
    small = [
        "--hdd-bytes=8m",
        "--fallocate-bytes=8m",
        "--iomix-bytes=8m",
        "--readahead-bytes=8m",
        "--copy-file-bytes=128m",
    ]
    seconds = os.environ.get("TEST_STRESS_SECONDS", "3")
    done = run(["stress-ng", "--verify", "--timeout", seconds, *small, *stressors], view / "out")
    assert done.returncode == 0, done.stdout + done.stderr
    view.checkpoint()
