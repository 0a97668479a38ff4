"""The user's commits, staging, stashes and choice of branch never move, and never block an undo."""

import pytest
from support import repositories, trees
from support.repositories import view, whole

COMMIT = "sed -i 's/line 2$/agent/' app.py; git commit -qam agent"
BRANCH = f"git switch -qc feature; {COMMIT}"
MINE = "echo mine >> notes.txt; git commit -qam mine"


@pytest.fixture
def space(spaces, tmp_path):
    """It has a remote, which `other` is another clone of."""
    space = spaces()
    space.human("git clone -q --bare . ../remote; git remote add origin ../remote; git push -qu origin main")
    trees.git(tmp_path, "clone", "-q", "remote", "other")
    return space


def reasons(reply):
    return {left["path"].removeprefix(".git/"): left["reason"] for left in reply["left"]}


@pytest.mark.parametrize(
    ("agent", "user", "ref", "reason"),
    [
        (COMMIT, MINE, "main", "git commit -qam mine"),
        (BRANCH, MINE, "feature", "git commit -qam mine"),
        (COMMIT, f"git switch -qc mine; {MINE}", "main", "branch mine is built on"),
        (f"{BRANCH}; git push -q origin feature", ":", "feature", "pushed"),
        (COMMIT, "git push -q", "main", "pushed"),
    ],
)
def test_history_stays_where_it_was_built_on_or_pushed(space, agent, user, ref, reason):
    space.agent(agent)
    space.human(user)
    before = view(space.path)
    assert reason in reasons(space.do("undo"))[f"refs/heads/{ref}"]
    assert view(space.path) == before | {"status": view(space.path)["status"]}
    assert (space.texts()["app.py"], space.human("git status -s")) == (trees.lines(), " M app.py\n")


def test_a_pull_goes_back_and_what_it_fetched_stays(space):
    space.human(f"cd ../other; {MINE}; git tag theirs; git push -q origin main theirs")
    before = space.exact(), space.human("git rev-parse HEAD")
    space.agent(f"git pull -q; {COMMIT}")
    assert space.do("undo")["left"] == []
    assert (space.exact(), space.human("git rev-parse HEAD")) == before
    assert space.human("git log -1 --format=%s origin/main; git tag; git status -s") == "mine\ntheirs\n"


@pytest.mark.parametrize(
    ("agent", "user"),
    [
        (BRANCH, "git switch -q main"),
        (BRANCH, "git switch -q main; git merge -q feature; git branch -qd feature"),
        (
            COMMIT,
            "(cd ../other; sed -i 's/line 11/theirs/' app.py; git commit -qam t; git push -q); git pull -qr",
        ),
    ],
)
def test_the_users_own_git_commands_do_not_block(space, agent, user):
    space.agent(agent)
    space.human(user)
    before = space.human("git rev-parse HEAD; git branch --show-current")
    space.do("undo")
    assert space.texts()["app.py"] == (trees.lines(l11="theirs") if "theirs" in user else trees.lines())
    assert (space.human("git rev-parse HEAD; git branch --show-current"), space.human("git branch")) == (
        before,
        "* main\n",
    )


def test_the_users_staging_stash_and_config_stay(space):
    space.agent(
        f"echo x > notes.txt; git stash -qm agents; {COMMIT}; git config a.agent 1; git config a.both 1"
    )
    space.human("echo u > src/lib.py; git stash -qm users; echo u > mine; git add mine")
    space.human("git config a.user 2; git config a.both 2")
    assert space.do("undo")["left"] == []
    state = "git log --format=%s; git status -s; git stash list --format=%gs; git config --get-regexp '^a[.]'"
    assert space.human(state) == "first\nA  mine\nOn main: users\na.both 2\na.user 2\n"


def test_two_authors_in_one_call_are_told_apart_or_left(space):
    with space.turn() as call:
        call("echo a > agents; git add agents")
        space.human("echo u > users; git add users; git tag users")
    space.do("undo")
    assert space.human("git status -s; git tag") == "A  users\nusers\n"

    with space.connect() as connection:
        begun = connection.call("begin_turn", session={"id": "agent", "agent": "test"}, prompt="long")
        stamp = connection.call(
            "begin_call", turn=begun["turn"], call={"name": "c", "tool": "edit", "targets": ["/"]}
        )
        space.human(
            f"git commit -qm users; export TMFS_CALL={stamp}; {COMMIT}; sh -c 'echo a > agents'; git add agents"
        )
        space.human("echo u > later; git add later")
        connection.call("end_call", stamp=stamp, outcome="success")
        connection.call("end_turn", turn=begun["turn"], outcome="success")
    assert "during the same call" in reasons(space.do("undo"))["refs/heads/main"]
    assert space.human("git log --format=%s; git status -s") == "agent\nusers\nfirst\n M app.py\nA  later\n"


def test_the_users_merge_is_refused_until_it_ends(space):
    space.human(
        f"git switch -qc side; {MINE}; git switch -q main; echo other >> notes.txt; git commit -qam o"
    )
    space.agent(COMMIT)
    space.human("! git merge side")
    assert "`git merge --abort`" in str(space.refused("UNSUPPORTED_WORKSPACE_STATE", "undo"))
    space.human("git merge --abort")
    assert (space.do("undo")["left"], space.human("git log --format=%s")) == ([], "o\nfirst\n")


def test_the_advice_for_a_repository_that_the_user_went_on_in(space):
    before = view(space.path)["refs"]
    space.agent("rm -rf .git; git init -q")
    space.human("git commit -q --allow-empty -m mine")
    (left,) = space.do("undo")["left"]
    assert space.human("git log --format=%s") == "mine\n"
    space.human(left["command"])
    assert view(space.path)["refs"] == before


def test_work_in_a_repository_that_the_user_has_moved_is_named(space):
    space.human("git clone -q . inner")
    space.agent("git -C inner tag agents")
    space.human("mv inner moved")
    assert "has moved the repository" in space.do("undo")["left"][0]["reason"]


def test_a_fork_of_the_latest_has_a_commit_that_changed_no_file(space):
    space.human("git commit -q --allow-empty -m empty")
    assert space.fork().human("git log -1 --format=%s") == "empty\n"


def test_the_advice_for_a_worktree_outside_and_a_name_that_is_taken(space, tmp_path):
    space.human("git worktree add -q -b extra ../extra; git branch old")
    space.agent("git worktree remove ../extra; git branch -qD old")
    space.human("git branch old/new")
    for left in space.do("undo")["left"]:
        space.human(left["command"])
    assert trees.git(tmp_path / "extra", "status", "-sb") == "## extra\n"
    assert "old-restored" in space.human("git branch")


@pytest.mark.parametrize("newest", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        "git clone -q $ORIGIN .; git config core.splitIndex true; git update-index --split-index",
        "git clone -q $ORIGIN .; git sparse-checkout set --sparse-index in",
        "git clone -q --depth 1 $ORIGIN .",
        "git clone -q --filter=blob:none --sparse $ORIGIN .; git sparse-checkout add in",
    ],
)
def test_split_and_sparse_indexes_and_partial_clones(spaces, tmp_path, monkeypatch, newest, make):
    if newest:
        repositories.use_newest(monkeypatch)
        monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    trees.make_repository(origin := tmp_path / "origin", {"in/a": "a\n", "out/b": "b\n"})
    trees.git(origin, "commit", "-q", "--allow-empty", "-m", "second")
    trees.git(origin, "config", "uploadpack.allowFilter", "true")
    space = spaces({}, git=False, mount=None)
    space.human(f"ORIGIN=file://{origin}; {make}; rm -rf {origin}")
    space.do("mount")
    before = whole(space)
    space.agent("echo x > in/a; git commit -qam x; echo y > in/new; git add in/new")
    assert (space.do("undo")["left"], whole(space)) == ([], before)

    fork = space.fork("fix.lock")
    assert fork.human("git status -s; git log -1 --format=%s") == "second\n"
    fork.human("echo z > in/a; git commit -qam in-fork")
    space.do("adopt", "fix.lock")
    assert space.human("git log -1 --format=%s refs/dsh-tm/forks/fix_lock/main") == "in-fork\n"
    space.agent("echo x > in/a")
    space.human("git add in/a")
    space.refused("WORKSPACE_DRIFT", "undo")


def test_a_fork_outlives_its_parents_repository_and_sees_nothing_of_it(space):
    fork = space.fork()
    space.human("git rev-parse HEAD > .git/MERGE_HEAD")
    assert not (fork / ".git/MERGE_HEAD").exists()
    space.human("rm -rf .git")
    fork.human(f"{MINE}; git fsck")
    assert fork.human("git log --format=%s") == "mine\nfirst\n"


def test_adopt_fails_if_it_cannot_keep_the_commits(space):
    space.fork().human(MINE)
    space.human("git update-ref refs/dsh-tm/forks HEAD")
    assert "nothing was adopted" in str(space.refused("GIT_FAILED", "adopt", "alt"))
