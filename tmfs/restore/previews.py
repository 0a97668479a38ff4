"""Plan ids: a promise that a restore will do just what its preview showed, or nothing."""

import os
import time

import msgspec

from tmfs.errors import TmfsError
from tmfs.ledger.plans import SavedPlan
from tmfs.paths import without_surrogates
from tmfs.restore.plan import Options, Plan
from tmfs.workspace.workspace import Workspace


def invalid(why: str) -> TmfsError:
    return TmfsError("RESTORE_PLAN_INVALID", f"{why} Nothing was changed.", "Preview again for a new plan.")


def issue(plan: Plan) -> tuple[str, float | None]:
    """Returns the plan's id, and when it expires."""
    lifetime = plan.workspace.settings.restore_plan_ttl_ms
    id, expires = f"plan_{os.urandom(8).hex()}", time.time() + lifetime / 1000 if lifetime else None
    plan.workspace.ledger.plans.add(
        SavedPlan(id, msgspec.msgpack.encode(plan.options), plan.fingerprint(), expires)
    )
    return id, expires


def spend(workspace: Workspace, id: str) -> tuple[Options, bytes]:
    """The options and fingerprint of a plan, which its first use ends, whatever comes of that use."""
    id = without_surrogates(id.strip())
    if (saved := workspace.ledger.plans.take(id)) is None:
        raise invalid(f"The plan {id!r} is unknown, or has been used.")
    _, options, fingerprint, expires = saved
    if expires is not None and expires < time.time():
        raise invalid(f"The plan {id} has expired.")
    return msgspec.msgpack.decode(options, type=Options), fingerprint
