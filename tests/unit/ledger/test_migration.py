"""A ledger of an older format becomes exactly what a new one would be."""

import re
import tarfile
from contextlib import closing

import apsw
import pytest
from support import CHECKOUT

from tmfs.ledger import database as database_module
from tmfs.ledger.database import FORMAT_VERSION, Database
from tmfs.state import State


def opened(directory):
    directory.mkdir(exist_ok=True)
    return closing(Database(State(str(directory))))


@pytest.fixture
def format_1(tmp_path):
    with tarfile.open(CHECKOUT / "tests/stores/format-1.tar.xz") as archive:
        ledger = [member for member in archive if member.name.startswith("git/state/ledger.sqlite")]
        archive.extractall(tmp_path, ledger, filter="data")
    with opened(tmp_path / "git/state") as database:
        assert database.value("PRAGMA user_version") == 1
        yield database


def definitions(database):
    """The SQL of each table and index, without comments, quotes or spacing."""
    rows = database.run("SELECT name, sql FROM sqlite_schema WHERE sql IS NOT NULL")
    return {name: re.sub(r'--.*|["\s]', "", sql) for name, sql in rows}


def test_a_migrated_ledger_has_the_schema_of_a_new_one(format_1, tmp_path):
    turns = format_1.value("SELECT count(*) FROM turns")
    format_1.create_or_check(lambda: "git")
    with opened(tmp_path / "new") as new:
        new.create_or_check(lambda: "git")
        assert definitions(format_1) == definitions(new)
    assert format_1.value("PRAGMA user_version") == FORMAT_VERSION
    assert format_1.value("SELECT count(*) FROM turns") == turns > 0


def test_a_migration_that_fails_changes_nothing(format_1, monkeypatch):
    before, script = definitions(format_1), database_module._script
    monkeypatch.setattr(database_module, "_script", lambda *given: script(*given) + "; DROP TABLE missing")
    with pytest.raises(apsw.SQLError):
        format_1.create_or_check(lambda: "git")
    assert (format_1.value("PRAGMA user_version"), definitions(format_1)) == (1, before)
