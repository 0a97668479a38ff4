"""The SQLite connection, one for each thread, and the format version."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib import resources
from typing import Any, TypeVar

import apsw

from tmfs.errors import TmfsError
from tmfs.ledger import sealed
from tmfs.state import State
from tmfs.store import keyring
from tmfs.store.sealing import RECORD_OVERHEAD
from tmfs.system import files

FORMAT_VERSION = 2

Row = TypeVar("Row")


def _script(name: str, version: int) -> str:
    """The statements of a SQL file, followed by one that stamps the ledger with `version`."""
    statements = resources.files("tmfs.ledger").joinpath(name).read_text()
    return f"{statements}\n; PRAGMA user_version = {version}"


def _schema() -> str:
    return _script("schema.sql", FORMAT_VERSION)


class Database:
    """The ledger's file. Only this package runs statements on it."""

    def __init__(self, state: State, key: bytes | None = None) -> None:
        self._state = state
        self.is_sealed = os.path.exists(state.sealed_ledger)
        if self.is_sealed and key is None:
            raise keyring.lost(state.keyring)
        self.path = state.sealed_ledger if self.is_sealed else state.ledger
        self._layer = sealed.layer_name(key) if key and self.is_sealed else None
        self._local = threading.local()

    def create_or_check(self, choose_engine: Callable[[], str]) -> None:
        """Create the ledger, or bring it up to the current format. Only the orchestrator does this."""
        version = self.value("PRAGMA user_version")
        if version == 0 and not self.is_sealed:
            self.run("PRAGMA auto_vacuum = INCREMENTAL")
            self.value("PRAGMA journal_mode = WAL")
            with self.transaction():
                self.run(_schema())
                self.insert("project", engine=choose_engine(), tidied=time.time())
        elif version > FORMAT_VERSION:
            raise TmfsError(
                "STORE_TOO_NEW",
                f"This history has format {version}, and this tmfs reads format {FORMAT_VERSION}.",
                "Upgrade tmfs. The history was left as it is.",
            )
        elif 0 < version < FORMAT_VERSION:
            with self.transaction():
                for target in range(version + 1, FORMAT_VERSION + 1):
                    self.run(_script(f"format-{target}.sql", target)).fetchall()

    def write_sealed_copy(self, key: bytes) -> None:
        """Write an encrypted copy, which becomes the ledger at the moment that it is renamed into place."""
        partial, layer = self._state.sealed_ledger + ".new", sealed.layer_name(key)
        with suppress(FileNotFoundError):
            os.unlink(partial)
        with closing(apsw.Connection(partial, vfs=layer)) as copy:
            copy.execute(
                f"PRAGMA page_size = {sealed.PAGE}; PRAGMA journal_mode = OFF; PRAGMA temp_store = MEMORY"
            ).fetchall()
            copy.reserve_bytes("main", RECORD_OVERHEAD)
            copy.execute("PRAGMA auto_vacuum = INCREMENTAL")
            with copy:
                copy.execute(_schema())
                for table in self.all(
                    str,
                    "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name = 'sqlite_sequence'",
                ):
                    marks = ", ".join("?" * len(self.run(f"PRAGMA table_info({table})").fetchall()))
                    copy.execute(f"DELETE FROM {table}")
                    copy.executemany(
                        f"INSERT INTO {table} VALUES ({marks})", self.run(f"SELECT * FROM {table}")
                    )
            copy.execute("PRAGMA journal_mode = WAL").fetchall()
        files.sync([partial])
        os.rename(partial, self._state.sealed_ledger)
        files.sync([self._state.directory])

    def close(self) -> None:
        """Close this thread's connection."""
        if connection := vars(self._local).pop("connection", None):
            connection.close()

    @property
    def engine(self) -> str:
        return str(self.value("SELECT engine FROM project"))

    @property
    def _connection(self) -> apsw.Connection:
        if (connection := getattr(self._local, "connection", None)) is None:
            connection = self._local.connection = apsw.Connection(self.path, vfs=self._layer)
            connection.set_busy_timeout(60_000)
            connection.execute("PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY")
        return connection

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Transactions nest, and become durable when the outermost one ends."""
        connection = self._connection
        if connection.in_transaction:
            yield
            return
        connection.execute("BEGIN IMMEDIATE")
        afterwards = self._local.afterwards = []
        try:
            yield
            connection.execute("COMMIT")
        finally:
            if connection.in_transaction:
                connection.execute("ROLLBACK")
        for action in afterwards:
            action()

    def after_commit(self, action: Callable[[], object]) -> None:
        self._local.afterwards.append(action)

    def run(self, sql: str, *values: Any) -> Any:
        return self._connection.execute(sql, values)

    def run_many(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(sql, rows)

    def insert(self, table: str, **columns: object) -> int:
        marks = ", ".join("?" * len(columns))
        self.run(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", *columns.values())
        return self._connection.last_insert_rowid()

    def insert_row(self, table: str, row: Sequence[object]) -> int:
        self.run(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
        return self._connection.last_insert_rowid()

    def value(self, sql: str, *values: object) -> Any:
        rows = self.run(sql, *values).fetchall()
        return rows[0][0] if rows else None

    def all(self, make: Callable[..., Row], sql: str, *values: object) -> list[Row]:
        return [make(*row) for row in self.run(sql, *values).fetchall()]

    def first(self, make: Callable[..., Row], sql: str, *values: object) -> Row | None:
        return next(iter(self.all(make, sql + " LIMIT 1", *values)), None)


def find_damage(state: State, key: bytes | None) -> str | None:
    """What is wrong with the ledger's file, if anything."""
    try:
        # This needs a connection of its own, since a warm cache would hide damage on the disk.
        with closing(Database(state, key)) as database:
            verdict = str(database.value("PRAGMA integrity_check(1)"))
    except (apsw.CorruptError, apsw.NotADBError) as error:
        return str(error)
    return None if verdict == "ok" else " ".join(verdict.split())


def subtree_bounds(directory: bytes) -> tuple[bytes, bytes]:
    """The paths below a directory sort strictly between these two."""
    return (directory + b"/", directory + b"0") if directory else (b"", b"\xff" * 300)
