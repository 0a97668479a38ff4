"""After a restore the project is as it was: names, modes, attributes, builds, and the shape of its history."""

import os
import pwd
import stat
import struct
from pathlib import Path

import pytest
from support import trees
from support.trees import lines

ACL = "system.posix_acl_access"


def test_a_renamed_directory_goes_back_with_all_that_is_in_it(space):
    trees.build(space.path, {"src/node_modules/a.js": "a", "src/__pycache__/lib.pyc": "cache"})
    before, inode = space.exact(), (space / "src/lib.py").stat().st_ino
    space.agent("mv src client; mv client/deep/util.py client/tools.py; mkdir x; mv client x/y")
    after = space.exact()
    assert [c["status"] for c in space.do("undo")["changes"]] == ["renamed", "renamed", "deleted"]
    assert space.exact() == before and (space / "src/lib.py").stat().st_ino == inode
    space.do("redo")
    assert space.exact() == after


def test_a_rename_that_was_undone_is_still_history_once_its_name_is_used_again(space):
    with space.turn() as call:
        call("mv src lib")
        call("echo edited > lib/lib.py")
    renamed = next(c["id"] for c in space.do("list", "--all")["checkpoints"] if c["kind"] == "call")
    space.do("undo")
    space.agent("mkdir lib; echo other > lib/other.py")
    space.do("restore", renamed)
    assert space.texts() | {"lib/lib.py": "def f(): pass\n"} == space.texts()
    assert sorted(os.listdir(space / "lib")) == ["deep", "lib.py"] and not (space / "src").exists()


def test_a_new_directory_goes_with_the_caches_in_it(space):
    before = space.exact()
    space.agent("mkdir pkg; echo 'x = 1' > pkg/a.py")
    space.human("mkdir pkg/__pycache__; echo x > pkg/__pycache__/a.pyc")
    assert space.do("undo")["left"] == [] and space.exact() == before


def test_modes_go_back_and_the_roots_too(space):
    space.path.chmod(0o700)
    before, inode = space.exact(), (space / ".env").stat().st_ino
    space.agent("chmod 777 .; chmod -R 777 .env * ")
    space.do("undo")
    assert space.exact() == before and stat.S_IMODE(space.path.stat().st_mode) == 0o700
    assert (space / ".env").stat().st_ino == inode


@pytest.mark.parametrize(
    "damage", ["rm -r notes.txt .env src", "sed -i s/./x/ notes.txt .env", "echo x | tee notes.txt .env"]
)
def test_extended_attributes_and_acls_come_back(spaces, tmp_path, damage):
    space, names = spaces(mount=None), ["notes.txt", ".env", "src"]
    entries = [(1, 7, -1), (2, 4, 1234), (4, 4, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    real, space.path = space.path, Path(tmp_path / "view")
    for name in names:
        os.setxattr(real / name, "user.origin", name.encode())
        os.setxattr(real / name, ACL, acl)
    type(space)(real).do("mount", "--at", space.path)
    space.agent(damage)
    space.do("undo")
    assert [(os.getxattr(real / n, "user.origin"), os.getxattr(real / n, ACL)) for n in names] == [
        (name.encode(), acl) for name in names
    ]
    space.path = real


@pytest.mark.parametrize(
    "turn",
    [
        "echo agent > main.c; make -s",
        "make -s",
        "echo agent > main.c; cat main.c local.h > main.o",
        "echo agent > local.h; make -s",
    ],
)
def test_make_never_takes_a_stale_product_for_fresh(spaces, turn):
    rules = "main.o: main.c local.h\n\tcat main.c local.h > main.o\n"
    space = spaces({".gitignore": "*.o\nlocal.h\n", "Makefile": rules, "main.c": "one\n", "local.h": "h\n"})
    space.human(
        "touch -d '2 min ago' main.c local.h; make -s; touch -d '1 min ago' main.o; echo two > main.c"
    )
    space.agent(turn)
    space.do("undo")
    assert space.human("make -s; cat main.o") == "two\nh\n"


def test_cargo_builds_the_restored_source(spaces, monkeypatch):
    home = pwd.getpwuid(os.getuid()).pw_dir
    monkeypatch.setenv("RUSTUP_HOME", os.environ.get("RUSTUP_HOME", f"{home}/.rustup"))
    program = 'fn main() {{ print!("{}") }}'.format
    manifest = '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n'
    space = spaces({".gitignore": "target\n", "Cargo.toml": manifest, "src/main.rs": program("one")})
    assert space.human("cargo run -q --offline") == "one"
    (space / "src/main.rs").write_text(program("two"))
    space.agent("sed -i s/two/agent/ src/main.rs; cargo build -q --offline")
    space.do("undo")
    assert space.human("cargo run -q --offline") == "two"


def test_an_adopt_is_a_change_of_its_own_under_the_forks_author(space):
    space.agent("sed -i '2s/.*/agent/' app.py")
    fork = space.fork()
    fork.agent("sed -i '9s/.*/fork/' app.py", session="other")
    space.do("adopt", "alt")
    newest = space.do("blame", "app.py")["writes"][0]
    assert (newest["session"], newest["turn"], newest["command"]) == ("other", 1, "tmfs adopt")
    space.do("undo")
    assert space.texts()["app.py"] == lines(l9="fork")


def test_an_adopt_that_was_taken_back_can_be_made_again(space):
    fork = space.fork()
    fork.human("echo fork > notes.txt")
    fork.do("adopt", "alt")
    space.agent("echo later > app.py")
    fork.do("redo")
    assert (space.texts()["notes.txt"], space.texts()["app.py"]) == ("notes\n", "later\n")
    space.do("prune", "--abandoned-branches")
    space.do("adopt", "alt")
    space.do("undo")
    assert (space.texts()["notes.txt"], space.texts()["app.py"]) == ("fork\n", lines())


def test_work_that_is_still_in_the_files_is_never_abandoned(space):
    space.agent("echo a > notes.txt", session="A")
    space.agent("echo b > .env", session="B")
    space.do("--session", "A", "undo")
    assert space.do("prune", "--abandoned-branches")["removedCheckpointIds"] == []
    space.do("--session", "B", "undo")
    assert space.texts()[".env"] == "TOKEN=1\n"


def test_a_preview_stores_nothing(space):
    trees.build(space.path, {"data/a.csv": lines(), "app.py": lines()})
    space.agent("sed -i '2s/.*/agent/' app.py data/a.csv; echo x >> .env; rm data/more/b.csv")
    space.human("sed -i '9s/.*/mine/' app.py data/a.csv")
    space.checkpoint()
    stored = space.do("storage")["parts"]
    assert len(space.do("undo", "--merge", "--preview")["changes"]) == 4
    assert space.do("storage")["parts"] | {"ledger": 0, "log": 0} == stored | {"ledger": 0, "log": 0}
