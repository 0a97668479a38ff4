"""A fork starts from the files as they are, never writes to its parent, and owns what it has checkpointed."""

import os
import tarfile

import pytest
from scripted.dsh import until
from support import trees


def test_latest_and_a_branch_mean_the_files_as_they_are_now(space, tmp_path):
    space.agent("echo agent > notes.txt")
    space.human("git commit -qam only-the-head-moves")
    assert space.fork("committed").human("git log -1 --format=%s") == "only-the-head-moves\n"
    space.human("echo spec > spec")
    assert space.do("diff", "latest")["changes"][0]["path"] == "spec"
    assert space.do("diff", "c1", "latest")["changes"][-1]["path"] == "spec"
    assert space.do("browse", "spec", "--at", "latest")["text"] == "spec\n"
    fork = space.fork()
    assert fork.exact() == space.exact()
    fork.human("echo newer > spec")
    space.do("export", "alt", tmp_path / "alt.tar")
    with tarfile.open(tmp_path / "alt.tar") as archive:
        assert archive.extractfile("spec").read() == b"newer\n"
    fork.human("echo newest > spec")
    fork.cli("unmount")
    space.do("restore", "alt", "--force")
    assert space.texts()["spec"] == "newest\n"
    space.human("echo discarded > spec")
    space.do("rewind", "latest", "--force")
    assert space.texts()["spec"] == "newest\n"


LINKS = {
    "absolute": "{project}/notes.txt",
    "climbing": "../work/notes.txt",
    "src/deeper": "../../work/notes.txt",
    "aliased": "{top}/alias/notes.txt",
    "chained": "absolute",
    "through": "src/up/../work/notes.txt",
    "data/ignored": "{project}/notes.txt",
    "data/more/climbing": "../../../work/notes.txt",
    "src/up": "..",
    "above": "..",
    "beside": "../shared",
}
WAYS_IN = [*list(LINKS)[:8], "above/work/notes.txt", "above/alias/notes.txt", ".tm/latest/absolute"]


@pytest.fixture
def linked(spaces, tmp_path):
    (tmp_path / "alias").symlink_to("work")
    (tmp_path / "shared").write_text("shared\n")
    space = spaces()
    for name, target in LINKS.items():
        (space / name).symlink_to(target.format(project=space.path, top=tmp_path))
    space.human("git add -A; git commit -qm links")
    return space


def test_no_symlink_lets_a_fork_write_to_a_workspace_above_it(linked):
    before, fork = linked.exact(), linked.fork()
    deeper = fork.fork("deeper")
    for each in (deeper, fork):
        assert each.texts()["notes.txt"] == "notes\n"
        assert each.human("git status --porcelain; cat beside above/shared") == "shared\nshared\n"
        each.agent("; ".join(f"echo {way} >> {way}" for way in WAYS_IN), session=each.path.name)
        assert each.texts()["notes.txt"].split() == ["notes", *WAYS_IN]
        assert all(
            each.path.joinpath(name).lstat().st_size == len(os.readlink(each / name)) for name in LINKS
        )
    fork.do("undo")
    assert (fork.texts()["notes.txt"], linked.exact()) == ("notes\n", before)


def test_a_forks_links_stay_redirected_and_reach_the_parent_as_they_were(linked):
    texts, fork = {name: os.readlink(linked / name) for name in LINKS}, linked.fork()
    fork.agent("rm absolute climbing")
    fork.do("undo")
    fork.human(
        "rm aliased; git checkout -q aliased; cp -a absolute copy; mv absolute moved; mv moved absolute; "
        "mv data/ignored shown; for link in absolute climbing aliased copy shown; do echo $link >> $link; done"
    )
    assert (linked / "notes.txt").read_text() == "notes\n"
    linked.do("adopt", "alt")
    assert {name: os.readlink(linked / name) for name in LINKS} == texts
    assert [os.readlink(linked / name) for name in ("copy", "shown")] == [texts["absolute"]] * 2
    assert len((linked / "notes.txt").read_text().split()) == 6


@pytest.mark.parametrize(
    ("script", "directory"),
    [("mv data fixtures", "fixtures"), ("echo .env > .gitignore", "data"), ("mv src lib", "lib/cache")],
    ids=["renamed", "no longer ignored", "carried out of its rule"],
)
def test_what_a_fork_has_checkpointed_is_its_own(space, script, directory):
    large = os.urandom(1 << 20)
    space.human("echo /src/cache >> .gitignore; cp -r data src/cache")
    for place in ("data", "src/cache"):
        (space / place / "more/large").write_bytes(large)
    fork = space.fork()
    fork.agent(script)
    held = trees.exact(fork / directory)
    assert held == trees.exact(fork / ".tm/latest" / directory) and len(held) >= 4
    space.human(
        "for d in data src/cache; do echo x > $d/a.csv; echo x > $d/new; rm -r $d/more; done; echo B > .env"
    )
    until(lambda: (fork / ".env").read_text() == "B\n", 10)
    assert trees.exact(fork / directory) == held
    fork.cli("unmount")
    fork.do("mount")
    assert trees.exact(fork / directory) == held
    assert (fork / directory / "more/large").read_bytes() == large


def test_a_fork_can_write_far_down_a_tree(spaces):
    path = "d/" * 400 + "file"
    fork = spaces({path: "old\n"}, git=False).fork()
    fork.human(f"echo new > {path}")
    assert (fork / ".tm/checkpoints" / fork.checkpoint() / path).read_text() == "new\n"
