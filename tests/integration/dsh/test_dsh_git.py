"""Real DSH, with its sandbox on, commits in a real mount. Only the model is scripted."""

import json

from scripted.dsh import Dsh, next_session, until
from scripted.model import bash
from support.repositories import whole


def test_undo_takes_back_files_branch_and_conversation_together(spaces, tmp_path):
    project = spaces(mount=None)
    project.human("git config user.name Test; git config user.email test@example.org; echo wip >> notes.txt")
    before = whole(project)
    with Dsh(project.path, tmp_path / "dsh") as dsh:
        session = dsh.start().new_session()
        dsh.turn(session, "FIRST", "Hello.")
        dsh.turn(
            session, "SECOND", [bash("git switch -c feature && echo x >> app.py && git commit -am feature")]
        )
        until(lambda: not project.do("status")["running"])
        assert project.human("git branch --show-current; git log --format=%s") == "feature\nfeature\nfirst\n"

        undone = dsh.slash(session, "/tm-undo")
        assert "back on branch main" in undone["text"] and whole(project) == before
        asked = len(dsh.model.requests)
        dsh.turn(next_session(undone), "THIRD", "Fine.")
        seen = json.dumps(dsh.model.requests[asked:])
        assert "FIRST" in seen and "SECOND" not in seen
