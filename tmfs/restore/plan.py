"""A plan: the paths that a restore would change, those that stop it, and those that it leaves."""

import hashlib
import os
from typing import NamedTuple

from tmfs.capture.capturer import Snapshot
from tmfs.effects.detection import LeftBehind
from tmfs.errors import TmfsError
from tmfs.paths import ancestors, join, printable, split
from tmfs.restore.aims import Aim
from tmfs.restore.past import OMITTED, Past, Unknown, Version, version_of
from tmfs.store import trees
from tmfs.store.entry import Entry, Kind
from tmfs.store.trees import Change
from tmfs.system import files
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

DRIFT = "WORKSPACE_DRIFT"
MERGE_CONFLICT = "RESTORE_MERGE_CONFLICT"
IN_THE_WAY = "RESTORE_CONFLICT"

_REFUSALS = {
    DRIFT: (
        "This would destroy changes that the agent did not make:",
        "Add --merge to keep them line by line, --preserve-hand-edits to keep those files whole, "
        "or --force to overwrite them (the rescue checkpoint keeps a copy).",
    ),
    MERGE_CONFLICT: (
        "These files cannot be merged:",
        "Add --preserve-hand-edits to keep hand-edited files whole, "
        "or --force to overwrite them (the rescue checkpoint keeps a copy).",
    ),
    IN_THE_WAY: ("Something that tmfs must not remove is in the way:", "Move it aside, and try again."),
}
_MOST_NAMED = 20


class Options(NamedTuple):
    mode: str = "safe"
    preserve_hand_edits: bool = False
    delete_new_ignored: bool = False
    require_effects_resolved: bool = False


class Conflict(NamedTuple):
    code: str
    why: str


class Plan:
    def __init__(
        self, project: Project, workspace: Workspace, snapshot: Snapshot, aim: Aim, options: Options
    ) -> None:
        self.preserved = project.preserved
        self.workspace = workspace
        self.snapshot = snapshot
        self.aim = aim
        self.options = options
        self.past = Past(workspace, snapshot, project.quarantine)
        self._changes: dict[bytes, Change] = {}
        self.conflicts: dict[bytes, Conflict] = {}
        # Paths that stay as they are although the aim covers them, and why.
        self.not_kept: dict[bytes, str] = {}
        self.left: dict[bytes, str] = {}
        self.notes: list[str] = []
        self.effects = LeftBehind()
        # A reason to refuse that has to do with no path.
        self.blocker: TmfsError | None = None

    @property
    def changes(self) -> list[Change]:
        """From the live version to the wanted one, parents first."""
        return [self._changes[path] for path in sorted(self._changes)]

    def want(self, path: bytes, version: Version) -> None:
        live = self.past.live(path)
        if isinstance(version, Unknown):
            self.not_kept[path] = version.reason
        elif isinstance(live, Unknown) and (version is None or live == OMITTED):
            self.left[path] = live.reason
        elif isinstance(live, Unknown):
            self.conflicts[path] = Conflict(IN_THE_WAY, f"{live.reason}, so tmfs cannot keep a copy of it")
        elif live != version:
            self._changes[path] = Change(path, live, version)
        else:
            self._changes.pop(path, None)

    def outcome_at(self, path: bytes) -> Version:
        return self._changes[path].after if path in self._changes else self.past.live(path)

    def drop(self, path: bytes) -> None:
        del self._changes[path]

    def make_consistent(self) -> None:
        """See that each wanted path has a directory to be in, and that no directory goes with anything in it."""
        for change in self.changes:
            if change.after is not None:
                self._provide_parents(change.path)
        for change in reversed(self.changes):
            if (
                change.before
                and change.before.is_directory
                and not (change.after and change.after.is_directory)
            ):
                self._check_emptied(change)

    def _provide_parents(self, path: bytes) -> None:
        for parent in ancestors(path):
            live, planned = self.past.live(parent), self._changes.get(parent)
            final = planned.after if planned else live
            if isinstance(final, Entry) and final.is_directory:
                return
            if final is not None:
                self.conflicts[parent] = Conflict(
                    IN_THE_WAY, f"not a directory, and {printable(path)} goes in it"
                )
                return
            if isinstance(live, Entry) and live.is_directory:
                self.drop(parent)
                continue
            old = version_of(trees.lookup(self.workspace.engine, self.aim.target.tree, parent))
            self.want(
                parent, old if isinstance(old, Entry) and old.is_directory else Entry(Kind.DIRECTORY, 0o755)
            )

    def _check_emptied(self, change: Change) -> None:
        try:
            with files.directory_at(self.workspace.root, change.path) as directory:
                inside = [join(change.path, name) for name in files.list_directory(directory)]
        except OSError as error:
            self.conflicts[change.path] = Conflict(DRIFT, f"changed just now ({error.strerror})")
            return
        staying = [
            path for path in inside if path not in self._changes or self._changes[path].after is not None
        ]
        if staying and change.after is None:
            self.drop(change.path)
        elif staying and not any(path in self.conflicts for path in staying):
            name = printable(split(staying[0])[1])
            self.conflicts[change.path] = Conflict(IN_THE_WAY, f"a file belongs here, and it holds {name}")

    def refusal(self) -> TmfsError | None:
        if self.blocker:
            return self.blocker
        for code, (cause, hint) in _REFUSALS.items():
            if paths := sorted(path for path, conflict in self.conflicts.items() if conflict.code == code):
                lines = [f"  {printable(path)}: {printable(self.conflicts[path].why)}" for path in paths]
                if len(lines) > _MOST_NAMED:
                    lines[_MOST_NAMED:] = [f"  and {len(lines) - _MOST_NAMED} more"]
                cause = "\n".join([cause, *lines, "Nothing was changed."])
                return TmfsError(code, cause, hint, map(os.fsdecode, paths))
        return None

    def fingerprint(self) -> bytes:
        """Differs if anything that a preview of this plan showed, or rested on, has changed."""
        aim, snapshot = self.aim, self.snapshot
        subject = (aim.what, aim.timeline, aim.base.id, aim.paths, aim.whole, aim.incoming, self.options)
        files = (snapshot.tree, sorted(snapshot.repositories.items()), self.changes, sorted(self.conflicts))
        return hashlib.sha256(repr((subject, files, self.effects.declared)).encode()).digest()
