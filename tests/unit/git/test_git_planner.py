"""Verdicts on a repository's parts, from their recorded changes alone."""

import pytest

from tmfs.git import planner, renewals
from tmfs.git.authorship import subcommand
from tmfs.git.facts import stash_without
from tmfs.git.planner import AlreadyOut, Left, PutBack, Taking, Why
from tmfs.git.reading import Stashed, decode_stash, encode_stash
from tmfs.ledger.git_history import BROKEN, WHOLE, GitChange, How, Part, PartKind


def ref(name, directory=b".git"):
    return Part(directory, PartKind.REF, name.encode())


HEAD, MAIN, FEATURE = ref("HEAD"), ref("refs/heads/main"), ref("refs/heads/feature")
ON_MAIN, ON_FEATURE = b"ref: refs/heads/main", b"ref: refs/heads/feature"
STAGED = Part(b".git", PartKind.STAGED, b"a")
MERGING = Part(b".git", PartKind.SETTING, b"MERGE_HEAD")
DIRECTORY = Part(b".git", PartKind.DIRECTORY)
USER = None


class Repository:
    """A history, built one capture at a time. It also plays the facts."""

    def __init__(self):
        self.now = {HEAD: ON_MAIN, MAIN: b"A", DIRECTORY: WHOLE}
        self.history = []
        self.pushed = set()

    def by(self, turn, values, reverses=None, **facts):
        batch = len(self.history) + 1
        for part, value in values.items():
            taken = (reverses or {}).get(part, ())
            change = GitChange(part, self.now.pop(part, None), value, turn=turn, reverses=taken, **facts)
            self.history.append(change._replace(id=len(self.history) + 1, batch=batch))
            if value is not None:
                self.now[part] = value
        return self

    def holder(self, changes, value):
        return Left(Why.PUSHED, tuple(changes)) if value in self.pushed else None

    def without(self, change, value):
        return Why.OVERTAKEN

    def verdicts(self, taking):
        return planner.judge(self.history, taking, self.now, self)

    def plan(self, *turns):
        """Each part's new value, or why it stays."""
        return summary(self.verdicts(Taking(lambda change: change.turn in turns)))

    def whole(self, *turns):
        directories = {part.directory: v for part, v in self.now.items() if part.kind is PartKind.DIRECTORY}
        return summary(renewals.judge(self.history, Taking(lambda change: change.turn in turns), directories))

    def restore(self, id, taking):
        found = {part: v for part, v in self.verdicts(taking).items() if isinstance(v, PutBack)}
        reverses = {part: tuple(change.id for change in v.changes) for part, v in found.items()}
        return self.by(None, {part: v.value for part, v in found.items()}, reverses, restore=id)

    def undo(self, turn, id):
        return self.restore(id, Taking(lambda change: change.turn == turn))

    def redo(self, restore, id):
        return self.restore(id, Taking(lambda change: change.restore == restore))


def summary(verdicts):
    return {
        part: v.value if isinstance(v, PutBack) else v.why if isinstance(v, Left) else AlreadyOut
        for part, v in verdicts.items()
    }


@pytest.fixture
def on_feature():
    return Repository().by(1, {HEAD: ON_FEATURE, FEATURE: b"B"})


def test_a_new_branch_goes_and_head_returns(on_feature):
    assert on_feature.plan(1) == {HEAD: ON_MAIN, FEATURE: None}


def test_a_branch_that_the_user_committed_on_stays_with_head(on_feature):
    assert on_feature.by(USER, {FEATURE: b"C"}).plan(1) == {HEAD: Why.ON_KEPT_BRANCH, FEATURE: Why.OVERTAKEN}


def test_a_pushed_branch_stays_with_head(on_feature):
    on_feature.pushed.add(b"B")
    assert on_feature.plan(1) == {HEAD: Why.ON_KEPT_BRANCH, FEATURE: Why.PUSHED}


def test_the_users_choice_of_the_agents_branch_keeps_it(on_feature):
    on_feature.by(USER, {HEAD: ON_MAIN}).by(USER, {HEAD: ON_FEATURE})
    assert on_feature.plan(1) == {HEAD: Why.OVERTAKEN, FEATURE: Why.CHECKED_OUT}


def test_a_branch_that_the_user_merged_and_deleted_is_already_out(on_feature):
    on_feature.by(USER, {HEAD: ON_MAIN, MAIN: b"B", FEATURE: None})
    assert on_feature.plan(1) == {HEAD: AlreadyOut, FEATURE: AlreadyOut}


def test_head_does_not_return_to_a_branch_that_has_moved_or_is_in_use(on_feature):
    other = Repository().by(1, {HEAD: ON_FEATURE, FEATURE: b"B"})
    other.by(USER, {ref("HEAD", b".git/worktrees/w"): ON_MAIN})
    assert other.plan(1) == {HEAD: Why.CHECKED_OUT, FEATURE: Why.CHECKED_OUT}
    on_feature.by(USER, {MAIN: None})
    assert on_feature.plan(1) == {HEAD: Why.OLD_BRANCH_CHANGED, FEATURE: Why.CHECKED_OUT}


def test_a_first_commit_leaves_its_branch_unborn():
    repository = Repository()
    del repository.now[MAIN]
    assert repository.by(1, {MAIN: b"A"}).plan(1) == {MAIN: None}


def test_restores_cancel_out_however_often_they_alternate():
    repository = Repository().by(1, {MAIN: b"B"}).by(2, {MAIN: b"C"})
    assert repository.plan(1) == {MAIN: Why.OVERTAKEN}
    repository.undo(2, id=1)
    assert (repository.plan(2), repository.plan(1)) == ({MAIN: AlreadyOut}, {MAIN: b"A"})
    repository.redo(1, id=2)
    assert (repository.plan(2), repository.plan(1, 2)) == ({MAIN: b"B"}, {MAIN: b"A"})
    assert repository.redo(2, id=3).now[MAIN] == b"B"


def test_going_to_a_checkpoint_retraces_an_undo():
    repository = Repository().by(1, {MAIN: b"B"}).undo(1, id=1)
    assert summary(repository.verdicts(Taking(lambda change: change.id > 1, retraces=True))) == {MAIN: b"B"}


def test_a_turn_that_ended_where_it_began_does_not_block_the_one_before(on_feature):
    on_feature.by(2, {HEAD: ON_MAIN}).by(2, {HEAD: ON_FEATURE}).undo(2, id=1)
    assert on_feature.plan(1) == {HEAD: ON_MAIN, FEATURE: None}


def test_the_users_staging_stays_even_where_it_equals_the_agents():
    repository = Repository().by(1, {STAGED: b"x"})
    assert repository.plan(1) == {STAGED: None}
    assert repository.by(USER, {STAGED: None}).by(USER, {STAGED: b"x"}).plan(1) == {STAGED: Why.OVERTAKEN}


def test_fetched_refs_stay_and_deleted_ones_return():
    fetched, deleted, tag = ref("refs/remotes/o/new"), ref("refs/remotes/o/old"), ref("refs/tags/v1")
    repository = Repository().by(USER, {deleted: b"A"}).by(1, {fetched: b"F", deleted: None})
    assert repository.by(1, {tag: b"T"}, how=How.FETCHED).plan(1) == {deleted: b"A"}


@pytest.mark.parametrize(("how", "why"), [(How.MIXED, Why.MIXED), (How.UNOBSERVED, Why.UNOBSERVED)])
def test_a_change_of_doubtful_authorship_stays(how, why):
    assert Repository().by(1, {MAIN: b"B"}, how=how).plan(1) == {MAIN: why}


def test_a_branch_does_not_return_under_a_name_that_is_taken():
    repository = Repository().by(USER, {FEATURE: b"B"}).by(1, {FEATURE: None})
    assert repository.by(USER, {ref("refs/heads/feature/x"): b"A"}).plan(1) == {FEATURE: Why.NAME_TAKEN}


def test_an_unfinished_merge_goes_and_comes_back_with_its_conflicts():
    conflict = b"100644 x 2\n100644 y 3"
    assert Repository().by(1, {MERGING: b"m", STAGED: conflict}).plan(1) == {MERGING: None, STAGED: None}
    aborted = Repository().by(USER, {MERGING: b"m", STAGED: conflict}).by(1, {MERGING: None, STAGED: None})
    assert aborted.plan(1) == {MERGING: b"m", STAGED: conflict}
    assert aborted.by(USER, {MAIN: b"B"}).plan(1) == {MERGING: Why.OVERTAKEN, STAGED: Why.OVERTAKEN}


def test_nothing_moves_under_the_users_merge():
    assert Repository().by(1, {MAIN: b"B"}).by(USER, {MERGING: b"m"}).plan(1) == {MAIN: Why.IN_OPERATION}


@pytest.mark.parametrize("after", [None, WHOLE, BROKEN])
def test_a_deleted_replaced_or_broken_repository_goes_back_whole(after):
    inner = Part(b".git/modules/lib", PartKind.DIRECTORY)
    repository = Repository().by(USER, {inner: WHOLE}).by(1, {DIRECTORY: after, inner: None})
    assert repository.whole(1) == {b".git": WHOLE}


def test_a_new_repository_stays_once_the_user_has_worked_in_it():
    repository = Repository().by(1, {DIRECTORY: WHOLE})
    assert repository.by(USER, {MAIN: b"B"}).whole(1) == {b".git": Why.OVERTAKEN}


def test_a_repository_that_was_only_briefly_unreadable_is_not_swapped():
    assert Repository().by(1, {DIRECTORY: BROKEN}).by(1, {DIRECTORY: WHOLE}).whole(1) == {}


def stash(names):
    return encode_stash([Stashed(name.encode(), b"n", b"e", b"0 +0000", b"m") for name in names])


@pytest.mark.parametrize(
    ("before", "after", "now", "wanted"),
    [("a", "ab", "abu", "au"), ("abc", "ac", "acu", "abcu"), ("ab", "", "u", "abu"), ("ab", "a", "", "b")],
)
def test_the_users_stashes_keep_their_places(before, after, now, wanted):
    change = GitChange(Part(b".git", PartKind.STASH), stash(before), stash(after))
    assert decode_stash(stash_without(change, stash(now))) == decode_stash(stash(wanted))


@pytest.mark.parametrize(
    ("command", "wanted"),
    [
        ("/usr/bin/git -c core.quotepath=off -C status add x", "add"),
        ("git --no-pager status -s", "status"),
        ("/usr/lib/git-core/git-stash push", "stash"),
        ("gitk --all", None),
        ("rm -rf .git", None),
    ],
)
def test_the_subcommand_of_a_writer(command, wanted):
    assert subcommand(command) == wanted
