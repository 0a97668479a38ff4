"""All SQL is in tmfs/ledger/, so a change to the schema has one package to look through."""

import ast
import re

from support import CHECKOUT

SQL = re.compile(
    r"\b(SELECT .*\bFROM|(INSERT|REPLACE) (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM|ORDER BY|PRAGMA)\b"
    r"|\w (=|!=|<|>|<=|>=) \?|\w IN \(",
    re.DOTALL,
)
RUNS_STATEMENTS = re.compile(r"database\.(run|run_many|insert|insert_row|value|all|first)\(|\._db\b")


def has_sql(file):
    source = file.read_text()
    texts = [node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
    return RUNS_STATEMENTS.search(source) or any(SQL.search(text) for text in texts if isinstance(text, str))


def test_only_the_ledger_has_sql():
    files = [file for package in ("tmfs", "tm_plugin") for file in (CHECKOUT / package).rglob("*.py")]
    found = {str(file.relative_to(CHECKOUT)) for file in files if has_sql(file)}
    assert "tmfs/ledger/writes.py" in found
    assert {name for name in found if not name.startswith("tmfs/ledger/")} == set()
