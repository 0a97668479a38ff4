"""tmfs for an agent loop of your own. A refusal or failure raises `TmfsError`.

workspace = Workspace("~/app", session="my-agent")
with workspace.turn("Fix the tests") as turn, turn.call("write"):
    (workspace.path / "app.py").write_text(fixed)
workspace.undo()
"""

from __future__ import annotations

import builtins
import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack, cast

from tmfs import client
from tmfs.api_results import (
    Change,
    Checkpoint,
    Commit,
    Hunk,
    Line,
    LoggedTurn,
    Preview,
    Restored,
    Version,
    Write,
)
from tmfs.errors import TmfsError
from tmfs.paths import without_surrogates
from tmfs.protocol.replies.attempts import AttemptsReply
from tmfs.protocol.replies.trials import BisectReply
from tmfs.running.attempts import Try
from tmfs.running.trials import Trials
from tmfs.state import Location
from tmfs.system import redaction
from tmfs.system.stamps import RUN_VARIABLE

__all__ = [
    "Call",
    "Change",
    "Checkpoint",
    "Commit",
    "Hunk",
    "Line",
    "LoggedTurn",
    "Preview",
    "RestoreOptions",
    "Restored",
    "TmfsError",
    "Turn",
    "Version",
    "Workspace",
    "Write",
]

AnyPath = str | os.PathLike[str]
Mode = Literal["safe", "merge", "force-conflicts", "force"]

_AGENT = "python"
# This is twice what the ledger keeps. It hides secrets before it cuts, and half a secret may not look like one.
_LONGEST_TEXT = 4000


class RestoreOptions(TypedDict, total=False):
    """The flags that restores share."""

    mode: Mode
    preserve_hand_edits: bool
    keep_git: bool
    delete_new_ignored: bool
    plan: str | None


class _Span:
    """A turn or a call. It succeeds unless an exception leaves its block, or it is told otherwise."""

    def __init__(self, location: Location, stamp: str) -> None:
        self._location = location
        self._stamp = stamp
        self._ending: dict[str, str | None] = {"outcome": "success"}

    @property
    def variables(self) -> dict[str, str]:
        """Put these in a subprocess's environment, and its writes count even if it detaches or other calls overlap."""
        return {RUN_VARIABLE: self._stamp}

    def fail(self, error: str) -> None:
        self._ending = {"outcome": "failed", "error": _free_text(error)}

    def abort(self) -> None:
        self._ending = {"outcome": "aborted"}

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.fail(f"{type(error).__name__}: {error}")
            raise
        except BaseException:  # Ctrl-C, or a cancelled task
            self.abort()
            raise
        finally:
            self._end()

    def _end(self) -> None:
        _request(self._location, "end_call", stamp=self._stamp, **self._ending)


class Call(_Span):
    """A tool call that is under way. Its `id` is what `Workspace.revert` takes."""

    def __init__(self, location: Location, stamp: str, id: str) -> None:
        super().__init__(location, stamp)
        self.id = id


class Turn(_Span):
    """A turn that is under way.

    It is also recorded as a call around all of its other calls, which gets the writes that none of them claims.
    """

    def __init__(self, location: Location, session: str, begun: dict[str, Any], prompt: str) -> None:
        self.session = session
        self.number: int = begun["number"]
        # What the model should be told, such as which files an undo has changed.
        self.notices: list[str] = begun["notices"]
        # Set when the turn ends, if some of its writes may not have been recorded: why, and what to tell the user.
        self.gap: str | None = None
        self.warning: str | None = None
        self._id: int = begun["turn"]
        self._name = f"run_{self._id}"
        call = {"name": self._name, "tool": "run", "summary": prompt}
        stamp = _request(location, "begin_call", turn=self._id, call=call, checkpoint=False, in_process=True)
        super().__init__(location, stamp)
        self._ended = False

    @contextmanager
    def call(
        self, tool: str, summary: str = "", *, id: str | None = None, paths: Iterable[AnyPath] = ()
    ) -> Iterator[Call]:
        """One tool call, after a checkpoint. With `paths`, it claims writes to those files only."""
        if self._ended:
            raise TmfsError("BAD_REQUEST", f"Turn {self.number} has ended.", "Make calls inside its block.")
        name = _sendable(id or f"call_{os.urandom(4).hex()}")
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        info = {
            "name": name,
            "tool": _sendable(tool),
            "summary": _free_text(summary),
            "targets": [os.path.join(self._location.root, path) for path in given],
            "parent": self._name,
        }
        stamp = _request(self._location, "begin_call", turn=self._id, call=info, in_process=True)
        call = Call(self._location, stamp, name)
        with call._running():
            yield call

    def _end(self) -> None:
        self._ended = True
        super()._end()
        if ended := _request(self._location, "end_turn", turn=self._id, **self._ending):
            self.gap, self.warning = ended["gap"], ended["warning"]


@contextmanager
def running_turn(location: Location, agent: str, named: str | None, prompt: str) -> Iterator[Turn]:
    """Run a turn. Unnamed turns share a session, so that `undo 2` covers two of them, unless they overlap."""
    session, prompt, attempt = _sendable(named or agent).strip(), _free_text(prompt), 1
    while True:
        try:
            begun = _request(location, "begin_turn", session={"id": session, "agent": agent}, prompt=prompt)
            break
        except TmfsError as error:
            if named or error.code not in ("SESSION_BUSY", "WORKSPACE_ROUTE_MISMATCH"):
                raise
            attempt += 1
            session = f"{agent}-{attempt}"
    turn = Turn(location, session, begun, prompt)
    with turn._running():
        yield turn


class Workspace:
    """The workspace that holds `path`. If none does, tracking starts there; it outlasts this process."""

    def __init__(self, path: AnyPath = ".", *, session: str | None = None, mount: bool = True) -> None:
        self._directory = client.resolve_directory(os.fspath(path))
        self._location = client.find_workspace(self._directory, create=True, here=not mount)
        self._named = session
        self._in_turn = False
        # The session that restores act on. None means the one last active, until this object has a turn.
        self.session: str | None = None
        place = self._command("attach") if mount else self._command("mount", no_mount=True)
        self.path = Path(place["path"])
        self._directory = place["path"]
        self._location = self._location._replace(root=place["path"])
        with suppress(OSError):
            if Path.cwd().is_relative_to(self.path):
                os.chdir(os.getcwd())  # or relative paths would lead underneath a new mount
        if session:
            _request(self._location, "announce", session={"id": _sendable(session).strip(), "agent": _AGENT})
            self.session = session

    def _command(self, name: str, /, **arguments: object) -> dict[str, Any]:
        given = {key: value for key, value in arguments.items() if value is not None}
        reply = _request(
            self._location, "command", name=name, arguments=given, cwd=self._directory, session=self.session
        )
        data: dict[str, Any] = reply["data"]
        return data

    @contextmanager
    def turn(self, prompt: str = "") -> Iterator[Turn]:
        """What this process and the ones that it starts write inside the block is the turn's."""
        if self._in_turn:
            raise TmfsError(
                "SESSION_BUSY",
                f"The session {self.session} is in the middle of a turn.",
                "End that one first, or open the workspace again with another session.",
            )
        self._in_turn = True
        try:
            with running_turn(self._location, _AGENT, self._named, prompt) as turn:
                self.session = turn.session
                yield turn
            if turn.warning:
                warnings.warn(turn.warning, RuntimeWarning, stacklevel=3)
        finally:
            self._in_turn = False

    def checkpoint(self, label: str | None = None) -> Checkpoint:
        return _typed(Checkpoint, self._command("checkpoint", label=label))

    def list(self, limit: int = 20, *, calls: bool = False) -> builtins.list[Checkpoint]:
        """List checkpoints, newest first. `calls` includes the checkpoints before tool calls."""
        return [_typed(Checkpoint, c) for c in self._command("list", limit=limit, all=calls)["checkpoints"]]

    def blame(self, path: AnyPath, limit: int = 100) -> builtins.list[Write]:
        """List the writes to a path and below it, newest first."""
        return [_typed(Write, w) for w in self._command("blame", path=os.fspath(path), limit=limit)["writes"]]

    def preview(self, checkpoint: str, *, mode: Mode | None = None) -> Preview:
        """Show what `rewind` would do."""
        return _typed(Preview, self._command("preview", checkpoint=checkpoint, mode=mode))

    def preview_undo(self, turns: int = 1, *, mode: Mode | None = None) -> Preview:
        return _typed(Preview, self._command("undo", count=turns, mode=mode, preview=True))

    def undo(self, turns: int = 1, **options: Unpack[RestoreOptions]) -> Restored:
        return _typed(Restored, self._command("undo", count=turns, **options))

    def redo(self, restore: str | None = None, **options: Unpack[RestoreOptions]) -> Restored:
        """Take back the restore with this id, or else the last one."""
        return _typed(Restored, self._command("redo", restore=restore, **options))

    def finish(self, restore: str, *paths: AnyPath, **options: Unpack[RestoreOptions]) -> Restored:
        """Put back what a restore left, or only these paths of it."""
        return _typed(Restored, self._command("finish", restore=restore, paths=_texts(paths), **options))

    def versions(self, path: AnyPath) -> builtins.list[Version]:
        """List the earlier versions of a file or directory, newest first."""
        found = self._command("recover", path=os.fspath(path), list=True)["versions"]
        return [_typed(Version, version) for version in found]

    def recover(self, path: AnyPath, at: str | None = None) -> Restored:
        """Bring back the version or checkpoint `at` of a path, or else its last version."""
        return _typed(Restored, self._command("recover", path=os.fspath(path), at=at))

    def rewind(self, checkpoint: str, **options: Unpack[RestoreOptions]) -> Restored:
        return _typed(Restored, self._command("rewind", checkpoint=checkpoint, **options))

    def revert(
        self,
        *paths: AnyPath,
        turn: int | None = None,
        call: str | None = None,
        all: bool = False,
        hunks: Iterable[str] = (),
        markers: bool = False,
        **options: Unpack[RestoreOptions],
    ) -> Restored:
        """Take out one turn, one call or the whole session, from these paths or hunks or else from all."""
        parts = {"paths": _texts(paths), "hunks": [hunks] if isinstance(hunks, str) else [*hunks]}
        chosen = {"turn": turn, "call": call, "all": all, "markers": markers or None}
        return _typed(Restored, self._command("revert", **parts, **chosen, **options))

    def log(
        self, path: AnyPath | None = None, *, since: str | None = None, limit: int | None = None
    ) -> builtins.list[LoggedTurn]:
        """List turns, newest first."""
        found = self._command("log", path=path and os.fspath(path), since=since, limit=limit)["turns"]
        return [_typed(LoggedTurn, turn) for turn in found]

    def show(self, *paths: AnyPath, turn: int | None = None, call: str | None = None) -> builtins.list[Hunk]:
        """The agent's own diff for a turn or a call, by default the last turn."""
        found = self._command("show", paths=_texts(paths), turn=turn, call=call)["hunks"]
        return [_typed(Hunk, hunk) for hunk in found]

    def blame_lines(self, path: AnyPath) -> builtins.list[Line]:
        """Who wrote each line of a file."""
        return [
            _typed(Line, line) for line in self._command("blame", path=os.fspath(path), lines=True)["lines"]
        ]

    def commit(self, message: str | None = None, *, per_turn: bool = False) -> builtins.list[Commit]:
        """Commit the agent's work to Git, and leave everyone else's uncommitted."""
        words = ["commit", *["--per-turn"] * per_turn, *[f"--message={message}"] * (message is not None)]
        return [_typed(Commit, commit) for commit in self._in_own_process(words)["commits"]]

    def _in_own_process(self, words: builtins.list[str]) -> dict[str, Any]:
        """Git gets the environment that the asking process started with, so a new one carries today's."""
        import subprocess

        session = [f"--session={self.session}"] if self.session else []
        line = [sys.executable, "-P", "-m", "tmfs", "--json", "-C", self._directory, *session, *words]
        data: dict[str, Any] = json.loads(subprocess.run(line, stdout=subprocess.PIPE).stdout)
        if "error" in data:
            raise TmfsError.from_json(data["error"])
        return data

    def fork(self, checkpoint: str, branch: str, *, session: str | None = None) -> Workspace:
        """A separate, mounted workspace at that checkpoint. A session's name belongs to one workspace."""
        return Workspace(self._command("fork", checkpoint=checkpoint, branch=branch)["path"], session=session)

    def adopt(self, branch: str, *, commits: bool = False, **options: Unpack[RestoreOptions]) -> Restored:
        """Merge a fork's changes into this workspace."""
        return _typed(Restored, self._command("adopt", branch=branch, commits=commits, **options))

    def drop(self, branch: str) -> None:
        """Remove a fork. Its checkpoints stay."""
        self._command("drop", branch=branch)

    def exec(self, checkpoint: str, command: builtins.list[str]) -> int:
        """Run a command in a throwaway fork of a checkpoint, and return its exit status."""
        return Trials(self._location, self._directory).execute(checkpoint, command)["status"]

    def bisect(self, command: builtins.list[str], *, good: str | None = None) -> BisectReply:
        """Find the change after which a command fails."""
        return Trials(self._location, self._directory).bisect(command, good)[0]

    def attempt(
        self, command: builtins.list[str], count: int = 3, *, check: str | None = None
    ) -> AttemptsReply:
        """Run a command in `count` forks at once, and then the shell line `check` on each. This is `tmfs try`."""
        whole = Try(self._location, self._directory, command, count, check)
        whole.run(running_turn)
        return whole.result()[0]

    def attempts(self, name: str | None = None) -> AttemptsReply:
        """The attempts of that try, or else of the newest."""
        return cast(AttemptsReply, self._command("attempts", name=name))

    def drop_attempts(self, name: str | None = None, *, keep: str | None = None) -> builtins.list[str]:
        """Drop a try's forks, and return their names."""
        return builtins.list(self._command("drop-attempts", name=name, keep=keep)["dropped"])

    def unmount(self) -> None:
        """Stop tracking. The files and the history stay."""
        self._command("stop")


_Result = TypeVar(
    "_Result", Checkpoint, Write, Change, Preview, Restored, Version, LoggedTurn, Hunk, Line, Commit
)


def _typed(kind: type[_Result], data: dict[str, Any]) -> _Result:
    fields = data | {"renamed_from": data.get("renamedFrom"), "ended_by": data.get("endedBy")}
    fields["git"] = [item["summary"] for item in data.get("git", ())]
    fields["commands"] = {item["path"]: item["command"] for item in data.get("left", ()) if item["command"]}
    fields["changes"] = [_typed(Change, change) for change in data.get("changes", ())]
    fields["refusal"] = data.get("refusal") and TmfsError.from_json(data["refusal"])
    for field, key in (("conflicts", "conflicts"), ("not_kept", "notKept"), ("left", "left")):
        fields[field] = {item["path"]: item["reason"] for item in data.get(key, ())}
    return kind._make(map(fields.get, kind._fields))


def _texts(paths: Iterable[AnyPath]) -> list[str]:
    return [os.fspath(path) for path in paths]


def _request(location: Location, method: str, **params: object) -> Any:
    """Each request has its own connection, so that threads share nothing and a restarted orchestrator is found."""
    with client.Connection(location) as connection:
        return connection.call(method, **params)


def _free_text(text: str) -> str:
    """The orchestrator sees only the environment that this process started with, so later secrets are masked here."""
    return _sendable(redaction.mask(text, redaction.secrets_in(os.environ)))


def _sendable(text: str) -> str:
    return without_surrogates(text[:_LONGEST_TEXT])
