"""The SQLite connection, one for each thread, and the format version."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from typing import Any, TypeVar

from tmfs.errors import TmfsError

FORMAT_VERSION = 1

Row = TypeVar("Row")


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()  # when its thread ends


class Database:
    def __init__(self, path: str) -> None:
        self.path = path
        self._local = threading.local()

    def create_or_check(self, choose_engine: Callable[[], str]) -> None:
        version = self.value("PRAGMA user_version")
        if version == 0:
            schema = resources.files("tmfs.ledger").joinpath("schema.sql").read_text()
            self.run("PRAGMA journal_mode = WAL")
            self._connection.executescript(f"BEGIN; {schema}; PRAGMA user_version = {FORMAT_VERSION};")
            self.insert("project", engine=choose_engine())
            self.run("COMMIT")
        elif version != FORMAT_VERSION:
            raise TmfsError(
                "STORE_TOO_NEW",
                f"This history has format {version}, and this tmfs reads format {FORMAT_VERSION}.",
                "Upgrade tmfs. The history was left as it is.",
            )

    @property
    def engine(self) -> str:
        return str(self.value("SELECT engine FROM project"))

    @property
    def _connection(self) -> sqlite3.Connection:
        if (connection := getattr(self._local, "connection", None)) is None:
            connection = self._local.connection = sqlite3.connect(
                self.path, timeout=60, isolation_level=None, check_same_thread=False, factory=_Connection
            )
            connection.execute("PRAGMA synchronous = FULL")
        return connection

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Durable when the outermost one ends."""
        connection = self._connection
        if connection.in_transaction:
            yield
            return
        connection.execute("BEGIN IMMEDIATE")
        self._local.afterwards = []
        with connection:
            yield
        for action in self._local.afterwards:
            action()

    def after_commit(self, action: Callable[[], object]) -> None:
        self._local.afterwards.append(action)

    def run(self, sql: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, rows)

    def insert(self, table: str, **columns: object) -> int:
        marks = ", ".join("?" * len(columns))
        cursor = self.run(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks})", *columns.values())
        return cursor.lastrowid or 0

    def value(self, sql: str, *values: object) -> Any:
        rows = self.run(sql, *values).fetchall()
        return rows[0][0] if rows else None

    def all(self, make: Callable[..., Row], sql: str, *values: object) -> list[Row]:
        return [make(*row) for row in self.run(sql, *values).fetchall()]

    def first(self, make: Callable[..., Row], sql: str, *values: object) -> Row | None:
        return next(iter(self.all(make, sql + " LIMIT 1", *values)), None)


def subtree_bounds(directory: bytes) -> tuple[bytes, bytes]:
    """The paths below a directory sort strictly between these two."""
    return (directory + b"/", directory + b"0") if directory else (b"", b"\xff" * 300)
