import pytest

from tmfs.settings import PreservedPaths, Settings


@pytest.mark.parametrize(
    ("path", "left_out", "root", "cache"),
    [
        (b"src/main.py", False, None, False),
        (b"src/__pycache__/main.pyc", True, None, True),
        (b"node_modules", True, b"node_modules", False),
        (b"web/node_modules/a/node_modules/b/index.js", True, b"web/node_modules", False),
        (b"node_modules/.cache/x", True, b"node_modules", True),
        (b"node_modules/.vite", True, b"node_modules", True),
        (b".venv/lib/a/__pycache__/a.pyc", True, b".venv", True),
        (b"venv/bin/python", False, b"venv", False),
        (b".next/standalone/node_modules/a", True, None, True),
        (b"dist/app.js", True, None, True),
        (b"node_modules/a/dist/a.js", True, b"node_modules", False),
        (b"node_modules/huge/a.js", True, b"node_modules", True),
        (b"out/logs/1", True, None, True),
        (b"deep/out/logs/1", False, None, False),
    ],
)
def test_dependencies_and_caches_are_told_apart(path, left_out, root, cache):
    own = ("dist", "./out/logs/", "node_modules/huge")
    preserved = PreservedPaths(Settings(preserve_paths=Settings().preserve_paths + own))
    assert (path in preserved, preserved.dependency_root(path), preserved.is_cache(path)) == (
        left_out,
        root,
        cache,
    )
