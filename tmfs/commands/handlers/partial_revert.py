"""The selections of `revert --hunk` and `revert --markers`."""

from tmfs.commands.context import Context
from tmfs.commands.render.own_diff import file_diffs, is_named
from tmfs.errors import TmfsError
from tmfs.restore.planner.work import Turns
from tmfs.restore.selection import Edit, Selection
from tmfs.review.hunks import hunks_of, without
from tmfs.review.own_changes import OwnChange, OwnWork
from tmfs.review.reading import Review, reviewing

_LONGEST_QUOTE = 4000


def only_hunks(context: Context, whole: Selection, given: list[str]) -> Selection:
    """Narrow the revert of some work to these hunks of it."""
    assert isinstance(whole.work, Turns)
    ids = list(dict.fromkeys(id.strip().lower() for id in given))
    with reviewing(context.project, context.workspace) as review:
        work = OwnWork(review, whole.work, whole.base)
        changes = work.changes()
        named = [change for change in reversed(changes) if is_named(change, whole.paths)]
        chosen = [(c, hunks) for c in named if (hunks := [h for h in hunks_of(c) if h.id in ids])]
        if missing := set(ids) - {hunk.id for _, hunks in chosen for hunk in hunks}:
            cause = f"There is no hunk {min(missing)[:50]!r} in {whole.what}{' at those paths' * bool(whole.paths)}."
            hint = "`tmfs show`, with the same --turn or --call, gives each hunk's id."
            raise TmfsError("HUNK_NOT_FOUND", cause, hint)
        edits = tuple(Edit(_path_now(review, c), c.new, without(c, hunks)) for c, hunks in chosen)
        # The model's provider gets this, so it is held to the same rule as logged output.
        diffs = file_diffs(context._replace(logged=True), work, changes)
    quote = "".join(hunk["patch"] for diff in diffs for hunk in diff.hunk_facts() if hunk["id"] in ids)
    quote = quote if len(quote) <= _LONGEST_QUOTE else f"{quote[:_LONGEST_QUOTE]}…"
    return whole._replace(
        what=f"hunk{'s' * (len(ids) > 1)} {', '.join(ids)} of {whole.what}",
        work=None,
        paths=(),
        edits=edits,
        rejected=quote.encode(errors="replace").decode(),
    )


def with_edits(context: Context, whole: Selection) -> Selection:
    """Add the reverse of each change, newest first, from which conflict markers are made."""
    assert isinstance(whole.work, Turns)
    with reviewing(context.project, context.workspace) as review:
        changes = [c for c in OwnWork(review, whole.work, whole.base).changes() if c.old and c.new]
        return whole._replace(
            edits=tuple(Edit(_path_now(review, c), c.new, c.old) for c in reversed(changes))
        )


def _path_now(review: Review, change: OwnChange) -> bytes:
    return review.now.history_of(change.path).track.path
