"""Saying what a restore does to the repositories, and what it leaves in them and why."""

import os
import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tmfs.git import layout, reading, renewals
from tmfs.git.planner import Left, PutBack, Why, is_of_operation
from tmfs.git.plans import GitPlan
from tmfs.git.survey import Site
from tmfs.ledger.git_history import GitChange, Part, PartKind
from tmfs.paths import join, printable, split, within

_KINDS_OF_REF = {layout.BRANCHES: "branch", b"refs/tags/": "tag", layout.REMOTES: "remote branch"}
_SHORT_ID = 10


class Done(NamedTuple):
    """One thing that a restore does to a repository. `path` names it inside its Git directory."""

    path: bytes
    summary: str


class Stays(NamedTuple):
    """One thing that stays. `command` finishes the job, from the workspace's root."""

    path: bytes
    reason: str
    command: str | None = None


def done(plan: GitPlan) -> list[Done]:
    """What changes, with one entry for each index, operation and set of modes."""
    lines: dict[bytes, Done] = {}
    for change in plan.steps.changes:
        if change.before != change.after or change.part.kind is PartKind.DIRECTORY:
            path = _path(change.part)
            if summary := _summary(plan, change):
                lines.setdefault(path, Done(path, summary + _where(change.part.directory)))
    for step in plan.steps.objects:
        if step.always:
            path = join(step.directory, b"objects")
            lines[path] = Done(path, "deleted objects come back")
    return list(lines.values())


def _where(directory: bytes) -> str:
    return "" if directory == b".git" else f" ({printable(directory.removesuffix(b'/.git'))})"


def _path(part: Part) -> bytes:
    if part.kind in (PartKind.STAGED, PartKind.FLAGS):
        return join(part.directory, layout.INDEX)
    if part.kind is PartKind.STASH:
        return join(part.directory, layout.STASH)
    if part.kind in (PartKind.DIRECTORY, PartKind.MODE):
        return part.directory
    return join(part.directory, part.name)


def _summary(plan: GitPlan, change: GitChange) -> str | None:
    part, before, after = change[:3]
    if is_of_operation(part):
        operation = layout.OPERATIONS.get(part.name)
        if operation is None or (before and after) or operation != _operation(plan, part.directory):
            return None
        return f"the unfinished {operation} {'is back' if after else 'is dropped'}"
    match part.kind:
        case PartKind.DIRECTORY:
            what = "worktree" if renewals.is_linked_worktree(part.directory) else "repository"
            return f"the {what} {'is back as it was' if after else 'is removed'}"
        case PartKind.REF if part.name == layout.HEAD:
            branch = reading.branch_of(after)
            return f"back on {_ref(branch)}" if branch else f"detached at {_short(after)}"
        case PartKind.REF if after is None:
            return f"{_ref(part.name)} is deleted (it was at {_short(before)})"
        case PartKind.REF:
            return f"{_ref(part.name)} is back at {_short(after)}" + (
                f" (from {_short(before)})" if before else ""
            )
        case PartKind.STAGED | PartKind.FLAGS:
            return "what is staged is as it was"
        case PartKind.STASH:
            return f"the stash has {len(reading.decode_stash(after))} entries again".replace(
                " 1 entries", " 1 entry"
            )
        case PartKind.MODE:
            return "permissions are as they were"
    return f"{printable(part.name)} is {'as it was' if after else 'removed'}"


def _operation(plan: GitPlan, directory: bytes) -> str | None:
    """The operation that begins or ends. A rebase also has the marks of the merges within it."""
    for marker, operation in layout.OPERATIONS.items():
        for part in (Part(directory, PartKind.SETTING, marker), Part(directory, PartKind.REF, marker)):
            if (part in plan.now) != (plan.final(part) is not None):
                return operation
    return None


def _ref(name: bytes) -> str:
    for prefix, kind in _KINDS_OF_REF.items():
        if name.startswith(prefix):
            return f"{kind} {printable(name[len(prefix) :])}"
    return printable(name)


def _short(value: bytes | None) -> str:
    return printable(reading.branch_of(value) or (value or b"")[:_SHORT_ID])


def stays(site: Site, plan: GitPlan, who: Callable[[GitChange], str]) -> list[Stays]:
    """`who` describes a change's author."""
    found: dict[bytes, Stays] = {}
    for part, verdict in sorted(plan.verdicts.items()):
        if isinstance(verdict, Left) and _is_worth_saying(part, verdict):
            stay = Stays(_path(part), _reason(plan, part, verdict, who), _command(plan, part, verdict))
            found.setdefault(stay.path, stay)
    for directory, problem in plan.unreadable.items():
        reason = (
            f"whatever was done to this repository stays, because Git cannot read it: {printable(problem)}"
        )
        found.setdefault(directory, Stays(directory, reason))
    return [*found.values(), *_worktrees_outside(site, plan)]


def _is_worth_saying(part: Part, verdict: Left) -> bool:
    """What the user has staged since is no longer the agent's work. Nor is what Git leaves behind a merge."""
    if is_of_operation(part):
        return part.name in layout.OPERATIONS
    return part.kind not in (PartKind.STAGED, PartKind.FLAGS) or verdict.why is not Why.OVERTAKEN


def _subject(plan: GitPlan, part: Part) -> str:
    now = plan.now.get(part)
    if is_of_operation(part):
        return f"the {layout.OPERATIONS[part.name]} stays {'unfinished' if now else 'ended'}"
    match part.kind:
        case PartKind.DIRECTORY:
            return "it stays as it is"
        case PartKind.REF if part.name == layout.HEAD:
            branch = reading.branch_of(now)
            return f"HEAD stays on {_ref(branch)}" if branch else f"HEAD stays at {_short(now)}"
        case PartKind.REF:
            return f"{_ref(part.name)} stays " + (f"at {_short(now)}" if now else "deleted")
        case PartKind.STAGED | PartKind.FLAGS:
            return "what is staged stays"
    return "it stays"


def _reason(plan: GitPlan, part: Part, verdict: Left, who: Callable[[GitChange], str]) -> str:
    by = verdict.by
    someone = who(by) if by else "someone else"
    unseen = (
        "it is outside the workspace" if layout.is_outside(part.directory) else "it changed around the mount"
    )
    because = {
        Why.OVERTAKEN: f"{someone} has changed {'it' if by is None or by.part == part else 'the repository'} since",
        Why.BUILT_ON: f"{_ref(by.part.name) if by else 'other work'} is built on its commits, by {someone}",
        Why.PUSHED: "its commits have been pushed",
        Why.CHECKED_OUT: "that branch is checked out" if part.name == layout.HEAD else "it is checked out",
        Why.SWITCHED_TO: "it has been checked out since, and its files would not go back with it",
        Why.ON_KEPT_BRANCH: "that branch has history that stays",
        Why.OLD_BRANCH_CHANGED: f"{_short_branch(verdict)} is no longer as it was",
        Why.IN_OPERATION: "someone else's merge or rebase is under way",
        Why.MOVED: f"{someone} has moved the repository since",
        Why.NAME_TAKEN: "a newer ref has part of its name",
        Why.MIXED: "someone else changed it during the same call; `git reflog` shows each step",
        Why.UNOBSERVED: f"tmfs could not see who changed it: {unseen}",
        Why.NOT_KEPT: "tmfs has no copy of some of its files",
    }[verdict.why]
    if verdict.why in (Why.BUILT_ON, Why.PUSHED) and plan.now.get(part) == verdict.changes[0].before:
        tip = _short(verdict.changes[-1].after)
        return f"commit {tip} of {_ref(part.name)} stays in the history, because {because}"
    return f"{_subject(plan, part)}, because {because}"


def _short_branch(verdict: Left) -> str:
    return _ref(reading.branch_of(verdict.changes[0].before) or layout.HEAD)


def _command(plan: GitPlan, part: Part, verdict: Left) -> str | None:
    """Only where it can lose no one else's work. History that stays needs none: the files hold the revert."""
    old = verdict.changes[0].before
    if (
        part.kind is PartKind.DIRECTORY
        and old
        and verdict.why is Why.OVERTAKEN
        and split(part.directory)[1] == b".git"
    ):
        path = _quoted(part.directory)
        return f"mv {path} {path}.new && tmfs recover {path}"
    git = _git_in(part.directory)
    if (
        part.kind is PartKind.REF
        and verdict.why is Why.NAME_TAKEN
        and old
        and part.name.startswith(layout.BRANCHES)
    ):
        name = part.name.removeprefix(layout.BRANCHES).replace(b"/", b"-") + b"-restored"
        return f"{git} branch {_quoted(name)} {old.decode()}"
    if verdict.why is Why.SWITCHED_TO and old and split(part.directory)[1] == b".git":
        return f"{git} reset --keep {old.decode()}"
    if verdict.why is not Why.UNOBSERVED:
        return None
    if part.kind is PartKind.STAGED:
        names = [p.name for p, v in plan.verdicts.items() if p[:2] == part[:2] and isinstance(v, Left)]
        return f"{git} reset -q -- {' '.join(_quoted(b':(top,literal)' + name) for name in sorted(names))}"
    return _ref_command(plan, part, old) if part.kind is PartKind.REF and not is_of_operation(part) else None


def _ref_command(plan: GitPlan, part: Part, old: bytes | None) -> str | None:
    """The command keeps what is staged, and leaves a branch alone if it has moved again."""
    git, head = _git_in(part.directory), Part(part.directory, PartKind.REF, layout.HEAD)
    present = returning = plan.now.get(head)
    if isinstance(verdict := plan.verdicts.get(head), Left):
        if verdict.why is not Why.UNOBSERVED:
            return None
        returning = verdict.changes[0].before
    branches = {reading.branch_of(present), reading.branch_of(returning)}
    own = [plan.verdicts.get(part._replace(name=branch)) for branch in branches if branch]
    # Any other ref may have been moved from another worktree.
    if part.name not in (layout.HEAD, *branches) or any(
        isinstance(v, Left) and v.why is not Why.UNOBSERVED for v in own
    ):
        return None
    name, target = _quoted(part.name), _quoted(reading.branch_of(old) or old or b"")
    index = (
        f"{git} read-tree -m -i HEAD {target} && "
        if old and part.name in (layout.HEAD, reading.branch_of(returning))
        else ""
    )
    if reading.branch_of(old):
        return f"{index}{git} symbolic-ref {name} {target}"
    expected = "" if part == head else " " + _quoted(plan.now.get(part, b""))
    return f"{index}{git} update-ref --no-deref {f'{name} {target}' if old else f'-d {name}'}{expected}"


def _git_in(directory: bytes) -> str:
    above, name = split(directory)
    if layout.is_outside(directory) or directory == b".git":
        return "git"
    return f"git -C {_quoted(above)}" if name == b".git" else f"git --git-dir={_quoted(directory)}"


def _quoted(word: bytes) -> str:
    return shlex.quote(os.fsdecode(word))


def _worktrees_outside(site: Site, plan: GitPlan) -> Iterator[Stays]:
    """A restore changes no file outside the workspace, so there a worktree's files are the user's to deal with."""
    for swap in plan.steps.swaps:
        verdict = plan.verdicts[Part(swap.directory, PartKind.DIRECTORY)]
        if not renewals.is_linked_worktree(swap.directory) or not isinstance(verdict, PutBack):
            continue
        own = site.git(swap.directory).directory
        named = (
            site.vault.read(swap.files.get(b"gitdir")) if swap.files else layout.read_file(f"{own}/gitdir")
        )
        tree = os.path.dirname(os.path.normpath(os.path.join(own, os.fsdecode(named.strip()))))
        if not named or within(tree, site.path):
            continue
        if swap.files is None and os.path.isdir(tree):
            yield Stays(
                swap.directory, f"the worktree's files stay in {printable(tree)}, outside the workspace"
            )
        elif swap.files and not os.path.lexists(tree):
            head = plan.now.get(Part(swap.directory, PartKind.REF, layout.HEAD)) or layout.HEAD
            start = (reading.branch_of(head) or head).removeprefix(layout.BRANCHES)
            command = f"{_git_in(layout.common_of(swap.directory))} worktree add -f {shlex.quote(tree)} {_quoted(start)}"
            yield Stays(
                swap.directory,
                f"the worktree's files were in {printable(tree)}, outside the workspace",
                command,
            )
