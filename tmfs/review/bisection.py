"""Finding the change after which a command fails: first the turn, then the call, then the author within it."""

import itertools
from collections.abc import Generator
from typing import NamedTuple, TypeVar

from tmfs.errors import TmfsError
from tmfs.ledger import restores
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.writes import WriteRow
from tmfs.protocol.verdicts import Verdict
from tmfs.review import search
from tmfs.review.moments import Moment, Omission, Versions, present
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

_Result = TypeVar("_Result")
# It yields each moment to test, and is sent the verdict.
Testing = Generator[Moment, Verdict, _Result]
# Moments that follow each other and have the same files.
_State = list[Moment]


class Step(NamedTuple):
    """What lies between two moments that follow each other, and the writes that made the difference."""

    before: Moment
    after: Moment
    writes: list[WriteRow]


class Bisection:
    """One search through the ancestors of a workspace's live files. Undone turns are not among those."""

    def __init__(self, project: Project, workspace: Workspace, good: Checkpoint | None) -> None:
        """Call under the project's lock."""
        self._ledger = ledger = workspace.ledger
        self._good = good
        now, self._versions = present(workspace), Versions(project, workspace)
        lineage = ledger.checkpoints.lineage(now.checkpoint)
        own = itertools.takewhile(lambda checkpoint: checkpoint.workspace == workspace.name, lineage)
        self._line = [Moment.of(checkpoint) for checkpoint in own][::-1]
        if good:
            if Moment.of(good) not in self._line:
                raise TmfsError(
                    "BAD_REQUEST",
                    f"The present files do not descend from {good.name} in this workspace.",
                    "`tmfs tree` shows which checkpoints they do descend from. Or leave --good out.",
                )
            del self._line[: self._line.index(Moment.of(good))]
        self._restores = ledger.restores.reversals_since(self._line[0].position)
        self._taken_out = restores.taken_out(self._restores)
        self._omissions: list[Omission] = []
        self._verdicts: dict[Moment, Verdict] = {}

    def run(self) -> Testing[list[Step]]:
        """Return the step at fault, or all that may be if moments between them were skipped.

        Work that a restore has since taken out cannot be why the command fails now. If the search ends on
        such work, it starts again on moments that lack it.
        """
        while True:
            steps = yield from self._search()
            known = {omitted.path: omitted.write for omitted in self._omissions}
            found = [
                Omission(path, step.before, step.after, write)
                for step in steps
                for path, write in {row.path: row.id for row in step.writes}.items()
                if write in self._taken_out and known.get(path, 0) < write
            ]
            if not found:
                standing = [s for s in steps if any(row.id not in self._taken_out for row in s.writes)]
                return standing or steps
            self._omissions += found

    def _search(self) -> Testing[list[Step]]:
        line = self._line
        states = self._states(
            [m for m in line if m.checkpoint.kind is not CheckpointKind.CALL or m in (line[0], line[-1])]
        )
        first = yield from self._find_passing(states)
        states = yield from self._narrow(states[first:])
        line = line[line.index(states[0][-1]) : line.index(states[-1][0]) + 1]
        states = yield from self._narrow(self._states(line))
        line = line[line.index(states[0][-1]) : line.index(states[-1][0]) + 1]
        cuts = [cut for pair in itertools.pairwise(line) for cut in self._cuts(*pair)]
        states = yield from self._narrow(self._states([*cuts, line[-1]]))
        return [self._step(one[-1], other[0]) for one, other in itertools.pairwise(states)]

    def _find_passing(self, states: list[_State]) -> Testing[int]:
        if (now := (yield from self._test(states[-1]))) is not Verdict.BAD:
            cause = "passes on" if now is Verdict.GOOD else "skips"
            raise TmfsError(
                "BISECT_NOT_FAILING",
                f"The command {cause} the present files, so there is no failure to trace.",
                "Give one that fails now. `tmfs exec latest -- COMMAND` runs it as `bisect` does.",
            )
        hint = (
            "`tmfs exec ID -- COMMAND` shows what it does at a checkpoint, and `--good ID` starts from one."
        )
        if self._good:
            if (yield from self._test(states[0])) is not Verdict.GOOD:
                raise TmfsError(
                    "BISECT_NEVER_PASSED", f"The command does not pass at {self._good.name}.", hint
                )
            return 0
        if (first := (yield from self._driven(search.find_passing(len(states)), states))) is None:
            oldest = states[0][0].name
            cause = f"The command passes at none of the moments that were tried, back to {oldest}."
            raise TmfsError("BISECT_NEVER_PASSED", cause, hint)
        return first

    def _narrow(self, states: list[_State]) -> Testing[list[_State]]:
        first_bad = next(i for i, state in enumerate(states) if self._known(state) is Verdict.BAD)
        good, bad = yield from self._driven(search.narrow(0, first_bad), states)
        return states[good : bad + 1]

    def _driven(self, indexes: Generator[int, Verdict, _Result], states: list[_State]) -> Testing[_Result]:
        try:
            index = next(indexes)
            while True:
                index = indexes.send((yield from self._test(states[index])))
        except StopIteration as end:
            result: _Result = end.value
            return result

    def _test(self, state: _State) -> Testing[Verdict]:
        verdict = self._known(state) or (yield self._in_effect(state[-1]))
        self._verdicts.update(dict.fromkeys(map(self._in_effect, state), verdict))
        return verdict

    def _known(self, state: _State) -> Verdict | None:
        return next(filter(None, (self._verdicts.get(self._in_effect(moment)) for moment in state)), None)

    def _in_effect(self, moment: Moment) -> Moment:
        """The moment, less the omissions that no restore had taken out of it yet."""
        if not self._omissions:
            return moment
        out = restores.taken_out(restore for restore in self._restores if restore.position < moment.position)
        return moment._replace(
            without=tuple(o for o in self._omissions if o.write <= moment.position and o.write not in out)
        )

    def _states(self, moments: list[Moment]) -> list[_State]:
        states = [moments[:1]]
        for one, other in itertools.pairwise(moments):
            if self._are_alike(one, other):
                states[-1].append(other)
            else:
                states.append([other])
        return states

    def _are_alike(self, one: Moment, other: Moment) -> bool:
        first, second = one.checkpoint, other.checkpoint
        return (
            (first.tree, first.encoded_repositories) == (second.tree, second.encoded_repositories)
            and (one.position, other.position) == (first.captured, second.captured)
            and not self._versions.ignored_writes(other, [(one.position, other.position)])
        )

    def _cuts(self, one: Moment, other: Moment) -> list[Moment]:
        """A checkpoint, and each moment before the next one at which the author changed."""
        if self._is_jump(one, other) or one.position < self._ledger.record.read().horizon:
            return [one]
        pairs = itertools.pairwise(self._versions.work(one.position, other.position))
        return [one, *(one._replace(position=b.id - 1) for a, b in pairs if _author(a) != _author(b))]

    def _is_jump(self, one: Moment, other: Moment) -> bool:
        """Whether a restore went back to `one`, so that work which it left behind lies between the two."""
        if not other.is_checkpoint:
            return False
        previous = self._ledger.checkpoints.previous(other.checkpoint)
        return previous is not None and previous.id != one.checkpoint.id

    def _step(self, before: Moment, after: Moment) -> Step:
        writes = self._versions.work(before.position, after.position)
        if self._is_jump(before, after):
            stayed = [row for row in writes if row.restore is None and row.id not in self._taken_out]
            writes = stayed or [row for row in writes if row.restore is not None]
        return Step(self._in_effect(before), self._in_effect(after), writes)


def _author(row: WriteRow) -> tuple[int | None, ...]:
    return (row.restore,) if row.restore else (row.turn, row.call)
