import contextlib
import json
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import ledgers, trees  # noqa: E402
from support.space import Space  # noqa: E402

from tmfs.ledger.ledger import Ledger  # noqa: E402
from tmfs.state import MAIN  # noqa: E402
from tmfs.system.fault_points import Point  # noqa: E402

PROJECT = {
    "app.py": trees.lines(),
    "notes.txt": "notes\n",
    "src/lib.py": "def f(): pass\n",
    "src/deep/util.py": "util\n",
    ".gitignore": ".env\ndata/\nout/\n*.log\n",
    ".env": "TOKEN=1\n",
    "data/a.csv": "1,2\n",
    "data/more/b.csv": "3,4\n",
}


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """Nothing that a test runs sees the user's own state, settings or Git configuration."""
    home = tmp_path / "home"
    trees.build(home, {".gitconfig": "[user]\nname = Test\nemail = test@example.org\n[gc]\nauto = 0\n"})
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_", "DSH_", "TMFS_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TMFS_STATE_DIR", str(tmp_path / "state"))
    umask = os.umask(0o022)
    yield
    os.umask(umask)


@pytest.fixture
def spaces(tmp_path):
    """Makes workspaces, and checks and stops each at the end."""
    with contextlib.ExitStack() as stack:

        def make(tree=PROJECT, *, name="work", git=True, mount=()):
            space = Space(tmp_path / name)
            space.path.mkdir(parents=True, exist_ok=True)
            (trees.make_repository if git else trees.build)(space.path, tree)
            stack.callback(space.close)
            if mount is not None:
                space.do("mount", *mount)
            return space

        yield make


@pytest.fixture
def space(spaces):
    """A Git project, mounted in place."""
    return spaces()


@pytest.fixture
def starting_tree():
    return PROJECT


@pytest.fixture(params=["in-place", "fork"])
def view(request, spaces, starting_tree):
    """Each kind of view that can be written."""
    space = spaces(starting_tree)
    before = space.exact()
    yield space.fork() if request.param == "fork" else space
    assert request.param != "fork" or space.exact() == before


@pytest.fixture(params=["git", "manifest"])
def either_engine(request, spaces):
    return spaces(git=request.param == "git")


@pytest.fixture(params=["git-mount", "manifest-mount", "git-no-mount", "manifest-no-mount"])
def any_space(request, spaces):
    return spaces(git="git" in request.param, mount=["--no-mount"] if "no-mount" in request.param else [])


@pytest.fixture
def fault(tmp_path, monkeypatch):
    path = tmp_path / "fault.json"
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("support") / "faults"))
    monkeypatch.setenv("TMFS_TEST_FAULT", str(path))

    def arm(step, run):
        step = step if isinstance(step, int) else Point(step)  # or a misspelt point would never fire
        path.write_text(json.dumps({"step": step, "run": run}))
        return path

    return arm


@pytest.fixture
def ledger(tmp_path):
    """The main workspace's ledger, empty, with no process behind it."""
    with contextlib.closing(ledgers.open_database(tmp_path)) as database:
        yield Ledger(database, MAIN)
