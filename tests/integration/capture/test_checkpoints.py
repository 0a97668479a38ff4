"""What a checkpoint holds, on both engines, and browsing it."""

import errno
import json
import os
import subprocess
from pathlib import Path

import pytest
from scripted.dsh import until
from support import trees
from support.space import TMFS

NOT_CAPTURED = (".git", ".env", "data")


def stored_objects(space):
    return {path for path in Path(space.state.store, "objects").rglob("*") if path.is_file()}


def test_a_checkpoint_is_a_directory_with_exact_content(either_engine, tmp_path):
    space = either_engine
    space.human(
        r"""printf 'a\r\nb\r\n' > crlf; echo '* text=auto' > .gitattributes; echo key > key; chmod 600 key
        mkdir -p empty/er private; chmod 700 private; ln -s ../app.py src/link; head -c 3000000 /dev/urandom > big
        printf '#!/bin/sh\ncat "$(dirname "$0")/notes.txt"\n' > run.sh; chmod +x run.sh"""
    )
    expected, taken = trees.exact(space.path, NOT_CAPTURED), space.do("checkpoint", "-m", "good state")["id"]
    space.human("rm -r src big; echo changed > notes.txt")
    past = space / f".tm/checkpoints/{taken}"
    assert trees.exact(past) == expected
    assert subprocess.check_output([past / "run.sh"]) == b"notes\n"
    space.human(f"cp -a {past} {tmp_path}/copy; diff -r {past} {tmp_path}/copy; cp -a {past}/src .")
    assert trees.exact(tmp_path / "copy") == expected
    assert [c["path"] for c in space.do("diff", "good state")["changes"]] == ["big", "notes.txt"]


def test_the_past_is_read_only_unlisted_and_up_to_date(space):
    assert ".tm" not in os.listdir(space.path)
    assert not (space / ".tm/checkpoints/c2").exists()
    space.checkpoint()
    assert os.listdir(space / ".tm/checkpoints") == ["c1", "c2"]
    assert (space / ".tm/latest").resolve().name == (space / ".tm/branches/main").resolve().name == "c2"
    past = space / ".tm/latest/app.py"

    def append():
        with past.open("ab", 0) as file:
            file.write(b"x")

    for change in (
        past.unlink,
        lambda: os.utime(past),
        append,
        lambda: past.write_text("x"),
        (space / ".tm/x").mkdir,
        (space / ".tm").rmdir,
    ):
        with pytest.raises(OSError) as caught:
            change()
        assert caught.value.errno == errno.EROFS


def test_the_store_grows_with_the_change_alone(any_space):
    space = any_space
    trees.build(space.path, {f"wide/{d}/{f}": f"{d} {f}" for d in range(20) for f in range(20)})
    space.checkpoint()
    before = stored_objects(space)
    for _ in range(20):
        assert space.do("checkpoint")["changed"] == 0
    assert stored_objects(space) == before
    (space / "wide/3/4").write_text("changed")
    assert space.do("checkpoint")["changed"] == 1
    assert len(stored_objects(space) - before) <= 5  # the file, three listings and a commit


def test_only_changed_files_are_read(space):
    orchestrator = space.pid("orchestrator")

    def bytes_read():
        return int(Path(f"/proc/{orchestrator}/io").read_text().split()[1])

    (space / "big").write_bytes(os.urandom(8 << 20))
    space.checkpoint()
    before = bytes_read()
    space.agent("echo x >> app.py")
    space.do("undo")
    assert bytes_read() - before < 2 << 20


def test_plain_git_reads_the_store_and_the_project_may_lose_its_own(space):
    refs = trees.git_state(space.path)
    space.human("chmod 600 notes.txt; mkdir empty; echo new > src/new")
    taken = space.checkpoint()
    assert trees.git_state(space.path) == refs
    store = space.state.store
    trees.git(store, "fsck", "--strict")
    trees.git(store, "gc", "-q", "--prune=now")
    assert trees.git(store, "show", f"refs/dsh-tm/checkpoints/{taken}:src/new") == "new\n"
    assert trees.git(store, "rev-parse", "refs/dsh-tm/checkpoints/c1^{tree}") == trees.git(
        space.path, "rev-parse", "HEAD^{tree}"
    )
    expected = space.exact()
    space.human("rm -rf .git src notes.txt")
    space.do("restore", taken, "--force")
    assert space.exact() == expected


def test_what_is_ignored_follows_git(space):
    trees.build(os.environ["HOME"], {".config/git/ignore": "*.global\n"})
    space.human(
        """echo '*.local' >> .git/info/exclude; echo '!keep.log' > src/.gitignore; mkdir -p out node_modules/x
        touch a.global a.local a.log src/keep.log out/forced out/free node_modules/x/y
        git add -f out/forced; git commit -qm forced; echo x > out/forced"""
    )
    held = trees.texts(space / f".tm/checkpoints/{space.checkpoint()}").keys()
    assert held == set(trees.git(space.path, "ls-files", "-co", "--exclude-standard").split()) - {
        "node_modules/x/y"
    }
    assert {"out/forced", "src/keep.log"} <= held


def test_a_write_through_one_hard_link_changes_every_name(any_space):
    space = any_space
    space.human("ln notes.txt src/twin")
    space.checkpoint()
    space.agent("echo more >> notes.txt")
    assert [change["path"] for change in space.do("diff", "c2")["changes"]] == ["notes.txt", "src/twin"]
    assert space.do("blame", "src/twin")["writes"][0]["session"] == "agent"


def test_eight_clients_at_once_of_which_one_is_killed(space):
    clients = []
    for index in range(8):
        (space / f"file{index}").write_bytes(os.urandom(1 << 20))
        clients.append(
            subprocess.Popen([*TMFS, "--json", "checkpoint"], cwd=space.path, stdout=subprocess.PIPE)
        )
    until(lambda: space.do("status")["latest"] != "c1")
    clients[-1].kill()
    outputs = [client.communicate(timeout=60)[0] for client in clients]
    taken = [json.loads(output)["id"] for output in outputs[:-1]]
    assert len(set(taken)) == 7
    for index, id in enumerate([*taken, space.checkpoint()]):
        assert (space / f".tm/checkpoints/{id}/file{index}").read_bytes() == (
            space / f"file{index}"
        ).read_bytes()


def test_a_large_file_is_stored_once_and_the_projects_git_does_not_grow(space):
    (space / "big").write_bytes(os.urandom(4 << 20))
    repository = trees.exact(space / ".git")
    for index in range(100):
        (space / "notes.txt").write_text(str(index))
        os.utime(space / "big")
        space.checkpoint()
    assert 4 << 20 < space.do("storage")["parts"]["checkpoints"] < 5 << 20
    assert trees.exact(space / ".git") == repository


def test_a_checkpoint_among_250_000_files_reads_no_more_than_among_ten(spaces):
    def reads(space):
        space.do("mount")
        space.checkpoint()
        counters = Path(f"/proc/{space.pid('orchestrator')}/io")
        before = int(counters.read_text().split()[5])
        space.human("echo x >> src/lib.py")
        assert space.do("checkpoint")["changed"] == 1
        return int(counters.read_text().split()[5]) - before

    large = spaces(name="large", mount=None)
    for folder in range(500):
        trees.build(
            directory := large / f"{'node_modules' if folder >= 20 else 'own'}/{folder}", {"0": str(folder)}
        )
        for index in range(1, 500):
            os.link(f"{directory}/0", f"{directory}/{index}")
    assert reads(large) < 2 * reads(spaces(mount=None))


def test_git_init_keeps_the_history(spaces):
    space = spaces(git=False)
    before = space.exact()
    space.agent("echo x > app.py")
    space.human("git init -q; git add -A; git commit -qm first")
    space.do("stop")
    space.do("mount")
    space.do("undo")
    assert space.exact() == before


def test_the_diff_applies_as_a_patch(space):
    space.human(
        r"sed -i 's/line 3/three\r/' app.py; rm notes.txt; printf 'no end' > new; chmod +x src/lib.py"
    )
    after = space.exact()
    patch = space.cli("diff", "c1", text=False, errors=None).stdout
    space.do("restore", "c1", "--force")
    subprocess.run(["git", "apply"], input=patch, cwd=space.path, check=True, capture_output=True)
    assert space.exact() == after
