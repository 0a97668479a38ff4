"""Answering the planner's questions from the repositories themselves."""

import os
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence

from tmfs.git import layout, reading, vault
from tmfs.git.checkouts import commits
from tmfs.git.planner import Left, Why
from tmfs.git.program import Git, GitFailed, fields
from tmfs.git.survey import Site
from tmfs.ledger.git_history import GitChange, Part, PartKind

_HOLDERS = (layout.BRANCHES, b"refs/tags/", layout.HEAD)


class RepositoryFacts:
    """The facts for one plan."""

    def __init__(
        self,
        site: Site,
        history: Sequence[GitChange],
        staying: Sequence[GitChange],
        now: Mapping[Part, bytes],
        absent: Collection[bytes],
        scratch: str,
    ) -> None:
        """`staying` are the changes that stand and are not taken out. Git cannot yet be run in `absent`."""
        self._site = site
        self._history = history
        self._staying = staying
        self._now = now
        self._absent = absent
        self._scratch = scratch
        # The merged configs, by their values. They are stored only if the plan is carried out.
        self.contents: dict[bytes, bytes] = {}

    def holder(self, changes: Sequence[GitChange], value: bytes) -> Left | None:
        first, own = changes[0], tuple(changes)
        directory = layout.common_of(first.part.directory)
        remotes = _ids(v for part, v in self._refs(directory).items() if part.name.startswith(layout.REMOTES))
        if first.part.name.startswith(layout.REMOTES):
            return None
        if directory in self._absent:
            return Left(Why.PUSHED, own) if value in remotes and first.before else None
        builders = [
            change
            for change in self._staying
            if change.batch >= first.batch and change.part.kind is PartKind.REF and change.part != first.part
            if layout.common_of(change.part.directory) == directory and change.part.name.startswith(_HOLDERS)
            if reading.is_id(self._now.get(change.part))
        ]
        if not remotes and not builders:
            return None
        git = self._site.git(directory)
        known = self._known_before(git, changes)
        made = commits(git, [value], known)
        if made and made - commits(git, [value], known + remotes):
            return Left(Why.PUSHED, own)
        for builder in {change.part: change for change in reversed(builders)}.values() if made else ():
            old = known + _ids([builder.before])
            if made & commits(git, [self._now[builder.part]], old):
                return Left(Why.BUILT_ON, own, builder)
        return None

    def _refs(self, directory: bytes) -> dict[Part, bytes]:
        return {part: value for part, value in self._now.items() if part[:2] == (directory, PartKind.REF)}

    def _known_before(self, git: Git, changes: Sequence[GitChange]) -> list[bytes]:
        """Commits that the changes did not make: those that the ref had, and those that came from a remote."""
        first, directory = changes[0], layout.common_of(changes[0].part.directory)
        then: dict[Part, bytes | None] = dict(self._refs(directory))
        known = [first.before]
        for change in reversed(self._history):
            if change.batch >= first.batch and change.part[:2] == (directory, PartKind.REF):
                then[change.part] = change.before
                is_remote = change.part.name.startswith(layout.REMOTES) and reading.is_id(change.after)
                if is_remote and change.batch <= changes[-1].batch and not _was_pushed(git, change):
                    known.append(change.after)
        # A new ref starts from some other one.
        starts = b"" if not reading.is_id(first.before) else layout.REMOTES
        return _ids([*known, *(value for part, value in then.items() if part.name.startswith(starts))])

    def without(self, change: GitChange, value: bytes | None) -> bytes | Why | None:
        if change.part.kind is PartKind.STASH:
            return stash_without(change, value)
        if change.part.kind is PartKind.SETTING and change.part.name in layout.CONFIGS and value:
            return self._config_without(change, value)
        return Why.OVERTAKEN

    def _config_without(self, change: GitChange, value: bytes) -> bytes | Why:
        """Each key that the change set goes back, unless someone has set it since."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as directory:
            git, path = Git(directory), os.path.join(directory, "file")

            def load(version: bytes | None) -> dict[bytes, list[bytes]]:
                with open(path, "wb") as file:
                    file.write(self.contents.get(version or b"") or self._site.vault.read(version))
                keys: dict[bytes, list[bytes]] = {}
                for item in fields(git.read("config", "--file", path, "--list", "-z")):
                    key, has_value, text = item.partition(b"\n")
                    keys.setdefault(key, []).append(text if has_value else b"true")
                return keys

            try:
                before, after, now = load(change.before), load(change.after), load(value)
            except GitFailed:
                return Why.OVERTAKEN  # one of the versions is no config, so there are no keys to go by
            for key in sorted(before.keys() | after.keys()):
                if before.get(key) != after.get(key) == now.get(key):
                    if key in now:
                        git.read("config", "--file", path, "--unset-all", "--", key)
                    for text in before.get(key, ()):
                        git.read("config", "--file", path, "--add", "--", key, text)
            content = layout.read_file(path)
        merged = self._site.vault.describe(content, vault.decode(value).mode).encode()
        self.contents[merged] = content
        return merged


def stash_without(change: GitChange, value: bytes | None) -> bytes | None:
    """The entries that a change pushed go. Those that it dropped return, each above the one that it lay on."""
    before, after, entries = map(reading.decode_stash, (change.before, change.after, value))
    entries = [entry for entry in entries if entry in before or entry not in after]
    place = 0
    for entry in before:
        if entry not in entries and entry not in after:
            entries.insert(place, entry)
        if entry in entries:
            place = entries.index(entry) + 1
    return reading.encode_stash(entries)


def _ids(values: Iterable[bytes | None]) -> list[bytes]:
    return [value for value in values if value and reading.is_id(value)]


def _was_pushed(git: Git, change: GitChange) -> bool:
    """Whether a push moved a remote's ref during a change. With no reflog to say, it may have."""
    listed = git.read("log", "-g", "--ignore-missing", "--format=%H %gs", change.part.name, "--").splitlines()
    entries = [line.partition(b" ")[::2] for line in listed]
    ids = [id for id, _ in entries]
    if change.after not in ids:
        return True
    during = entries[ids.index(change.after) : ids.index(change.before) if change.before in ids else None]
    return any(message == b"update by push" for _, message in during)
