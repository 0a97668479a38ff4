import contextlib

import pytest
from support.unmounted import Unmounted


@pytest.fixture
def unmounted(tmp_path):
    """Makes a view of a directory that holds `tree`."""
    with contextlib.ExitStack() as stack:

        def make(tree=(), **options):
            work = stack.enter_context(contextlib.closing(Unmounted(tmp_path, **options)))
            for path, content in dict(tree).items():
                (work.path / path).parent.mkdir(parents=True, exist_ok=True)
                (work.path / path).write_bytes(content)
            return work

        yield make
