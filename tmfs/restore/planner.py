"""Working out, path by path, what taking an aim's work out leaves."""

import os
from collections import defaultdict
from contextlib import closing

from tmfs.agents.authors import Authors
from tmfs.capture.capturer import Snapshot
from tmfs.errors import TmfsError
from tmfs.git.ignore_rules import Rules
from tmfs.ledger.events import PRESERVED, Op, Was
from tmfs.ledger.writes import Evidence, WriteRow
from tmfs.paths import ancestors, in_git_directory, join, split, within
from tmfs.restore import guards
from tmfs.restore.aims import Aim
from tmfs.restore.incoming import merge_incoming
from tmfs.restore.merge import Merger
from tmfs.restore.past import Unknown, Version, version_of
from tmfs.restore.plan import DRIFT, MERGE_CONFLICT, Conflict, Options, Plan
from tmfs.restore.spans import Role, Span, surviving_spans, without_taken
from tmfs.store import trees
from tmfs.store.entry import Entry, Kind
from tmfs.system import files
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

_IGNORE_FILE = b".gitignore"


def make_plan(project: Project, workspace: Workspace, snapshot: Snapshot, aim: Aim, options: Options) -> Plan:
    plan = Plan(project, workspace, snapshot, aim, options)
    with closing(Merger(workspace.engine, project.scratch)) as merger:
        _Planner(plan, merger).run()
    return plan


class _Planner:
    def __init__(self, plan: Plan, merger: Merger) -> None:
        self._plan = plan
        self._aim = plan.aim
        self._past = plan.past
        self._workspace = plan.workspace
        self._engine = plan.workspace.engine
        self._merger = merger
        self._authors = Authors(plan.workspace.ledger)
        self._ignored: set[bytes] = set()
        self._rules_changed = False

    def run(self) -> None:
        plan, aim = self._plan, self._aim
        history: dict[bytes, list[WriteRow]] = defaultdict(list)
        for row in self._workspace.ledger.writes.since(aim.base.captured):
            # In one path's history, what came before the first write that is taken out stays.
            if aim.whole or row.path in history or aim.role_of(row) is Role.TAKEN:
                history[row.path].append(row)
        differing, pruned = {}, aim.base.captured < self._workspace.ledger.record.read().horizon
        if aim.whole:
            differing = {c.path: c for c in trees.diff(self._engine, plan.snapshot.tree, aim.base.tree)}
            self._check_selection(history)
        self._rules_changed = any(split(path)[1] == _IGNORE_FILE for path in history)

        for path in sorted({*history, *differing}):
            if not path or not any(within(path, selected) for selected in aim.paths):
                continue
            rows = history.get(path, [])
            if in_git_directory(path):
                self._note_repository(path, rows)
            elif any(self._past.is_ignored_in(tree, path) for tree in (plan.snapshot.tree, aim.base.tree)):
                self._settle_ignored(path, rows)
            elif not aim.whole:
                self._settle(path, rows, self._past.before(rows[0]))
            elif path in differing:
                goal = version_of(trees.lookup(self._engine, aim.base.tree, path))
                # Where the first rows were pruned, nobody can say whose the change was.
                unexplained = pruned and rows and self._past.before(rows[0]) != goal
                self._settle(path, [] if unexplained else rows, goal)
        if aim.incoming:
            merge_incoming(plan, self._merger, *aim.incoming)
        guards.check_open_files(plan, self._ignored)
        guards.check_staged(plan)
        plan.make_consistent()
        guards.check_repositories(plan)
        guards.check_effects(plan)

    def _check_selection(self, history: dict[bytes, list[WriteRow]]) -> None:
        for path in self._aim.paths:
            sides = (self._plan.snapshot.tree, self._aim.target.tree)
            if path not in history and not any(trees.lookup(self._engine, tree, path) for tree in sides):
                raise TmfsError(
                    "PATH_NOT_FOUND",
                    f"{os.fsdecode(path)!r} is neither in {self._aim.target.name} nor in the workspace.",
                    f"Look in .tm/checkpoints/{self._aim.target.name}/ for its name.",
                    [os.fsdecode(path)],
                )

    def _settle(self, path: bytes, rows: list[WriteRow], goal: Version) -> None:
        """`goal` is what the path held before the first of `rows`."""
        plan, mode = self._plan, self._plan.options.mode
        live = self._past.live(path)
        if live == goal:
            return
        if goal is None and self._rules_changed and self._was_ignorable(path, live):
            self._settle_ignored(path, rows)
            return
        if isinstance(goal, Unknown) or isinstance(live, Unknown):
            plan.want(path, goal)
            return
        spans = self._spans(rows, goal) if rows else [Span(Role.DRIFT, goal, live, [])]
        drift = [span for span in spans if span.role is Role.DRIFT]
        if all(span.role is Role.TAKEN for span in spans):
            plan.want(path, goal)
        elif not self._aim.whole and not any(span.role is Role.TAKEN for span in spans):
            return  # an earlier restore has taken it out already
        elif drift and plan.options.preserve_hand_edits:
            plan.left[path] = f"edited by {self._who(drift)}"
        elif mode == "force":
            plan.want(path, goal)
        elif drift and mode == "safe":
            plan.conflicts[path] = Conflict(DRIFT, f"changed by {self._who(drift)}")
        elif not isinstance(merged := without_taken(self._merger, spans, live), Unknown):
            plan.want(path, merged)
        elif drift or self._aim.surgical:
            others = [span for span in spans if span.role is not Role.TAKEN]
            plan.conflicts[path] = Conflict(
                MERGE_CONFLICT, f"{merged.reason}; also changed by {self._who(others)}"
            )
        else:
            plan.want(path, goal)

    def _spans(self, rows: list[WriteRow], goal: Version) -> list[Span]:
        if all(self._aim.role_of(row) is Role.TAKEN for row in rows):
            return []  # the usual case, in which no version in between matters
        return surviving_spans(self._past, rows, self._aim.role_of, goal)

    def _who(self, spans: list[Span]) -> str:
        names = dict.fromkeys(self._authors.describe(row) for span in spans for row in span.rows)
        return "; ".join(list(names)[-3:]) or "someone tmfs could not see"

    def _settle_ignored(self, path: bytes, rows: list[WriteRow]) -> None:
        """No checkpoint holds an ignored file. It goes back only as far as the ledger vouches for it."""
        plan, aim = self._plan, self._aim
        if not any(aim.role_of(row) is Role.TAKEN for row in rows) and not self._forced(rows):
            return
        first = rows[0].before
        if path in self._plan.preserved and first.was is not Was.STORED:
            if first == PRESERVED:
                top = min((p for p in (path, *ancestors(path)) if p in self._plan.preserved), key=len)
                plan.not_kept[top] = PRESERVED.data.decode()
            return
        # New ignored files stay. One that a restore brought back is not new.
        if first.was is Was.ABSENT and not plan.options.delete_new_ignored and rows[0].restore is None:
            return
        goal = self._past.before(rows[0])
        if isinstance(goal, Unknown):
            plan.want(path, goal)
            return
        if self._past.live(path) == goal:
            return
        self._ignored.add(path)
        spans = self._spans(rows, goal)
        others = [span for span in spans if span.role is not Role.TAKEN]
        if self._forced(rows):
            plan.want(path, goal)
        elif spans and len(others) == len(spans):
            return
        elif drift := [span for span in others if span.role is Role.DRIFT or aim.surgical]:
            plan.left[path] = f"ignored, and since written by {self._who(drift)}"
        elif self._changed_unseen(path, rows[-1]):
            plan.left[path] = "ignored, and since written by someone tmfs could not see"
        else:
            plan.want(path, goal)
            if goal is None and rows[0].evidence == Evidence.TURN:
                self._remove_contents(path)

    def _forced(self, rows: list[WriteRow]) -> bool:
        """Force reaches others' ignored files only if they were asked for, by path or by flag."""
        aim, options = self._aim, self._plan.options
        asked = aim.paths != (b"",) or (
            options.delete_new_ignored and bool(rows) and rows[0].before.was is Was.ABSENT
        )
        return bool(rows) and aim.whole and options.mode == "force" and asked

    def _changed_unseen(self, path: bytes, last: WriteRow) -> bool:
        """Whether it changed while nothing was recording, which no scan looks for among ignored files."""
        live = self._past.live(path)
        if not isinstance(live, Entry) or live.is_directory:
            return False
        seen = self._workspace.ledger.checkpoints.first_including(last.id)
        status = files.lstat_or_none(path, self._workspace.root)
        # An open file's row is written at its first write after each checkpoint.
        return bool(seen and status and status.st_ctime > seen.time)

    def _remove_contents(self, path: bytes) -> None:
        """With no mount, one row stands for a new ignored directory and all in it."""
        live = self._past.live(path)
        if isinstance(live, Entry) and live.is_directory:
            for name in files.list_directory(self._workspace.root, path):
                if name != b".git" and (inside := join(path, name)) not in self._plan.preserved:
                    self._ignored.add(inside)
                    self._plan.want(inside, None)
                    self._remove_contents(inside)

    def _was_ignorable(self, path: bytes, live: Version) -> bool:
        """Whether the rules of the target would have ignored a file that today's rules do not."""
        rules, directory = Rules(), b""
        names = path.split(b"/")
        for depth, name in enumerate(names, 1):
            entry = trees.lookup(self._engine, self._aim.base.tree, join(directory, _IGNORE_FILE))
            if entry is not None and entry.kind is Kind.FILE:
                rules = rules.adding(self._engine.read(entry.id))
            if rules.ignore(name, depth < len(names) or (isinstance(live, Entry) and live.is_directory)):
                return True
            rules, directory = rules.inside(name), join(directory, name)
        return False

    def _note_repository(self, path: bytes, rows: list[WriteRow]) -> None:
        if split(path)[1] == b".git" and rows and rows[-1].op in (Op.RMDIR, Op.UNLINK, Op.MOVE):
            self._plan.left[path] = (
                f"no restore touches a .git; `tmfs recover {os.fsdecode(path)}` brings it back"
            )
