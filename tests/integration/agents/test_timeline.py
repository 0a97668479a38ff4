"""The graph, reflection, redaction, and history that travels."""

import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from support import trees


def fail(space, script, error, session="agent", prompt="try it"):
    with space.connect() as connection:
        turn = connection.call("begin_turn", session={"id": session, "agent": "test"}, prompt=prompt)["turn"]
        stamp = connection.call(
            "begin_call", turn=turn, call={"name": f"c{turn}", "tool": "bash", "summary": script}
        )
        space.human(f"env TMFS_CALL={stamp} sh -c '{script}; :'")
        connection.call("end_call", stamp=stamp, outcome="failed", error=error)
        connection.call("end_turn", turn=turn, outcome="failed", error="gave up")


def drawing(space, *words):
    return re.sub(r"  \d\d:\d\d:\d\d", "", space.text("tree", *words)).split("\n")[1:]


def test_the_tree_has_edges_and_an_abandoned_line_can_be_returned_to(space):
    space.agent("echo 1 > one")
    fail(space, "echo 2 > two", "exit status 1")
    space.do("undo")
    fork = space.fork(checkpoint="c4")
    fork.agent("echo 3 > three; rm one", session="other")
    assert drawing(space)[:-2] == [
        '○ c13  [alt]  after turn 1  2 files  other  "a turn"',
        "○ c10  fork",
        "│ @ c9  [main]  after undo",
        '│ │ ✗ c7  [left behind]  after turn 2 (failed)  1 file  agent  "try it"',
        "│ ├─╯",
        '│ ○ c5  before turn 2  agent  "try it"',
        "├─╯",
        '○ c4  after turn 1  1 file  agent  "a turn"',
        "○ c1  mount  5 files",
    ]
    assert "one, three" in fork.text("list")
    space.do("rewind", "c7")
    assert space.texts()["two"] == "2\n"


def test_the_tree_stays_short(space):
    space.fork()
    with space.connect() as connection:
        for _ in range(300):
            connection.call("command", name="checkpoint", cwd=str(space.path))
    lines = drawing(space)
    assert len(lines) < 28 and "┆ 280 more" in lines and any("[alt]" in line for line in lines)


def test_the_model_hears_once_of_every_failed_attempt(space):
    space.agent("echo fine > fine")
    fail(space, "echo a > first.py", "exit status 2: no such module")
    space.do("undo")
    fail(space, "echo b > second.py", "exit status 3: tests failed")
    fail(space, "echo c > beside.py", "unrelated", session="other")
    space.do("--session", "agent", "undo")
    space.cli("unmount")
    space.agent("true")
    told = "\n".join(space.notices)
    assert all(
        text in told for text in ("no such module", "first.py", "tests failed", "second.py", "gave up")
    )
    assert "unrelated" not in told
    space.agent("true")
    assert space.notices == []

    assert [failure["files"] for failure in space.do("reflection", "c4")["failures"]] == [
        ["first.py"],
        ["second.py"],
        ["beside.py"],
    ]
    assert not space.do("reflection")["hasPastFailures"]
    fork = space.fork(checkpoint="c4")
    fork.agent("true", session="in-fork")
    assert "no such module" in fork.notices[0]


def test_no_secret_is_stored(monkeypatch, spaces):
    monkeypatch.setenv("MY_SERVICE_TOKEN", "shapeless-value")
    space = spaces()
    fail(space, "PASSWORD=hunter2; echo x > made", "denied for shapeless-value", prompt="use token=hunter2")
    assert "PASSWORD=[redacted]" in space.text("reflection") and "[redacted]" in space.text("blame", "made")
    stored = b"".join(path.read_bytes() for path in Path(space.state.directory).rglob("*") if path.is_file())
    assert b"hunter2" not in stored and b"shapeless" not in stored


ODD = "chmod 600 notes.txt; ln -s app.py link; mkdir empty; chmod 555 src/deep; head -c 3000000 /dev/urandom > big"


def test_a_checkpoint_is_exported_exactly(either_engine, tmp_path):
    space = either_engine
    space.human(ODD)
    expected = trees.exact(space / f".tm/checkpoints/{space.checkpoint()}")
    space.do("export", "latest", "../plain")
    assert trees.exact(tmp_path / "plain") == expected
    for name in ("a.tar", "a.tar.gz", "a.ZIP"):
        path = space.do("export", "latest", tmp_path / name)["path"]
        if name.endswith("ZIP"):
            shutil.unpack_archive(path, tmp_path / "zip", "zip")
            assert trees.texts(tmp_path / "zip") == trees.texts(tmp_path / "plain") | {"link": "app.py"}
        else:
            (out := tmp_path / f"from-{name}").mkdir()
            subprocess.run(["tar", "xpf", path, "-C", out], check=True)
            assert tarfile.is_tarfile(path) and trees.exact(out) == expected
    for name in ("../plain", "../a.tar", "../a.7z"):
        space.refused("BAD_REQUEST", "export", "latest", name)
    assert not list(tmp_path.glob(".tmfs-*"))


def test_a_bundle_opens_in_another_project(either_engine, spaces, tmp_path):
    space = either_engine
    fail(space, ODD, "exit status 1")
    space.fork(checkpoint="c1").agent("echo fork > app.py", session="in-fork")
    expected = trees.exact(space / ".tm/latest/")
    bundle = space.do("export", "latest", "../history.bundle", "--all")["path"]
    trees.git(tmp_path, "clone", "-q", bundle, "cloned")
    assert (tmp_path / "cloned/app.py").read_text() == "fork\n"

    other = spaces({"own": "x"}, name="other", git=False)
    assert other.do("import", bundle)["branches"].keys() == {"imported/main", "imported/alt"}
    assert trees.exact(other / ".tm/branches/imported/main/") == expected
    assert '"try it"' in other.text("tree") and "exit status 1" in other.text("reflection", "imported/main")
    assert other.fork("opened", "imported/alt").texts()["app.py"] == "fork\n"
    other.do("restore", "imported/main")
    assert other.exact() == expected
    other.do("redo")
    assert other.texts() == {"own": "x"}

    other.refused("BRANCH_EXISTS", "import", bundle)
    Path(bundle).write_bytes(Path(bundle).read_bytes()[:-100])
    other.refused("BAD_BUNDLE", "import", bundle, "--as", "cut")
    trees.git(tmp_path / "cloned", "bundle", "create", "../plain.bundle", "HEAD")
    other.refused("BAD_BUNDLE", "import", "../plain.bundle", "--as", "plain")
