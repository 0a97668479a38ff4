"""Comparing Git directories with what the ledger has of them, at a cost that follows what was written."""

import os
import stat
import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tmfs.git import layout, reading
from tmfs.git.authorship import Witnesses
from tmfs.git.program import Git, GitFailed
from tmfs.git.vault import Vault
from tmfs.ledger.git_history import BROKEN, WHOLE, GitChange, GitHistory, Part, PartKind, Recorded
from tmfs.ledger.writes import WriteRow
from tmfs.paths import ancestors, join
from tmfs.store.engine import ContentChanged
from tmfs.system import files

MEANING = (PartKind.REF, PartKind.STAGED, PartKind.STASH, PartKind.FLAGS)
# As a list of written names, this has all of a Git directory read again.
EVERYTHING = frozenset({b""})

_SIGNATURE = struct.Struct("<QqqI")
# The detail of a `.git` that only names a Git directory somewhere else.
POINTER = b"pointer"
_OWN_REFS = (b"refs/dsh-tm/", b"refs/prefetch/")


class Site(NamedTuple):
    """A workspace, as far as its repositories are concerned."""

    root: int
    path: str
    history: GitHistory
    vault: Vault
    ref_prefix: str

    def git(self, directory: bytes) -> Git:
        return Git(os.path.join(self.path, os.fsdecode(directory)))


def signature(status: os.stat_result) -> bytes:
    """Without the ctime, which a new hard link changes."""
    return _SIGNATURE.pack(status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode)


class Survey:
    """One look at some Git directories. It gathers what it finds, and writes nothing to the ledger."""

    def __init__(self, site: Site, witnesses: Witnesses, *, reread: bool = False) -> None:
        """With `reread`, every file is kept again, which mends a damaged copy."""
        self._reread = reread
        self._site = site
        self._history = site.history
        self._witnesses = witnesses
        self.known = site.history.directories()
        self.parts: dict[Part, Recorded | None] = {}
        self.changes: list[GitChange] = []
        # Kept files that no row will name any more.
        self.released: list[bytes] = []
        # The directories that were made, removed, replaced or broken, with the writes that did it.
        self._renewed: dict[bytes, list[WriteRow]] = {}
        self._moved_refs: set[Part] = set()

    def look_under(
        self, top: bytes, written: Collection[bytes], *, is_new: bool, replaced: Collection[bytes]
    ) -> None:
        """Look at a `.git` and the Git directories in it. `written` are paths from the workspace's root.

        `is_new` says that it was not there at the last capture. Each in `replaced` is known to be another.
        """
        directories = {top, *(known for known in self.known if known.startswith(top + b"/"))}
        if any(path == top or path[len(top) + 1 :].startswith(layout.NESTS) for path in written):
            directories.update(self._inner_directories(top))
        names: dict[bytes, set[bytes]] = {directory: set() for directory in sorted(directories)}
        for path in written:
            owner = next(above for above in (path, *ancestors(path)) if above in names)
            names[owner].add(path[len(owner) + 1 :])
        for directory, own in names.items():
            outer = [above for above in ancestors(directory) if above in names]
            if (
                top in written
                or any(above in self._renewed for above in outer)
                or directory not in self.known
            ):
                own.add(b"")
            made = directory in replaced or self._witnesses.saw_made(directory)
            made |= any(above in self._renewed for above in outer)
            made |= directory not in self.known and (top in self.known or is_new)
            self._look_at(directory, own, names.keys(), made=made)

    def _inner_directories(self, top: bytes) -> list[bytes]:
        try:
            return list(layout.inner_directories(self._site.root, top))
        except PermissionError:
            return []  # reading the directory itself reports it

    def look_outside(self, directory: bytes) -> None:
        """A repository that lies outside the workspace is read so that a restore can say what it leaves."""
        try:
            meaning, state = self._read_meaning(directory, refs=True), Recorded(WHOLE)
        except GitFailed as failure:
            meaning, state = None, Recorded(BROKEN, failure.problem.encode())
        self.parts[Part(directory, PartKind.DIRECTORY)] = state
        if meaning is not None:
            self._take_meaning(directory, meaning, MEANING, log=directory in self.known)

    def forget_outside(self, present: bytes | None) -> None:
        """The workspace is in another repository only for as long as it has none of its own."""
        for directory in filter(layout.is_outside, self.known.keys() - {present or b""}):
            self.parts |= dict.fromkeys(self._history.values(directory, PartKind.DIRECTORY, *MEANING))

    def _look_at(self, directory: bytes, names: set[bytes], others: Collection[bytes], *, made: bool) -> None:
        old = self.known.get(directory)
        if old and not made:
            self._take_modes(directory, names)
        names = {name for name in names if not layout.is_passing(name)}
        is_trusted = old is not None and not made and (old.value == WHOLE or not names)
        kinds = self._stale_kinds(directory, names) if is_trusted else MEANING
        state, meaning = self._read(directory, kinds) if kinds else (old, None)
        if state != old:
            self.parts[Part(directory, PartKind.DIRECTORY)] = state
        # A `.git` that is a file has nothing but its content, so any write to it replaces it.
        is_rewritten = bool(state and state.detail == POINTER and self._witnesses.on(directory, b""))
        renewed = made or is_rewritten or (state and state.value) != (old and old.value)
        # One that tmfs only now comes across has no changes, just a present state.
        log = old is not None or made
        if renewed and (old or state):
            names = set(EVERYTHING)
            if log:
                self._note_renewal(directory, old, state)
        if meaning is not None:
            self._take_meaning(directory, meaning, kinds, log=log)
        self._take_files(directory, names, others, renewed=renewed, log=log)

    def _stale_kinds(self, directory: bytes, names: set[bytes]) -> tuple[PartKind, ...]:
        """The kinds of part that writes to those names may have changed."""
        telling = {name for name in names if not self._witnesses.only_tidied(directory, name)}
        if any(self._is_vital(directory, name) for name in telling):
            return MEANING
        common = layout.common_of(directory)
        shares_moved_refs = common != directory and any(ref.directory == common for ref in self._moved_refs)
        is_whole = self.known[directory].value == WHOLE
        return (
            (PartKind.STAGED, PartKind.FLAGS)
            if is_whole and (shares_moved_refs or layout.INDEX in telling)
            else ()
        )

    def _is_vital(self, directory: bytes, name: bytes) -> bool:
        """Whether a write to this name may have changed the refs, or broken the repository."""
        if name.startswith(b"objects"):
            return not os.access(join(directory, name), os.R_OK, dir_fd=self._site.root)
        return not name or layout.holds_refs(name) or name in (*layout.CONFIGS, b"commondir")

    def _read(
        self, directory: bytes, kinds: Collection[PartKind]
    ) -> tuple[Recorded | None, dict[Part, bytes] | None]:
        """The directory's state, and what it means if that can be read."""
        try:
            if (status := files.lstat_or_none(directory, self._site.root)) is None:
                return None, {}
            if not stat.S_ISDIR(status.st_mode):
                return Recorded(WHOLE, POINTER), {}
            return Recorded(WHOLE), self._read_meaning(directory, refs=PartKind.REF in kinds)
        except GitFailed as failure:
            return Recorded(BROKEN, failure.problem.encode()), None
        except PermissionError as error:
            return Recorded(BROKEN, str(error.strerror).encode()), None

    def _read_meaning(self, directory: bytes, *, refs: bool) -> dict[Part, bytes]:
        git, meaning = self._site.git(directory), dict[Part, bytes]()
        if refs:
            own = (*_OWN_REFS, self._site.ref_prefix.encode() + b"/")
            is_linked = layout.common_of(directory) != directory
            for name, value in reading.references(git).items():
                is_shared = name.startswith(b"refs/") and not name.startswith(layout.WORKTREE_REFS)
                if name.startswith(own) or (is_linked and is_shared):
                    continue
                if name != layout.STASH:
                    meaning[Part(directory, PartKind.REF, name)] = value
                elif entries := reading.encode_stash(reading.stash(git)):
                    meaning[Part(directory, PartKind.STASH)] = entries
        for path, value in reading.staged(git, reading.head_commit(git)).items():
            meaning[Part(directory, PartKind.STAGED, path)] = value
        if flags := reading.flags(git):
            meaning[Part(directory, PartKind.FLAGS)] = self._site.vault.put(flags).encode()
        return meaning

    def _note_renewal(self, directory: bytes, old: Recorded | None, state: Recorded | None) -> None:
        outer = (self._renewed[above] for above in ancestors(directory) if above in self._renewed)
        rows = self._renewed[directory] = self._witnesses.of_directory(directory) or next(outer, [])
        part = Part(directory, PartKind.DIRECTORY)
        self.changes += self._witnesses.signed(part, old and old.value, state and state.value, rows)

    def _take_meaning(
        self, directory: bytes, new: dict[Part, bytes], kinds: Collection[PartKind], *, log: bool
    ) -> None:
        old = self._history.values(directory, *kinds)
        differing = sorted({part for part, _ in old.items() ^ new.items()})
        self.parts |= {part: Recorded(new[part]) if part in new else None for part in differing}
        self._moved_refs.update(part for part in differing if part.kind is PartKind.REF)
        if not log or not differing:
            return
        witnesses = self._witnesses
        of_index = self._index_writes(directory)
        for part in differing:
            if part.kind is PartKind.REF:
                rows = witnesses.of_ref(directory, part.name)
            elif part.kind is PartKind.STASH:
                rows = witnesses.on(directory, b"logs/" + layout.STASH) or witnesses.of_ref(
                    directory, layout.STASH
                )
            else:
                rows = of_index
            self.changes += witnesses.signed(
                part, old.get(part), new.get(part), rows or self._renewed.get(directory, [])
            )

    def _index_writes(self, directory: bytes) -> list[WriteRow]:
        """What counts as staged also changes when HEAD's commit does, with no write to the index."""
        head = Part(directory, PartKind.REF, layout.HEAD)
        recorded = self.parts.get(head) or self._history.parts(*head).get(layout.HEAD)
        branch = reading.branch_of(recorded.value if recorded else None) or b""
        moved = self._moved_refs & {head, Part(layout.common_of(directory), PartKind.REF, branch)}
        rows = [row for ref in moved for row in self._witnesses.of_ref(ref.directory, ref.name)]
        return rows + self._witnesses.on(directory, layout.INDEX)

    def _take_files(
        self, directory: bytes, names: set[bytes], others: Collection[bytes], *, renewed: bool, log: bool
    ) -> None:
        old: dict[Part, Recorded] = {}
        live: dict[bytes, os.stat_result] = {}
        for name in names:
            if not any(above in names for above in ancestors(name)):
                for kind in (PartKind.SETTING, PartKind.FILE):
                    known = self._history.parts(directory, kind, name)
                    old |= {Part(directory, kind, each): recorded for each, recorded in known.items()}
                live.update(self._walk(directory, name, others))
        present = {_part_of(directory, name): status for name, status in live.items()}
        for part in sorted(old.keys() | present.keys()):
            was, status = old.get(part), present.get(part)
            if not renewed and was and status and self._is_unchanged(part.name, was, status, names):
                continue
            now = self._keep(part, status) if status else None
            self.parts[part] = now
            before, after = was and was.value, now and now.value
            if renewed and before:  # all that the old directory held, so that it can be made again
                self.changes.append(GitChange(part._replace(kind=PartKind.FILE), before, None))
            is_logged = part.kind is PartKind.SETTING or (
                not renewed and not now and layout.is_object(part.name)
            )
            if is_logged and log and before != after:
                rows = self._witnesses.any_on(directory, part.name) or self._renewed.get(directory, [])
                self.changes += self._witnesses.signed(part, before, after, rows)
            elif before and not renewed:
                self.released.append(before)

    def _is_unchanged(self, name: bytes, was: Recorded, status: os.stat_result, written: set[bytes]) -> bool:
        if self._reread:
            return False
        return layout.is_object(name) or (name not in written and was.detail == signature(status))

    def _keep(self, part: Part, status: os.stat_result) -> Recorded | None:
        path = join(part.directory, part.name) if part.name else part.directory
        unchanging = layout.is_object(part.name) or part.name == layout.INDEX
        try:
            kept = self._site.vault.keep(self._site.root, path, status, unchanging=unchanging)
        except (FileNotFoundError, ContentChanged):
            return None  # that write has a row of its own, for the next capture
        return Recorded(kept.encode(), signature(status))

    def _walk(
        self, directory: bytes, name: bytes, others: Collection[bytes]
    ) -> Iterator[tuple[bytes, os.stat_result]]:
        """The files at or below a name, but for those of other Git directories."""
        path = join(directory, name) if name else directory
        if layout.is_passing(name) or (name and path in others):
            return
        try:
            status = files.lstat_or_none(path, self._site.root)
            below = layout.listing(self._site.root, path) if status and stat.S_ISDIR(status.st_mode) else {}
        except PermissionError:
            return  # Git cannot read it either, so the directory counts as broken, with all its files kept
        if status and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            yield name, status
        for each in below:
            yield from self._walk(directory, join(name, each), others)

    def _take_modes(self, directory: bytes, names: set[bytes]) -> None:
        for name in sorted(names):
            rows = self._witnesses.mode_changes(directory, name)
            is_kept_whole = layout.is_setting(name) and not layout.is_passing(name)
            if not rows or (is_kept_whole and not stat.S_ISDIR(rows[0].before.mode)):
                continue
            try:
                status = files.lstat_or_none(rows[0].path, self._site.root)
            except PermissionError:
                continue  # the directory is then broken, and goes back whole
            before = stat.S_IMODE(rows[0].before.mode)
            if status and (after := stat.S_IMODE(status.st_mode)) != before:
                part = Part(directory, PartKind.MODE, name)
                self.changes += self._witnesses.signed(part, b"%o" % before, b"%o" % after, rows)


def _part_of(directory: bytes, name: bytes) -> Part:
    return Part(directory, PartKind.SETTING if layout.is_setting(name) else PartKind.FILE, name)
