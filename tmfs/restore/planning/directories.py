"""Seeing that each file has a directory to be in, and that no directory goes with anything in it."""

from collections.abc import Iterable

from tmfs.ledger.workspaces import TrackingMode
from tmfs.paths import ancestors, join, printable, split, translated
from tmfs.restore.planner.dependencies import is_disposable_cache
from tmfs.restore.planner.verdicts import AlreadyOut, Conflict, Obstacle, PutBack
from tmfs.restore.planning.plan import Plan
from tmfs.restore.versions.versions import File, is_directory
from tmfs.settings import PreservedPaths
from tmfs.store.entry import Kind
from tmfs.system import files


class Renames:
    """Translates between a path as it is now and as it will be, given the renames of a plan."""

    def __init__(self, put_backs: Iterable[PutBack]) -> None:
        self._forth = {verdict.path: verdict.destination for verdict in put_backs if verdict.moves}
        self._back = {destination: path for path, destination in self._forth.items()}

    def destination_of(self, path: bytes) -> bytes:
        return translated(path, self._forth)

    def origin_of(self, destination: bytes) -> bytes:
        return translated(destination, self._back)


def make_consistent(plan: Plan, preserved: PreservedPaths) -> None:
    put_backs = plan.put_backs
    renames, arriving = Renames(put_backs), {v.destination: v for v in put_backs if v.version is not None}
    provided = {b""} | {path for path, verdict in arriving.items() if is_directory(verdict.version)}
    for destination in arriving:
        for parent in ancestors(destination):
            if parent in provided:
                break
            provided.add(parent)
            _provide(plan, renames.origin_of(parent), parent, destination)
    for verdict in sorted(plan.put_backs, key=lambda verdict: verdict.path, reverse=True):
        if is_directory(verdict.live) and not is_directory(verdict.version):
            _check_emptied(plan, verdict, preserved)


def _provide(plan: Plan, path: bytes, destination: bytes, needed_by: bytes) -> None:
    live, outcome = plan.past.live(path), plan.outcome_at(path)
    if is_directory(outcome) or isinstance(plan.verdicts.get(path), Conflict):
        return
    if outcome is not None:
        reason = f"not a directory, and {printable(needed_by)} goes in it"
        plan.verdicts[path] = Conflict(path, Obstacle.IN_THE_WAY, reason)
    elif is_directory(live):
        plan.verdicts[path] = AlreadyOut(path)
    else:
        old = plan.past.in_tree(plan.selection.target.tree, destination)
        directory = old if is_directory(old) else File(Kind.DIRECTORY, 0o755)
        plan.verdicts[path] = PutBack(path, destination, live, directory)


def _check_emptied(plan: Plan, directory: PutBack, preserved: PreservedPaths) -> None:
    path = directory.path
    try:
        with files.directory_at(plan.workspace.root, path) as descriptor:
            inside = [join(path, name) for name in files.list_directory(descriptor)]
    except OSError as error:
        plan.verdicts[path] = Conflict(path, Obstacle.IN_THE_WAY, f"cannot be listed ({error.strerror})")
        return
    caches = {
        each
        for each in inside
        if is_disposable_cache(each, preserved) and plan.past.is_ignored_in(plan.snapshot.tree, each)
    }
    for each in inside if _stands_for_its_contents(plan, path) else ():
        if each not in caches and each not in plan.verdicts and split(each)[1] != b".git":
            _remove_too(plan, each, directory, preserved)
    staying = [each for each in inside if each not in caches and not _leaves(plan, each)]
    if not staying:
        plan.discarded |= caches
    elif directory.version is None:
        plan.verdicts[path] = AlreadyOut(path)
    elif not any(isinstance(plan.verdicts.get(each), Conflict) for each in staying):
        reason = f"a file belongs here, and it holds {printable(split(staying[0])[1])}"
        plan.verdicts[path] = Conflict(path, Obstacle.IN_THE_WAY, reason)


def _leaves(plan: Plan, path: bytes) -> bool:
    verdict = plan.verdicts.get(path)
    if plan.git.removes(path):
        return True
    return isinstance(verdict, PutBack) and (
        verdict.version is None or verdict.moves or bool(verdict.new_place)
    )


def _stands_for_its_contents(plan: Plan, directory: bytes) -> bool:
    """With no mount, a new ignored directory has one write, and what is in it has none."""
    is_unmounted = plan.workspace.ledger.record.read().mode is TrackingMode.NO_MOUNT
    return is_unmounted and plan.past.is_ignored_in(plan.snapshot.tree, directory)


def _remove_too(plan: Plan, path: bytes, directory: PutBack, preserved: PreservedPaths) -> None:
    if isinstance(live := plan.past.live(path), File):
        plan.verdicts[path] = verdict = PutBack(path, path, live, None, unit=directory.unit)
        if is_directory(live):
            _check_emptied(plan, verdict, preserved)
