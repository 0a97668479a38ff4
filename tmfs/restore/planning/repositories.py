"""The part of a plan that concerns Git repositories. `tmfs.git` decides it; this joins it to the files' plan."""

import shlex
from collections.abc import Callable

from tmfs.agents.authors import Authors
from tmfs.errors import TmfsError
from tmfs.git import layout, plans, renewals, wording
from tmfs.git.planner import Taking, standing
from tmfs.git.survey import POINTER, Site
from tmfs.ledger.events import Op
from tmfs.ledger.git_history import BROKEN, GitChange, How, Part, PartKind
from tmfs.ledger.writes import Evidence, WriteRow
from tmfs.paths import ancestors, join, printable, split, within
from tmfs.restore.planner.verdicts import DELETE_NEW, Conflict, Left, Obstacle, ShellCommand, TmfsCommand
from tmfs.restore.planner.work import SinceCheckpoint, Turns
from tmfs.restore.planning.directories import Renames
from tmfs.restore.planning.plan import Plan
from tmfs.restore.planning.recover import Versions, bring_back
from tmfs.restore.planning.staged_work import check_staged
from tmfs.restore.planning.switches import switched
from tmfs.restore.selection import Recovery

_JJ = b".jj"


def take_back(plan: Plan, scratch: str) -> None:
    """Add what the work did to repositories. Call once the files have their verdicts."""
    site, taking = _site(plan), _taking(plan)
    history = [_as_shown(plan, change) for change in site.history.since(plan.selection.base.id)]
    if plan.options.keep_git:
        _name_what_is_kept(plan, history, taking)
        taking = Taking(lambda _: False)
    else:
        taking = _without(taking, _staying_with_their_files(plan, site))
        plan.git = plans.make_plan(site, history, taking, scratch)
        if carried := _carried_back(plan, site):
            taking = _without(taking, carried)
            plan.git = plans.make_plan(site, history, taking, scratch)
        _follow_switches(plan, site, history, taking, scratch)
        _name_what_stays(plan, site)
    staging = [change for change in standing(history, taking) if change.part.kind is PartKind.STAGED]
    check_staged(plan, staging, _describe(plan))


def _follow_switches(plan: Plan, site: Site, history: list[GitChange], taking: Taking, scratch: str) -> None:
    """A redo refuses to part a branch from its files. Other restores are never blocked, and leave the branch."""
    stranding = {
        branch: worktree
        for worktree in switched(plan, site, history, taking)
        if (branch := worktree.stranding_branch())
    }
    if stranding and plan.selection.reverses:
        plan.blocker = plan.blocker or stranding[min(stranding)].refusal()
    elif stranding:
        plan.git = plans.make_plan(site, history, taking._replace(switched_to=frozenset(stranding)), scratch)
    for worktree in switched(plan, site, history, taking):
        worktree.keep_files()


def _as_shown(plan: Plan, change: GitChange) -> GitChange:
    """A change that parallel calls share cannot be shown to be one call's."""
    work = plan.selection.work
    if isinstance(work, Turns) and work.calls and change.turn in work.turns and change.call is None:
        return change._replace(how=How.MIXED, call=min(work.calls))
    return change


def _without(taking: Taking, directories: list[bytes]) -> Taking:
    def includes(change: GitChange) -> bool:
        return taking.includes(change) and not any(within(change.part.directory, d) for d in directories)

    return taking._replace(includes=includes)


def _staying_with_their_files(plan: Plan, site: Site) -> list[bytes]:
    """jj abandons its commits if the repository beside it goes back alone. And a new clone in an ignored
    directory stays or goes with that directory.
    """
    beside_jj = [join(split(left.path)[0], b".git") for left in plan.left if split(left.path)[1] == _JJ]
    new = [left.path for left in plan.left if left.remedy == DELETE_NEW]
    return beside_jj + [
        directory
        for directory, state in (site.history.directories() if new else {}).items()
        if state.detail != POINTER and any(within(directory, path) for path in new)
    ]


def _site(plan: Plan) -> Site:
    return plan.workspace.capturer.git_site()._replace(path=plan.workspace.path)


def _taking(plan: Plan) -> Taking:
    work, paths, every_agent = plan.selection.work, plan.selection.paths, plan.options.mode.forces

    def includes(change: GitChange) -> bool:
        if paths and not _goes_with(change.part, paths, unstaging=isinstance(work, Turns)):
            return False
        if isinstance(work, Turns):
            return change.turn in work.turns and (work.calls is None or change.call in work.calls)
        if isinstance(work, SinceCheckpoint):
            is_agents = change.turn in work.turns or (every_agent and change.turn is not None)
            return is_agents or change.restore is not None
        return work is not None and change.restore == work.id

    return Taking(includes, retraces=isinstance(work, SinceCheckpoint))


def _goes_with(part: Part, paths: tuple[bytes, ...], *, unstaging: bool) -> bool:
    """Taking work out of some paths unstages it there. A repository inside them, or beside a jj store, goes too."""
    top, name = split(part.directory)
    if join(top, _JJ) in paths or any(path and within(part.directory, path) for path in paths):
        return True
    is_staged = unstaging and part.kind is PartKind.STAGED and name == b".git"
    return is_staged and any(within(join(top, part.name), path) for path in paths)


def _carried_back(plan: Plan, site: Site) -> list[bytes]:
    """The repositories that need not be made again, since renaming a directory back brings them along."""
    renames, present, steps = Renames(plan.put_backs), site.history.directories(), plan.git.steps
    going = {swap.directory for swap in steps.swaps}
    origins = {swap.directory: renames.origin_of(swap.directory) for swap in steps.swaps if swap.files}
    return [directory for directory, origin in origins.items() if origin in present and origin not in going]


def _describe(plan: Plan) -> Callable[[GitChange], str]:
    authors = Authors(plan.workspace.ledger)

    def describe(change: GitChange) -> str:
        author = (change.writer, Evidence.FOREIGN, change.turn, change.call, change.restore)
        return authors.describe(WriteRow(0, 0, Op.WRITE, b"", b"", None, *author))

    return describe


def _name_what_stays(plan: Plan, site: Site) -> None:
    for path, reason, command in (
        () if plan.selection.paths else wording.stays(site, plan.git, _describe(plan))
    ):
        plan.verdicts[path] = Left(path, reason, ShellCommand(b"", command) if command else None)


def _name_what_is_kept(plan: Plan, history: list[GitChange], taking: Taking) -> None:
    for change in standing(history, taking):
        path, is_lost = change.part.directory, change.part.kind is PartKind.DIRECTORY and not change.after
        if is_lost and taking.includes(change) and split(path)[1] == b".git" and not plan.past.live(path):
            plan.verdicts[path] = Left(
                path, "deleted, and --keep-git leaves it so", TmfsCommand(("recover", path))
            )


def recover(plan: Plan, recovery: Recovery, scratch: str) -> bool:
    """Plan to bring back a `.git` as it was when it was lost. False if that is for the files' plan to try."""
    site, directory = _site(plan), recovery.path
    if split(directory)[1] != b".git":
        return False
    history = [c._replace(how=How.PLAINLY) if not c.is_certain else c for c in site.history.since(0)]
    loss, present = renewals.last_loss(history, directory), site.history.directories().get(directory)
    if present is None and (loss is None or recovery != Recovery(directory)):
        return False
    if loss is None:
        hint = "`tmfs undo` takes back what an agent did in it, and `git reflog` lists where each branch has been."
        raise TmfsError(
            "NOTHING_TO_RECOVER", f"{printable(directory)} has not been deleted or replaced.", hint
        )
    if present and present.value != BROKEN:
        reason = "a newer repository; rename it to .git.new"
        plan.verdicts[directory] = Conflict(directory, Obstacle.IN_THE_WAY, reason)
        return True
    versions = Versions(plan.workspace.ledger, plan.past, directory)
    if present is None and (newer := versions.as_deleted(loss.position)):
        # The record of a repository is as old as the last checkpoint, and would lack the commits since.
        bring_back(plan, Recovery(directory, newer.ended_by.id))
        return True
    taking = Taking(lambda c: c.batch >= loss.batch and within(c.part.directory, directory), retraces=True)
    since = [c._replace(reverses=(), restore=None) for c in history if taking.includes(c)]
    plan.git = plans.make_plan(site, since, taking, scratch)
    if not plan.git.steps.swaps:
        cause = f"tmfs has no copy of some of the files of {printable(directory)}."
        raise TmfsError("NOTHING_TO_RECOVER", cause, "Clone the repository again, and move its .git here.")
    return True


def check_operations(plan: Plan) -> None:
    """Files must not change in the middle of someone else's merge. Also says where history stays."""
    now, selection, workspace = plan.snapshot.repositories, plan.selection, plan.workspace
    if selection.recovery:
        return
    paths = [verdict.path for verdict in plan.put_backs] + [conflict.path for conflict in plan.conflicts]
    touched = {top for path in paths for top in ancestors(path)}
    for top in sorted(now.keys() & {b"", *touched}):
        then, operation = selection.base.repositories.get(top), now[top].operation
        where = f" of {printable(top)}" if top else ""
        repository = workspace.capturer.repository(top)
        directory = repository and workspace.relative(repository.git.directory, "/")
        changed = _changed_in(plan, directory) if directory else []
        is_taken_back = any(
            part.kind is PartKind.DIRECTORY or part.name in layout.OPERATIONS for part in changed
        )
        was_under_way = then and then.operation == operation and selection.work and not plan.options.keep_git
        if operation and not is_taken_back and not was_under_way:
            git = f"git -C {shlex.quote(printable(top))}" if top else "git"
            hint = (
                f"End it with `{git} {operation} --continue` or `{git} {operation} --abort`, then try again."
            )
            cause = f"A {operation} is in progress. Nothing was changed."
            plan.blocker = plan.blocker or TmfsError("UNSUPPORTED_WORKSPACE_STATE", cause, hint)
        moves = any(part.kind in (PartKind.DIRECTORY, PartKind.REF) for part in changed)
        if then and selection.work and then.head != now[top].head and not moves:
            plan.notes.append(f"HEAD{where} has moved since {selection.base.name}, and commits stay.")


def _changed_in(plan: Plan, directory: bytes) -> list[Part]:
    return [
        part
        for part, before, after, *_ in plan.git.steps.changes
        if (
            within(directory, part.directory)
            if part.kind is PartKind.DIRECTORY
            else part.directory == directory and before != after
        )
    ]
