"""Whose a change to a repository is, from the ledger's writes to the files that Git stores it in."""

import functools
import os
from collections.abc import Callable, Iterable

from tmfs.git import layout, reading
from tmfs.ledger.events import Op
from tmfs.ledger.git_history import GitChange, How, Part, PartKind
from tmfs.ledger.writes import Author, WriteRow

# These rewrite the index or the refs, and change nothing of what they mean.
_TIDYING = frozenset(
    {"status", "diff", "describe", "gc", "pack-refs", "maintenance", "repack", "prune", "refresh"}
)
_FETCHING = frozenset({"fetch", "pull", "clone"})
_OPTIONS_WITH_VALUE = frozenset({"-c", "-C", "--git-dir", "--work-tree", "--namespace"})
_REFTABLE = b"reftable/tables.list"
_WITHOUT_CONTENT = (Op.TOUCH, Op.CHMOD)
_MAKING = (Op.MKDIR, Op.CREATE, Op.RENAME, Op.SYMLINK)


def subcommand(command: str) -> str | None:
    """Of a command line that runs Git, such as "add". None for any other program."""
    program, *words = command.split(" ")
    name = os.path.basename(program)
    if name != "git":
        return name.removeprefix("git-") if name.startswith("git-") else None
    for previous, word in zip([name, *words], words, strict=False):
        if not word.startswith("-") and previous not in _OPTIONS_WITH_VALUE:
            return "refresh" if word == "update-index" and words[-1].endswith("-refresh") else word
    return ""


class Witnesses:
    """The writes to Git directories between two captures."""

    def __init__(
        self,
        rows: Iterable[WriteRow],
        command_of: Callable[[int | None], str],
        running: Callable[[], Author],
        *,
        mounted: bool,
    ) -> None:
        """`running` gives the turn that was running, if just one was. With no mount, that is the author."""
        self._mounted = mounted
        self._rows: dict[bytes, list[WriteRow]] = {}
        for row in rows:
            self._rows.setdefault(row.path, []).append(row)
        self._subcommand = functools.cache(lambda writer: subcommand(command_of(writer)))
        self._running = functools.cache(running)

    def on(self, directory: bytes, *names: bytes) -> list[WriteRow]:
        """The writes that may have changed what those files mean."""
        return [row for name in names for row in self.any_on(directory, name) if self._is_meaningful(row)]

    def any_on(self, directory: bytes, name: bytes) -> list[WriteRow]:
        return self._rows.get(directory + b"/" + name if name else directory, [])

    def _is_meaningful(self, row: WriteRow) -> bool:
        return row.op not in _WITHOUT_CONTENT and self._subcommand(row.writer) not in _TIDYING

    def only_tidied(self, directory: bytes, name: bytes) -> bool:
        changing = self.on(directory, name) or self.mode_changes(directory, name)
        return bool(self.any_on(directory, name)) and not changing

    def saw_made(self, directory: bytes) -> bool:
        return any(row.op in _MAKING for row in self.on(directory, b""))

    def mode_changes(self, directory: bytes, name: bytes) -> list[WriteRow]:
        """Git sets the modes of its own new files, which is no change to take back."""
        rows = self.any_on(directory, name)
        return [row for row in rows if row.op is Op.CHMOD and self._subcommand(row.writer) is None]

    def of_ref(self, directory: bytes, name: bytes) -> list[WriteRow]:
        # Deleting a packed ref writes nothing of its own but the lock.
        for file in (name, name + b".lock", _REFTABLE, b"packed-refs"):
            if rows := self.on(directory, file):
                # All refs share a reftable, and an editor fetches in the background.
                is_local = not name.startswith((layout.REMOTES, b"refs/tags/"))
                return [row for row in rows if is_local and self._subcommand(row.writer) != "fetch"] or rows
        return []

    def of_directory(self, directory: bytes) -> list[WriteRow]:
        """Who made, removed or broke it."""
        inside = [
            row for path, rows in self._rows.items() if path.startswith(directory + b"/") for row in rows
        ]
        by_hand = [row for row in inside if self._subcommand(row.writer) is None]
        return self.on(directory, b"") or by_hand or inside

    def signed(
        self, part: Part, before: bytes | None, after: bytes | None, rows: list[WriteRow]
    ) -> list[GitChange]:
        """The change, under its author. If that is in doubt, once under each turn that it may be."""
        change, last = GitChange(part, before, after), max(rows, default=None)
        if last is None or all(row.writer is None for row in rows):
            author = self._running()
            in_doubt = author.turn is not None and (self._mounted or layout.is_outside(part.directory))
            how = How.UNOBSERVED if in_doubt else How.PLAINLY
            return [change._replace(how=how, turn=author.turn, call=author.call)]
        if len({row.turn for row in rows}) > 1 and (maker := self._maker(part, after, rows)):
            rows, last = [maker], maker
        turns = {row.turn: row for row in rows}
        if len(turns) > 1:
            how = How.MIXED
            return [change._replace(how=how, turn=t, writer=row.writer) for t, row in turns.items() if t]
        call = last.call if len({row.call for row in rows}) == 1 else None
        return [
            change._replace(how=self._how(part, rows, last), writer=last.writer, turn=last.turn, call=call)
        ]

    def _maker(self, part: Part, after: bytes | None, rows: list[WriteRow]) -> WriteRow | None:
        """Everything that is staged shares the index. But whoever staged a new version also wrote or touched its blob."""
        ids = reading.staged_objects(after) if part.kind is PartKind.STAGED else []
        blobs = [b"objects/%s/%s" % (id[:2], id[2:]) for id in ids]
        writers = {
            row.writer for blob in blobs for row in self.any_on(layout.common_of(part.directory), blob)
        }
        return next((row for row in rows if row.writer in writers), None) if len(writers) == 1 else None

    def _how(self, part: Part, rows: list[WriteRow], last: WriteRow) -> How:
        commands = {self._subcommand(row.writer) for row in rows}
        if part.kind is PartKind.DIRECTORY and last.op is Op.MOVE:
            return How.RENAMED
        if part.name.startswith(b"refs/tags/") and commands <= _FETCHING:
            return How.FETCHED
        return How.BY_HAND if commands == {None} else How.PLAINLY
