"""What import-linter cannot see: modules that are named in strings."""

import ast

from support import CHECKOUT


def test_no_string_in_the_core_names_a_module_of_the_plugin():
    sources = list((CHECKOUT / "tmfs").rglob("*.py"))
    named = [
        f"{path.relative_to(CHECKOUT)}:{node.lineno}"
        for path in sources
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and str(node.value).startswith("tm_plugin")
    ]
    assert len(sources) > 100 and named == []
