"""The programs that people run in a project work in the workspace view and in a fork."""

import os
import pwd
import subprocess
import sys
import zipfile

import pytest
from support import trees


@pytest.fixture
def turn(view, monkeypatch):
    """Runs a script as a turn and returns its output. Afterwards, undo must give back the tree."""
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    before = view.exact()

    def run(script):
        done = view.cli("run", "--", "bash", "-ec", script)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    yield run
    view.do("--session", "run", "revert", "--all", "--delete-new-ignored")
    assert {path: entry for path, entry in view.exact().items() if not regenerable(path)} == before


def regenerable(path):
    return not {"node_modules", ".venv", "__pycache__"}.isdisjoint(path.split("/"))


def test_git(turn):
    said = turn(
        """git switch -qc topic; echo topic > topic.txt; git add -A; git commit -qm topic
        git switch -q main; echo more >> notes.txt; git commit -qam notes
        git switch -q topic; git rebase -q main; git switch -q main; git merge -q topic
        echo draft >> app.py; git stash -q; git gc -q --prune=now; git stash pop -q
        git fsck --no-dangling; git log --format=%s; git status --short"""
    )
    assert said == "topic\nnotes\nfirst\n M app.py\n"


def test_npm(turn, tmp_path):
    package = '{"name": "hello", "version": "1.0.0", "bin": {"hello": "cli.js"}}'
    trees.build(
        tmp_path / "hello", {"package.json": package, "cli.js": "#!/usr/bin/env node\nconsole.log(6 * 7)"}
    )
    said = turn(
        f"""export npm_config_offline=true npm_config_audit=false npm_config_update_notifier=false
        {{ npm pack {tmp_path}/hello; npm init -y; npm install ./hello-1.0.0.tgz; npm ci; }} >&2
        npm exec hello"""
    )
    assert said == "42\n"


@pytest.mark.parametrize(
    "install",
    [
        "python -m venv --without-pip .venv; python -m pip --python .venv/bin/python install -q --no-index",
        "uv venv -q --offline --python $(which python); uv pip install -q --offline",
    ],
    ids=["pip", "uv"],
)
def test_python_installers(turn, tmp_path, install):
    with zipfile.ZipFile(wheel := tmp_path / "hello-1-py3-none-any.whl", "w") as archive:
        archive.writestr("hello.py", "def main(): print(6 * 7)")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: hello\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\nhello = hello:main\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"hello-1.dist-info/{name}", text)
    assert turn(f"{install} {wheel}; .venv/bin/hello") == "42\n"


def test_make_and_gcc(turn):
    said = turn(
        """printf 'int main(void) { return ANSWER; }' > main.c; echo '#define ANSWER 1' > answer.h
        printf 'main: main.c answer.h\\n\\tcc -include answer.h -o $@ $<\\n' > Makefile
        make -s; ./main || echo $?; make -q
        sed -i s/1/2/ answer.h; make -s; ./main || echo $?"""
    )
    assert said == "1\n2\n"


def test_cargo(turn, monkeypatch):
    rustup = os.environ.get("RUSTUP_HOME", f"{pwd.getpwuid(os.getuid()).pw_dir}/.rustup")
    monkeypatch.setenv("RUSTUP_HOME", rustup)
    said = turn(
        """cargo new -q --vcs none hello; cd hello; cargo run -q --offline
        sed -i s/world/again/ src/main.rs; cargo run -q --offline"""
    )
    assert said == "Hello, world!\nHello, again!\n"


def test_sqlite_in_wal_mode_from_two_processes(turn):
    said = turn(
        """sql() { python -c 'import sqlite3, sys
db = sqlite3.connect("shop.db", timeout=60, isolation_level=None)
for _ in range(int(sys.argv[2])): rows = db.execute(sys.argv[1]).fetchall()
for row in rows: print(*row)' "$1" "${2-1}"; }
        sql 'PRAGMA journal_mode = WAL'; sql 'CREATE TABLE t AS SELECT 0 AS n'
        sql 'UPDATE t SET n = n + 1' 300 & sql 'UPDATE t SET n = n + 1' 300; wait $!
        sql 'SELECT n FROM t'; sql 'PRAGMA integrity_check'"""
    )
    assert said == "wal\n600\nok\n"


@pytest.mark.parametrize("backupcopy", ["no", "yes"], ids=["by-rename", "in-place"])
def test_an_editors_save_is_the_humans_and_outlasts_undo(view, backupcopy):
    view.agent("sed -i 's/line 2$/agent/' app.py")
    options = f"set nocompatible writebackup backupskip= backupcopy={backupcopy}"
    view.human(f"vim.tiny -u NONE -es -c '{options}' -c '%s/line 11/human/' -c wq app.py")
    assert "vim" in str(view.refused("WORKSPACE_DRIFT", "undo"))
    view.do("undo", "--merge")
    assert (view / "app.py").read_text() == trees.lines(l11="human")


def test_a_file_watcher_sees_an_undo(view):
    view.agent("echo changed > src/lib.py")
    script = """const fs = require('fs')
        fs.watch('src', (_, name) => name === 'lib.py' && fs.existsSync('src/lib.py') &&
          process.stdout.write(fs.readFileSync('src/lib.py'), () => process.exit()))
        console.log('watching')"""
    with subprocess.Popen(
        ["timeout", "30", "node", "-e", script], cwd=view.path, stdout=subprocess.PIPE
    ) as watcher:
        assert watcher.stdout.readline() == b"watching\n"
        view.do("undo")
        assert watcher.stdout.readline() == b"def f(): pass\n"


def test_thirty_thousand_files_are_unpacked_linked_and_undone(space, tmp_path):
    tree = {f"many/{index % 300}/{index}": str(index) for index in range(30_000)}
    trees.build(tmp_path / "source", tree)
    subprocess.run(
        "cp -al many/7 many/linked; tar cf ../many.tar many", shell=True, cwd=tmp_path / "source", check=True
    )
    before = space.exact()
    space.agent(f"tar xf {tmp_path}/many.tar")
    assert space.human("find many -type f -printf '%n\\n' | sort | uniq -c").split() == [
        "29900",
        "1",
        "200",
        "2",
    ]
    space.do("undo")
    assert space.exact() == before
