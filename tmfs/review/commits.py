"""Committing the agents' work. It changes HEAD and the index, and no file of the workspace."""

from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from tmfs.agents.authors import shorten
from tmfs.git.as_user import Blob, UserGit
from tmfs.ledger.turns import Turn
from tmfs.paths import join, within
from tmfs.restore.planner.history import History
from tmfs.restore.versions.content import InMemory
from tmfs.restore.versions.versions import File
from tmfs.review.adopted import before_rename, steps_through_forks
from tmfs.review.blame import names_of
from tmfs.review.drafts import Draft, Placed, Tangled
from tmfs.review.lines import text_of
from tmfs.review.reading import Review
from tmfs.review.steps import known_steps, turn_of
from tmfs.store.entry import LINK_MODE, Kind

_LINK = b"120000"
_LONGEST_SUBJECT = 72
# What some paths become, as Git names them. None removes one.
Files = dict[bytes, Blob | None]


class PlannedCommit(NamedTuple):
    """One commit, and what the index is to hold at the same paths once it has been made."""

    turns: list[Turn]
    message: str
    files: Files
    staged: Files


class CommitPlan:
    """What the agents have left uncommitted in the repository that holds the directory `top`."""

    def __init__(
        self, review: Review, git: UserGit, top: bytes, only: Container[int] | None, write: bool
    ) -> None:
        """`only` limits it to some turns. Without `write`, it adds no object to the repository."""
        self._review, self._git, self._top, self._only, self._write = review, git, top, only, write
        self._head, self._index = git.committed(), git.staged()
        self._files: dict[int, Files] = {}
        self._staged: dict[int, Files] = {}
        # Why the agents' work on each of these paths stays uncommitted.
        self.left: dict[bytes, str] = {}
        # The paths in which the agents rewrote lines that the user had not committed.
        self.mixed: list[bytes] = []
        changed = [
            join(top, path[len(git.prefix) :]) for path in git.changed_paths() if not path.endswith(b"/")
        ]
        histories = {history.track.path: history for history in map(review.now.history_of, changed)}
        for path, history in sorted(histories.items()):
            try:
                self._add(history)
            except Tangled as reason:
                self.left[path] = str(reason)

    def _add(self, history: History) -> None:
        def is_wanted(turn: int | None) -> bool:
            return turn is not None and (self._only is None or turn in self._only)

        if not any(is_wanted(row.turn) or row.restore for row in history.changes.values()):
            return
        every = list(steps_through_forks(self._review.now, history))
        steps = known_steps(every)
        agents = [s for s in every if is_wanted(turn_of(s)) and s.rows[-1].id in history.in_effect]
        own = [step for step in agents if steps and step.start >= steps[0].start]
        names = [name for name in names_of(history) if within(name, self._top)]
        if len(own) < len(agents):
            self.left[history.track.path] = (
                "tmfs has not kept every version of it, so earlier work may be left"
            )
        if not own or len(names) < len(names_of(history)):
            return
        in_effect, former = history.in_effect, []
        if found := before_rename(self._review.now, steps):
            older, steps = found
            in_effect = in_effect | older.in_effect
            former = [name for name in names_of(older) if within(name, self._top)]
            own = [s for s in steps if is_wanted(turn_of(s)) and s.rows[-1].id in in_effect]

        def draft_from(entries: Mapping[bytes, Blob]) -> Draft:
            return Draft(steps, self._in(entries, names + former), in_effect, history.in_effect_at)

        draft = draft_from(self._head)
        if not (series := draft.series(own)):
            return
        files = self._changes(draft.start, series)
        entries = [(self._head.get(path), self._index.get(path)) for path in map(self._git_path, names)]
        if all(committed == staged for committed, staged in entries):
            staged = files
        else:
            other = draft_from(self._index)
            staged = self._changes(other.start, other.series(own)) if other.start else {}
        # What becomes of the former names is in their own histories.
        paths = set(map(self._git_path, names))
        for planned, changes in ((self._files, files), (self._staged, staged)):
            for turn, each in changes.items():
                if kept := {path: blob for path, blob in each.items() if path in paths}:
                    planned.setdefault(turn, {}).update(kept)
        self.mixed += [history.track.path] * draft.is_mixed

    def _git_path(self, path: bytes) -> bytes:
        return self._git.prefix + path[len(self._top) :].lstrip(b"/")

    def _in(self, entries: Mapping[bytes, Blob], names: list[bytes]) -> Placed | None:
        """The file under the newest of its names that HEAD or the index has."""
        name = next((name for name in names if self._git_path(name) in entries), None)
        if name is None:
            return None
        mode, id = entries[path := self._git_path(name)]
        content = self._git.read(path, id, filtered=mode != _LINK)
        if mode == _LINK:
            return Placed(name, File(Kind.LINK, LINK_MODE, InMemory(content)))
        if b"\r\n" not in content and b"\r\n" in (text_of(self._review.now.live(names[0])) or b""):
            # Git may take the carriage returns off as it adds a file, and not put them back in a checkout.
            on_disk = content.replace(b"\n", b"\r\n")
            content = on_disk if self._git.hash(path, on_disk, filtered=True, write=False) == id else content
        return Placed(name, File(Kind.FILE, int(mode, 8) & 0o777, InMemory(content)))

    def _changes(self, last: Placed | None, series: dict[int, Placed | None]) -> dict[int, Files]:
        changes: dict[int, Files] = {}
        for turn, now in series.items():
            changes[turn] = {self._git_path(last.path): None} if last else {}
            if last := now:
                path, is_link = self._git_path(last.path), last.file.kind is Kind.LINK
                id = self._git.hash(path, last.file.content.whole(), filtered=not is_link, write=self._write)
                changes[turn][path] = Blob(_LINK if is_link else b"100%o" % last.file.mode, id)
        return changes

    def commits(self, *, per_turn: bool, message: str | None) -> Iterator[PlannedCommit]:
        ids, waiting = sorted(self._files), sorted(self._staged)
        for group in [[id] for id in ids] if per_turn else [ids] * bool(ids):
            turns = list(filter(None, map(self._review.ledger.turns.turn, group)))
            due = [id for id in waiting if id <= group[-1] or group[-1] == ids[-1]]
            waiting = waiting[len(due) :]
            files = {path: blob for id in group for path, blob in self._files[id].items()}
            staged = {path: blob for id in due for path, blob in self._staged[id].items()}
            yield PlannedCommit(turns, _message(turns, message, per_turn), files, staged)


def _message(turns: list[Turn], given: str | None, per_turn: bool) -> str:
    """The ledger holds prompts with their secrets taken out."""
    prompts = [turn.prompt.strip().replace("\0", "") or f"Turn {turn.number}" for turn in turns]
    prompts = prompts or ["The work of an agent"]
    if given is not None:
        return f"{given}\n\n{prompts[0]}" if per_turn else given
    first, _, rest = prompts[0].partition("\n")
    subject = shorten(first, _LONGEST_SUBJECT)
    if len(prompts) > 1:
        return "\n".join([subject, "", *(f"- {shorten(prompt, 200)}" for prompt in prompts)])
    return f"{subject}\n\n{prompts[0] if len(first) > _LONGEST_SUBJECT else rest.strip()}".strip()


class Made(NamedTuple):
    """A new commit, and the paths at which a hook staged other work, which was taken out again."""

    id: str
    kept_out: list[bytes]


def make_commit(git: UserGit, planned: PlannedCommit) -> Made | None:
    """None if Git's filters leave nothing to commit."""
    with git.spare_index() as index:
        git.put(planned.files, index)
        if not git.differs_from_head(index):
            return None
        meant, unstaged = git.staged(index), git.unstaged_paths(index)
        message = planned.message.encode(errors="replace")
        git.run("commit", "-q", "--cleanup=whitespace", "-F", "-", input=message, index=index)
        head = git.committed()
        # A hook's `git add` takes the whole file on disk, with the user's edits and those of later turns.
        if kept_out := {path: meant.get(path) for path in unstaged if head.get(path) != meant.get(path)}:
            git.put(kept_out, index)
            git.amend(index)
            head = git.committed()
    # A hook may have changed what was committed, and the index is to match that.
    git.put(
        {
            path: head.get(path) if planned.files.get(path, ()) == blob else blob
            for path, blob in planned.staged.items()
        }
    )
    return Made((git.resolve("HEAD") or b"").decode(), sorted(kept_out))
