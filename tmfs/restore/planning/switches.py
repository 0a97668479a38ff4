"""Keeping files and branches in step when the user has switched branches since the work.

Committed work belongs to its branch, while the ledger knows only the files of whatever was checked out.
"""

import os
import shlex
from collections.abc import Iterator, Sequence

from tmfs.errors import TmfsError
from tmfs.git import layout
from tmfs.git.authorship import subcommand
from tmfs.git.checkouts import Checkout, Checkouts, is_blob
from tmfs.git.planner import Taking
from tmfs.git.survey import Site
from tmfs.ledger.git_history import GitChange, Part, PartKind
from tmfs.ledger.writes import WriteRow
from tmfs.paths import ancestors, join, printable, within
from tmfs.restore.planner.verdicts import AlreadyOut, PutBack
from tmfs.restore.planner.work import Restore, Turns
from tmfs.restore.planning.plan import Plan
from tmfs.restore.versions.versions import File, Version, is_directory, same

# A file is read whole to compare it with a blob. A larger one is taken to have uncommitted changes.
_LARGEST_COMPARED = 64 << 20


def switched(plan: Plan, site: Site, history: Sequence[GitChange], taking: Taking) -> Iterator["Switched"]:
    """The worktrees whose HEAD stays where someone else has put it since the work."""
    heads = {c.part for c in history if c.part[1:] == (PartKind.REF, layout.HEAD) and not taking.includes(c)}
    for top in sorted(plan.snapshot.repositories) if heads else ():
        repository = plan.workspace.capturer.repository(top)
        directory = repository and plan.workspace.relative(repository.git.directory, "/")
        if not directory or any(within(directory, swap.directory) for swap in plan.git.steps.swaps):
            continue
        checkouts = Checkouts(site.git(directory), directory, history, plan.git.now)
        head, taken = checkouts.head, list(filter(taking.includes, checkouts.changes))
        if not taken or directory in plan.git.unreadable or plan.git.final(head) != plan.git.now.get(head):
            continue
        if any(change.part == head and change.batch > taken[-1].batch for change in checkouts.changes):
            yield Switched(plan, top, checkouts, taken)


class Switched:
    """One such worktree. `taken` are the work's changes to its refs."""

    def __init__(self, plan: Plan, top: bytes, checkouts: Checkouts, taken: list[GitChange]) -> None:
        self._plan, self._top, self._checkouts, self._taken = plan, top, checkouts, taken
        self._start, self._end = checkouts.before(taken[0].batch), checkouts.before(taken[-1].batch + 1)
        self._now, self._final = checkouts.of(plan.git.now.get), checkouts.of(plan.git.final)

    def stranding_branch(self) -> Part | None:
        """The present branch, if it would move and leave its files behind.

        That takes a move while it was not checked out, of which the files have no record.
        """
        plan, branch = self._plan, self._now.branch
        if branch is None or self._now == self._final:
            return None
        part = self._checkouts.ref(branch)
        restored = (c for c in self._checkouts.changes if c.part == part and c.restore is not None)
        places = [self._end, *(self._checkouts.before(change.batch + 1) for change in restored)]
        if all(place.branch == branch for place in places):
            return None

        def is_stranded(path: bytes) -> bool:
            outcome = plan.outcome_at(path)
            was = plan.past.in_tree(plan.selection.base.tree, path)
            is_as_before = self._start.branch == branch and same(outcome, was)
            return path not in changing and not is_as_before

        changing = {path for v in plan.put_backs for path in (v.path, v.destination)}
        differing = self._checkouts.differences(self._now.commit, self._final.commit)
        is_stranding = differing is None or any(is_stranded(join(self._top, name)) for name in differing)
        return part if is_stranding else None

    def refusal(self) -> TmfsError:
        """For a redo of a restore that was made from another branch. Git brings the files when the user returns."""
        git = f"git -C {shlex.quote(os.fsdecode(self._top))}" if self._top else "git"
        then, here = self._end.branch, _name(self._now)
        is_there = then and then != self._now.branch and self._checkouts.ref(then) in self._plan.git.now
        away = shlex.quote(_name(self._end)) if is_there else "--detach"
        return TmfsError(
            "UNSUPPORTED_WORKSPACE_STATE",
            f"Branch {printable(here)} was not checked out when it was moved, so it would now move "
            "without its files. Nothing was changed.",
            f"Run `{git} switch {away}`, try again, and come back with `{git} switch {shlex.quote(here)}`.",
        )

    def keep_files(self) -> None:
        """What the work committed on another branch is no part of this one's files."""
        plan, checkouts, now, end = self._plan, self._checkouts, self._now, self._end
        is_same_place = now.branch == end.branch and (now.branch is not None or now == end)
        if is_same_place or now != self._final or not isinstance(plan.selection.work, Turns | Restore):
            return
        if checkouts.has_new_commits(now.commit, end.commit, self._taken[0].batch):
            return  # the commits stay in this branch, so the work comes out of its files
        differing = checkouts.differences(self._start.commit, end.commit) or {}
        kept = [
            path
            for name, blobs in differing.items()
            if not isinstance(plan.verdicts.get(path := join(self._top, name)), AlreadyOut | None)
            if self._keep_file(path, *blobs)
        ]
        above = {directory for path in kept for directory in ancestors(path)}
        changing = {d for v in plan.put_backs if v.path not in above for d in ancestors(v.path)}
        for directory in above - changing:
            verdict = plan.verdicts.get(directory)
            if isinstance(verdict, PutBack) and (verdict.moves or not is_directory(verdict.live)):
                plan.verdicts[directory] = AlreadyOut(directory)
        if kept:
            more = f" and {len(kept) - 1:,} more" if kept[1:] else ""
            plan.notes.append(
                f"You have switched to {printable(_name(now))} since, "
                f"so what it has in {printable(kept[0])}{more} stays."
            )

    def _keep_file(self, path: bytes, old: bytes | None, new: bytes | None) -> bool:
        """The work's commits took the file from the blob `old` to `new`."""
        plan, verdict = self._plan, self._plan.verdicts[path]
        rows = sorted(plan.workspace.ledger.writes.on_path(path, plan.selection.base.captured))
        own = [row for row in rows if self._is_of_work(row)]
        # An edit that was not committed before the work has to come back, on whatever branch.
        if not own or not _holds(plan.past.before(own[0]), old):
            return False
        later = [row for row in rows if row.id > own[-1].id]
        if any(map(self._may_bring_work, later)):
            return False
        if _holds(plan.past.before(later[0]) if later else plan.past.live(path), new):
            plan.verdicts[path] = AlreadyOut(path)
            return True
        # The switch carried along what the work had not committed, and just that goes.
        if not later and isinstance(verdict, PutBack) and not verdict.moves:
            for version in map(plan.past.before, reversed(own)):
                if _holds(version, new):
                    plan.verdicts[path] = PutBack(path, verdict.destination, verdict.live, version)
                    return True
        return False

    def _is_of_work(self, row: WriteRow) -> bool:
        work = self._plan.selection.work
        if isinstance(work, Restore):
            return row.restore == work.id
        return isinstance(work, Turns) and work.includes(row)

    def _may_bring_work(self, row: WriteRow) -> bool:
        """A cherry-pick or a squash copies the work to this branch, without its commits."""
        command = self._plan.workspace.ledger.writes.process(row.writer)[1] or ""
        name = subcommand(command)
        return name not in (None, "switch", "checkout") or (name == "checkout" and " -- " in command)


def _holds(version: Version, blob: bytes | None) -> bool:
    if blob is None:
        return version is None or is_directory(version)
    if not isinstance(version, File) or is_directory(version) or version.content.size > _LARGEST_COMPARED:
        return False
    return is_blob(blob, version.content.whole())


def _name(checkout: Checkout) -> str:
    return os.fsdecode(
        checkout.branch.removeprefix(layout.BRANCHES) if checkout.branch else b"a detached HEAD"
    )
