"""From the recorded changes of a workspace's repositories to one verdict for each part. Nothing here does I/O."""

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from tmfs.git import layout
from tmfs.git.reading import branch_of, is_id, is_unmerged
from tmfs.ledger.git_history import GitChange, How, Part, PartKind


class Why(enum.Enum):
    """Why a part stays as it is."""

    OVERTAKEN = enum.auto()  # someone whose work stays has changed it since
    BUILT_ON = enum.auto()
    PUSHED = enum.auto()
    CHECKED_OUT = enum.auto()  # a worktree that stays on the branch would be left without it
    SWITCHED_TO = enum.auto()  # the branch has been checked out since, and its files would not go with it
    ON_KEPT_BRANCH = enum.auto()  # HEAD stays with a branch that stays
    OLD_BRANCH_CHANGED = enum.auto()  # the branch that HEAD would go back to is not as it was
    IN_OPERATION = enum.auto()  # a merge or rebase that stays is under way
    MOVED = enum.auto()  # someone has moved the whole repository
    NAME_TAKEN = enum.auto()
    MIXED = enum.auto()
    UNOBSERVED = enum.auto()
    NOT_KEPT = enum.auto()


class PutBack(NamedTuple):
    """The part gets this value, which takes back those changes."""

    value: bytes | None
    changes: tuple[GitChange, ...]


class AlreadyOut(NamedTuple):
    """An earlier restore, or the user, has done it."""

    changes: tuple[GitChange, ...]


class Left(NamedTuple):
    """The part stays. `by` is the change that stands in the way, if there is one."""

    why: Why
    changes: tuple[GitChange, ...]
    by: GitChange | None = None


Verdict = PutBack | AlreadyOut | Left


class Taking(NamedTuple):
    """Which changes a restore takes out."""

    includes: Callable[[GitChange], bool]
    # Going to a checkpoint retraces every step since, earlier restores too.
    retraces: bool = False
    # The branches that have to stay with the files that someone has checked out from them.
    switched_to: frozenset[Part] = frozenset()


class Facts(Protocol):
    """What the planner cannot tell from the changes alone."""

    def holder(self, changes: Sequence[GitChange], value: bytes) -> Left | None:
        """Why the commits that `changes` gave a ref, which lead to `value`, must stay."""

    def without(self, change: GitChange, value: bytes | None) -> bytes | Why | None:
        """A stash or config with one change taken out of it, and all that came later kept."""


def standing(history: Sequence[GitChange], taking: Taking) -> list[GitChange]:
    """The changes that have made the parts what they are. One that was taken back is as if it never happened."""
    taken = {change.id for change in history if taking.includes(change)} if taking.retraces else set()
    # Retracing has to take back a restore that reached behind the checkpoint, like any other change.
    reaching = {c.restore for c in history if taking.retraces and not taken.issuperset(c.reverses)}
    reversed_ids: set[int] = set()
    found = []
    for change in reversed(history):
        if change.id in reversed_ids:
            continue
        if change.restore not in reaching:
            reversed_ids.update(change.reverses)
        is_step = change.restore in reaching if taking.retraces else taking.includes(change)
        is_only_a_mark = change.before is None and change.after is None
        if change.restore is None or (is_step and not is_only_a_mark):
            found.append(change)
    return found[::-1]


def is_fetched(change: GitChange) -> bool:
    """What tmfs knows of a remote is not anyone's work. Only deleting it is."""
    if change.part.kind is not PartKind.REF or change.restore is not None:
        return False
    is_remote = change.part.name.startswith(layout.REMOTES)
    return change.how is How.FETCHED or (is_remote and change.after is not None)


def is_of_operation(part: Part) -> bool:
    return part.kind in (PartKind.REF, PartKind.SETTING) and layout.is_of_operation(part.name)


def judge(
    history: Sequence[GitChange], taking: Taking, now: Mapping[Part, bytes], facts: Facts
) -> dict[Part, Verdict]:
    """A verdict for every part that a taken change touched. Whole Git directories are for `renewals`."""
    by_meaning = [c for c in history if c.part.kind not in (PartKind.DIRECTORY, PartKind.FILE)]
    wanted = [change for change in by_meaning if taking.includes(change) and not is_fetched(change)]
    chains: dict[Part, list[GitChange]] = {}
    for change in standing(history, taking):
        chains.setdefault(change.part, []).append(change)
    taken = {change.id for change in wanted}
    verdicts: dict[Part, Verdict] = {change.part: AlreadyOut((change,)) for change in wanted}
    for part in verdicts:
        if any(change.id in taken for change in chains.get(part, ())):
            verdicts[part] = _judge_part(chains[part], taken, now.get(part), facts)
        if part in taking.switched_to:
            verdicts[part] = Left(Why.SWITCHED_TO, verdicts[part].changes)
    _Coupling(verdicts, chains, taken, now).settle()
    return verdicts


def _judge_part(chain: list[GitChange], taken: set[int], now: bytes | None, facts: Facts) -> Verdict:
    """Take the changes out, newest first. A part goes back all the way, or not at all."""
    own = tuple(change for change in chain if change.id in taken)
    part, value = own[0].part, now
    later = [change for change in chain if change.id > own[0].id and change.id not in taken]
    if doubtful := next((change for change in own if not change.is_certain), None):
        why = Why.MIXED if doubtful.how is How.MIXED else Why.UNOBSERVED
        if now == own[0].before:
            return _already_back(own, facts)
        # Whoever made it, it would have to stay if others have gone on from it.
        if now != own[-1].after:
            return Left(Why.OVERTAKEN, own, later[-1] if later else None)
        return (facts.holder(own, now) if now and _holds_commits(part, now) else None) or Left(why, own)
    # Choosing a branch, or staging, is the user's own act even if it ends where the agent's did.
    is_choice = part.kind is PartKind.STAGED or (part.kind is PartKind.REF and part.name == layout.HEAD)
    for change in reversed(own):
        if value == change.after and not (is_choice and later):
            value = change.before
        elif isinstance(merged := facts.without(change, value), Why):
            if now == own[0].before:
                return _already_back(own, facts)
            return Left(merged, own, later[-1] if later else None)
        else:
            value = merged
    if now and value != now and _holds_commits(part, now):
        return facts.holder(own, now) or PutBack(value, own)
    return PutBack(value, own)


def _already_back(own: tuple[GitChange, ...], facts: Facts) -> Verdict:
    """Someone has put the part back. A ref's commits may live on elsewhere, as after a merge."""
    part, tip = own[0].part, own[-1].after
    return (facts.holder(own, tip) if tip and _holds_commits(part, tip) else None) or AlreadyOut(own)


def _holds_commits(part: Part, value: bytes) -> bool:
    return part.kind is PartKind.REF and is_id(value) and not is_of_operation(part)


class _Coupling:
    """A worktree's HEAD, its branch, its index and its unfinished operation only make sense together."""

    def __init__(
        self,
        verdicts: dict[Part, Verdict],
        chains: dict[Part, list[GitChange]],
        taken: set[int],
        now: Mapping[Part, bytes],
    ) -> None:
        self._verdicts = verdicts
        self._chains = chains
        self._taken = taken
        self._now = now
        self._heads = [part for part in now if part.kind is PartKind.REF and part.name == layout.HEAD]
        self._settled = False

    def settle(self) -> None:
        """Each rule only ever makes more parts stay, so this ends."""
        while not self._settled:
            self._settled = True
            self._check_names()
            for head in self._heads:
                self._check_head(head)
                self._check_branch(head)
                self._check_operation(head)

    def _final(self, part: Part) -> bytes | None:
        verdict = self._verdicts.get(part)
        return verdict.value if isinstance(verdict, PutBack) else self._now.get(part)

    def _moves(self, part: Part) -> bool:
        return self._final(part) != self._now.get(part)

    def _leave(self, part: Part, why: Why, by: GitChange | None = None) -> None:
        if self._moves(part):
            self._verdicts[part], self._settled = Left(why, self._verdicts[part].changes, by), False

    def _by_others(self, parts: Iterable[Part], since: int) -> GitChange | None:
        """The last change to one of `parts` that stays, from the batch `since` on."""
        changes = (change for part in parts for change in self._chains.get(part, ()))
        later = [change for change in changes if change.batch >= since and change.id not in self._taken]
        return max(later, key=lambda change: change.id, default=None)

    def _since(self, part: Part) -> int:
        return self._verdicts[part].changes[0].batch

    def _is_left(self, part: Part) -> bool:
        return isinstance(self._verdicts.get(part), Left)

    def _check_names(self) -> None:
        """The refs `a` and `a/b` cannot both exist."""
        returning = [
            p for p in self._verdicts if p.kind is PartKind.REF and p not in self._now and self._moves(p)
        ]
        for part in returning:
            for other in self._now:
                clashes = other.name.startswith(part.name + b"/") or part.name.startswith(other.name + b"/")
                if clashes and other[:2] == part[:2] and self._final(other) is not None:
                    self._leave(part, Why.NAME_TAKEN)

    def _check_head(self, head: Part) -> None:
        if not self._moves(head):
            return
        since, present, old = (
            self._since(head),
            _branch(head, self._now[head]),
            _branch(head, self._final(head)),
        )
        if present and (self._is_left(present) or self._by_others([present], since)):
            self._leave(head, Why.ON_KEPT_BRANCH)
        elif old and (by := self._by_others([old], since)):
            self._leave(head, Why.OLD_BRANCH_CHANGED, by)
        elif old and self._is_left(old) and old not in self._now:
            self._leave(head, Why.OLD_BRANCH_CHANGED)
        elif old and any(_branch(other, self._final(other)) == old for other in self._heads if other != head):
            self._leave(head, Why.CHECKED_OUT)

    def _check_branch(self, head: Part) -> None:
        """Only a branch that HEAD was on before its first commit can go from under it."""
        branch = _branch(head, self._final(head))
        if branch is None or not self._moves(branch) or self._final(branch) is not None:
            return
        if self._is_left(head) or self._by_others([head], self._since(branch)):
            self._leave(branch, Why.CHECKED_OUT)

    def _check_operation(self, head: Part) -> None:
        directory = head.directory
        position = [head, *filter(None, (_branch(head, self._now[head]), _branch(head, self._final(head))))]
        known = {*self._now, *self._verdicts, *self._chains}
        operation = [part for part in known if part.directory == directory and is_of_operation(part)]
        markers = [part for part in operation if part.name in layout.OPERATIONS]
        staged = [part for part in self._verdicts if part[:2] == (directory, PartKind.STAGED)]
        conflicts = [part for part in staged if is_unmerged(self._final(part))]
        if moving := [part for part in (*operation, *conflicts) if self._moves(part)]:
            by = self._by_others([*position, *markers], min(map(self._since, moving)))
            if by or any(map(self._is_left, (*position, *markers))):
                for part in moving:
                    self._leave(part, Why.OVERTAKEN, by)
        # Someone else has begun an operation from here, or gone on with the agent's.
        staying = [marker for marker in markers if marker in self._now and not self._moves(marker)]
        for part in (*position, *staged) if staying else ():
            if self._moves(part) and (
                any(map(self._is_left, staying)) or self._by_others(staying, self._since(part))
            ):
                self._leave(part, Why.IN_OPERATION)


def _branch(head: Part, value: bytes | None) -> Part | None:
    name = branch_of(value)
    return Part(layout.common_of(head.directory), PartKind.REF, name) if name else None
