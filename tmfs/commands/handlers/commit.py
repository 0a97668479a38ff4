"""`commit`, and the part of `adopt` that makes commits."""

import os

from tmfs.commands.callers import Caller
from tmfs.commands.context import Context
from tmfs.commands.render.text import BOLD, CYAN, DIM, YELLOW, Reply, Styled, plural
from tmfs.errors import TmfsError
from tmfs.git.as_user import Refused, UserGit
from tmfs.ledger.checkpoints import Checkpoint, Repositories
from tmfs.paths import ancestors
from tmfs.protocol.replies.review import CommitFacts, CommitReply, PassedOver
from tmfs.review.commits import CommitPlan, PlannedCommit, make_commit
from tmfs.review.fork_commits import ForkCommits
from tmfs.review.reading import reviewing
from tmfs.system import processes


def _users_git(context: Context, repositories: Repositories, top: bytes | None) -> UserGit:
    """The orchestrator's own environment is that of whoever started it, so Git never gets that."""
    if top is None or top not in repositories:
        raise TmfsError(
            "NOT_A_REPOSITORY", "This directory is in no Git repository.", "Run `git init` first."
        )
    if operation := repositories[top].operation:
        cause = f"A {operation} is under way, and a commit would become a part of it."
        raise TmfsError("GIT_BUSY", cause, "Finish or abort it first.")
    is_page = context.caller is Caller.HTTP
    environment = context.orchestrator.opener_environment if is_page else processes.environment(context.pid)
    if not environment:
        cause = "tmfs does not know your environment, from which Git takes your identity and keys."
        raise TmfsError("GIT_FAILED", cause, "Run `tmfs ui` in your terminal, and try again.")
    git = UserGit(os.path.join(context.workspace.path, os.fsdecode(top)), environment)
    git.check_ready()
    return git


def commit(
    context: Context, per_turn: bool = False, message: str | None = None, preview: bool = False
) -> Reply[CommitReply]:
    if message is not None and not message.strip():
        raise TmfsError("BAD_REQUEST", "The message is empty.", "Leave out -m to use the prompts.")
    turns, here = context.ledger.turns, context.workspace.relative(".", context.cwd) or b""
    session = context.session() if context.session_name is not None else None
    only = {turn.id for turn in turns.lineage(turns.position(session.timeline).turn)} if session else None
    with reviewing(context.project, context.workspace) as review:
        repositories = review.snapshot.repositories
        top = next((path for path in (here, *ancestors(here)) if path in repositories), None)
        git = _users_git(context, repositories, top)
        plan = CommitPlan(review, git, top or b"", only, not preview)
        planned = list(plan.commits(per_turn=per_turn, message=message))
    made: list[CommitFacts] = []
    kept_out: set[str] = set()
    for each in planned:  # The lock is not held, since hooks may take long, and may run tmfs.
        try:
            if preview:
                made.append(_facts(each, None))
            elif done := make_commit(git, each):
                made.append(_facts(each, done.id))
                kept_out.update(map(os.fsdecode, done.kept_out))
        except Refused as refusal:
            raise _stopped(context, each, made, refusal) from None
    context.workspace.capture()  # so that no later turn's work in Git is recorded together with these
    left = [PassedOver(path=os.fsdecode(path), reason=reason) for path, reason in plan.left.items()]
    mixed = list(map(os.fsdecode, plan.mixed))
    reply = Reply(CommitReply(commits=made, left=left, mixed=mixed, keptOut=sorted(kept_out)))
    _describe(reply, preview)
    return reply


def _facts(planned: PlannedCommit, id: str | None) -> CommitFacts:
    return CommitFacts(
        id=id,
        message=planned.message,
        turns=[turn.number for turn in planned.turns],
        paths=sorted(map(os.fsdecode, planned.files)),
    )


def _stopped(
    context: Context, planned: PlannedCommit, made: list[CommitFacts], refusal: Refused
) -> TmfsError:
    """A hook may print any file, so what it said stays out of an agent's log."""
    subject = planned.message.partition("\n")[0]
    lines = [
        f"Git did not commit {subject!r}."
        + (f" The {plural(len(made), 'commit')} before it stay." * bool(made)),
        "In a terminal, tmfs shows what Git said." if context.logged else refusal.output,
    ]
    error = TmfsError("COMMIT_FAILED", "\n".join(lines).strip(), "Put that right, and run the command again.")
    error.details["commits"] = made
    return error


def _describe(reply: Reply[CommitReply], preview: bool) -> None:
    data = reply.data
    if data["commits"]:
        reply.line(
            Styled(
                BOLD, f"{'It would make' if preview else 'Made'} {plural(len(data['commits']), 'commit')}:"
            )
        )
    else:
        reply.line("Nothing was committed." if data["left"] else "No agent's work is uncommitted.")
    reply.table(
        (
            (
                Styled(CYAN, (each["id"] or "")[:8]),
                plural(len(each["paths"]), "file"),
                each["message"].split("\n")[0],
            )
            for each in data["commits"]
        ),
        "  ",
    )
    if data["left"]:
        reply.line(
            Styled(
                YELLOW,
                "Left for `git add -p` (a new file needs `git add -N` first, and a binary one `git add`):",
            )
        )
        reply.table([(each["path"], Styled(DIM, each["reason"])) for each in data["left"]], "  ")
    for path in data["mixed"]:
        reply.line(
            f"In {path}, an agent rewrote lines that you had not committed. They go in as it left them."
        )
    for path in data["keptOut"]:
        reply.line(f"A hook staged all of {path}, which holds other work too. That was left out.")


def fork_commits(context: Context, head: Checkpoint, here: Repositories) -> ForkCommits | None:
    """None if the fork has made no commit. Its objects must have been copied to the workspace's repository."""
    git = _users_git(context, here, b"")
    row = context.ledger.workspaces.find(head.workspace)
    base = row and context.ledger.checkpoints.find(row.base)
    began, tip = base and base.repositories.get(b""), head.repositories.get(b"")
    if not (tip and tip.head and git.resolve(f"{tip.head}^{{commit}}")):
        return None
    return ForkCommits(git, tip.head, began.head if began else None)
