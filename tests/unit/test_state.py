import os
from pathlib import Path

from tmfs import state


def test_a_clone_is_a_project_of_its_own_and_a_moved_one_is_the_same(tmp_path, monkeypatch):
    """A clone of a volume has the original's inode and birth time, on another device."""
    monkeypatch.setattr(state, "_name_of", lambda root: "1-2")
    original, clone = tmp_path / "original", "/dev/shm"

    def seen(root):
        found = state.state_of(str(root))
        os.makedirs(found.directory, exist_ok=True)
        Path(found.place).write_text(f"{os.stat(root).st_dev} {root}")
        return found.project

    original.mkdir()
    assert [seen(root) for root in (original, clone, original, clone)] == ["1-2", "1-2-2"] * 2
    assert seen(original.rename(tmp_path / "moved")) == "1-2"
    assert seen(clone) == "1-2-2"
