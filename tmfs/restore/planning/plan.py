"""A plan: a verdict for each path, with all else that a preview shows and a restore rests on."""

import hashlib
from typing import NamedTuple, TypeVar

from tmfs.agents.jobs import Job
from tmfs.capture.capturer import Snapshot
from tmfs.effects.detection import LeftBehind
from tmfs.errors import TmfsError
from tmfs.git.plans import GitPlan
from tmfs.ledger.restores import Reversal
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.planner.verdicts import AlreadyOut, Conflict, Left, PutBack, Verdict
from tmfs.restore.selection import Selection
from tmfs.restore.versions.past import Past
from tmfs.restore.versions.versions import File, Version
from tmfs.workspace.workspace import Workspace

_Stuck = TypeVar("_Stuck", Left, Conflict)


class Options(NamedTuple):
    """The flags of a restore."""

    mode: Mode = Mode.SAFE
    preserve_hand_edits: bool = False
    delete_new_ignored: bool = False
    require_effects_resolved: bool = False
    keep_git: bool = False
    markers: bool = False


class Plan:
    """What one restore would do. Making it changes nothing."""

    def __init__(
        self, workspace: Workspace, snapshot: Snapshot, past: Past, selection: Selection, options: Options
    ) -> None:
        self.workspace = workspace
        self.snapshot = snapshot
        self.past = past
        self.selection = selection
        self.options = options
        # By the paths as they are now.
        self.verdicts: dict[bytes, Verdict] = {}
        # Caches that go with the directory that they are in. Nothing keeps them.
        self.discarded: set[bytes] = set()
        self.git = GitPlan.empty()
        # The background jobs of the work that is taken out. They are stopped before any file changes.
        self.jobs: list[Job] = []
        self.notes: list[str] = []
        self.effects = LeftBehind()
        # A reason to refuse that has to do with no path.
        self.blocker: TmfsError | None = None

    @property
    def put_backs(self) -> list[PutBack]:
        """In the order of their destinations, so directories come before what is in them."""
        found = (verdict for verdict in self.verdicts.values() if isinstance(verdict, PutBack))
        return sorted(found, key=lambda verdict: (verdict.destination, verdict.path))

    @property
    def left(self) -> list[Left]:
        return self._distinct(Left)

    @property
    def conflicts(self) -> list[Conflict]:
        return self._distinct(Conflict)

    @property
    def reversals(self) -> list[Reversal]:
        return [
            v.reversal for v in self.verdicts.values() if isinstance(v, PutBack | AlreadyOut) and v.reversal
        ]

    def _distinct(self, kind: type[_Stuck]) -> list[_Stuck]:
        found = {(v.path, v.reason): v for v in self.verdicts.values() if isinstance(v, kind)}
        return [found[key] for key in sorted(found)]

    def outcome_at(self, path: bytes) -> Version:
        """What becomes of the file that is now at `path`."""
        verdict = self.verdicts.get(path)
        return verdict.version if isinstance(verdict, PutBack) else self.past.live(path)

    def overrule(self, put_back: PutBack, verdict: Left | Conflict) -> None:
        """Give a path another verdict. The rest of its unit gets the same."""
        self.verdicts[put_back.path] = verdict
        for other in self.put_backs if put_back.unit is not None else ():
            if other.unit == put_back.unit:
                self.verdicts[other.path] = verdict

    def fingerprint(self) -> bytes:
        """Differs if anything that a preview of this plan showed, or rested on, has changed."""
        selection, snapshot = self.selection, self.snapshot
        trees = [side.tree for side in selection.incoming or ()]
        subject = (
            selection.command,
            selection.what,
            selection.timeline,
            selection.paths,
            trees,
            self.options,
        )
        base = selection.work and selection.base.id
        # A job writes on until it is stopped. With one, what is taken out may grow, unless it is someone else's.
        jobs = [job.call.id for job in self.jobs]
        changes = [
            (v.path, v.destination, _identity(v.live) if v.forced or not jobs else None, _identity(v.version))
            for v in self.put_backs
        ]
        stuck = [conflict.path for conflict in self.conflicts], [left.path for left in self.left]
        files = (
            jobs or snapshot.tree,
            sorted(snapshot.repositories.items()),
            changes,
            stuck,
            self.git.steps.changes,
        )
        return hashlib.sha256(repr((subject, base, files, self.effects.declared)).encode()).digest()


def _identity(version: Version) -> object:
    return (version.kind, version.mode, version.content.key) if isinstance(version, File) else version
