"""Planning what a restore does to the workspace's repositories."""

import os
import stat
from collections.abc import Sequence
from typing import NamedTuple

from tmfs.git import layout, planner, reading, renewals, vault
from tmfs.git.facts import RepositoryFacts
from tmfs.git.objects import are_whole
from tmfs.git.planner import Left, PutBack, Taking, Verdict, Why
from tmfs.git.steps import IndexState, IndexStep, ObjectStep, Steps, Swap
from tmfs.git.survey import MEANING, Site
from tmfs.ledger.git_history import BROKEN, WHOLE, GitChange, How, Part, PartKind
from tmfs.paths import RESTORE_STAGING_PREFIX, join, within
from tmfs.system import files


class GitPlan(NamedTuple):
    """A verdict for each part, and the steps that carry them out."""

    verdicts: dict[Part, Verdict]
    steps: Steps
    # Each part's value, once the Git directories that go back whole have done so.
    now: dict[Part, bytes]
    # Files that the steps need and the store does not have yet.
    contents: dict[bytes, bytes]
    # Why Git cannot read each directory that stays broken.
    unreadable: dict[bytes, bytes]

    @classmethod
    def empty(cls) -> "GitPlan":
        return cls({}, Steps(), {}, {}, {})

    def removes(self, directory: bytes) -> bool:
        return any(swap.directory == directory and swap.files is None for swap in self.steps.swaps)

    def final(self, part: Part) -> bytes | None:
        verdict = self.verdicts.get(part)
        return verdict.value if isinstance(verdict, PutBack) else self.now.get(part)


def make_plan(site: Site, history: Sequence[GitChange], taking: Taking, scratch: str) -> GitPlan:
    """`history` has every change since before the first that is taken. Call right after a capture."""
    plan, directories = GitPlan.empty(), site.history.directories()
    for directory in directories if any(map(taking.includes, history)) else ():
        plan.now.update(site.history.values(directory, *MEANING, PartKind.SETTING))
    whole = renewals.judge(
        history, taking, {directory: state.value for directory, state in directories.items()}
    )
    rest = list(history)
    for directory, verdict in whole.items():
        verdict = _plan_swap(site, plan, history, verdict) if isinstance(verdict, PutBack) else verdict
        plan.verdicts[Part(directory, PartKind.DIRECTORY)] = verdict
        first = verdict.changes[0].batch
        if isinstance(verdict, PutBack):
            _go_back(plan.now, [c for c in rest if c.batch >= first and within(c.part.directory, directory)])
            # A redo may make it as broken as the agent left it, and then it has no parts to speak of.
            for part in list(plan.now) if verdict.value == BROKEN else ():
                if within(part.directory, directory):
                    del plan.now[part]
        goes_on = isinstance(verdict, PutBack) and verdict.value == WHOLE
        rest = [c for c in rest if not within(c.part.directory, directory) or (goes_on and c.batch < first)]
    swapped = {swap.directory for swap in plan.steps.swaps}
    for directory, state in directories.items():
        if state.value == BROKEN and not any(within(directory, each) for each in swapped):
            plan.unreadable[directory] = state.detail
    heads = {part.directory for part in plan.now if part[1:] == (PartKind.REF, layout.HEAD)}
    rest = [change for change in rest if change.part.directory in heads - plan.unreadable.keys()]
    absent = {directory for directory in heads if any(within(directory, each) for each in swapped)}
    _read_modes(site, plan.now, rest)
    staying = [change for change in planner.standing(rest, taking) if not taking.includes(change)]
    facts = RepositoryFacts(site, rest, staying, plan.now, absent, scratch)
    plan.verdicts.update(planner.judge(rest, taking, plan.now, facts))
    plan.contents.update(facts.contents)
    _plan_objects(site, plan, rest, taking, absent)
    _plan_indexes(plan, heads - plan.unreadable.keys(), absent)
    plan.steps.changes = [
        GitChange(part, plan.now.get(part), verdict.value, reverses=tuple(c.id for c in verdict.changes))
        for part, verdict in sorted(plan.verdicts.items())
        if isinstance(verdict, PutBack)
    ]
    return plan


def _plan_swap(site: Site, plan: GitPlan, history: Sequence[GitChange], verdict: PutBack) -> Verdict:
    event = verdict.changes[0]
    directory = event.part.directory
    coming = renewals.files_before(history, event) if verdict.value else None
    going = {
        join(inner[len(directory) + 1 :], name): recorded.value
        for inner in site.history.directories()
        if within(inner, directory)
        for name, recorded in site.history.parts(inner, PartKind.FILE).items()
    }
    if any(
        vault.decode(value).place is vault.Place.LOST for value in (*going.values(), *(coming or {}).values())
    ):
        return Left(Why.NOT_KEPT, verdict.changes)
    plan.steps.swaps.append(Swap(directory, coming, sorted(filter(layout.is_any_object, going))))
    plan.steps.staging = RESTORE_STAGING_PREFIX + os.urandom(8).hex().encode()
    return verdict


def _go_back(now: dict[Part, bytes], changes: list[GitChange]) -> None:
    for change in reversed(changes):
        is_only_a_mark = change.before is None and change.after is None
        if change.part.kind in (PartKind.DIRECTORY, PartKind.FILE, PartKind.MODE) or is_only_a_mark:
            continue
        if change.before is None:
            now.pop(change.part, None)
        else:
            now[change.part] = change.before


def _read_modes(site: Site, now: dict[Part, bytes], history: list[GitChange]) -> None:
    for part in {change.part for change in history if change.part.kind is PartKind.MODE}:
        if status := files.lstat_or_none(join(part.directory, part.name or b"."), site.root):
            now[part] = b"%o" % stat.S_IMODE(status.st_mode)


def _plan_objects(
    site: Site, plan: GitPlan, history: list[GitChange], taking: Taking, absent: set[bytes]
) -> None:
    """Make sure of the commits and blobs that the restored parts name."""
    needed: dict[bytes, list[bytes]] = {}
    for part, verdict in plan.verdicts.items():
        if isinstance(verdict, PutBack) and verdict.value != plan.now.get(part):
            needed.setdefault(layout.common_of(part.directory), []).extend(
                _named_by(site, part, verdict.value)
            )
    deleted: dict[bytes, list[GitChange]] = {}
    for change in history:
        if change.part.kind is PartKind.FILE and change.before and layout.is_object(change.part.name):
            deleted.setdefault(change.part.directory, []).append(change)
    for directory in sorted(needed.keys() | deleted.keys()):
        kept = [
            c
            for c in deleted.get(directory, ())
            if vault.decode(c.before or b"").place is not vault.Place.LOST
        ]
        by_hand = [c for c in kept if c.how is How.BY_HAND and taking.includes(c)]
        ids = needed.get(directory, [])
        if ids and directory not in absent and are_whole(site.git(directory), ids):
            ids = []
        if ids or by_hand:
            always, spare = (
                {c.part.name: c.before or b"" for c in each} for each in (by_hand, kept if ids else ())
            )
            plan.steps.objects.append(ObjectStep(directory, ids, always, spare))


def _named_by(site: Site, part: Part, value: bytes | None) -> list[bytes]:
    if part.kind is PartKind.STAGED:
        return reading.staged_objects(value)
    if part.kind is PartKind.STASH:
        return [entry.commit for entry in reading.decode_stash(value)]
    if part.kind is PartKind.SETTING and part.name.endswith((b"_HEAD", b"/orig-head", b"/autostash")):
        return site.vault.read(value).split()
    return [value] if part.kind is PartKind.REF and value and reading.is_id(value) else []


def _plan_indexes(plan: GitPlan, worktrees: set[bytes], absent: set[bytes]) -> None:
    """An index follows its HEAD's commit, and keeps whatever stays staged."""
    for directory in sorted(worktrees):
        staged = [part for part in {*plan.now, *plan.verdicts} if part[:2] == (directory, PartKind.STAGED)]
        states = []
        for value_of in (plan.now.get, plan.final):
            commit = value_of(Part(directory, PartKind.REF, layout.HEAD))
            for _ in range(5):  # as many symbolic refs as Git follows
                if branch := reading.branch_of(commit):
                    commit = value_of(Part(layout.common_of(directory), PartKind.REF, branch))
            entries = {part.name: value for part in sorted(staged) if (value := value_of(part))}
            states.append(IndexState(commit, entries, value_of(Part(directory, PartKind.FLAGS))))
        # An index that is swapped in may be damaged, or find its branch somewhere else than it left it.
        head = Part(directory, PartKind.REF, layout.HEAD)
        if states[0] != states[1] or directory in absent or plan.final(head) != plan.now.get(head):
            plan.steps.indexes.append(
                IndexStep(directory, None if directory in absent else states[0], states[1])
            )
