"""Plan ids: a promise that a restore will do just what its preview showed, or nothing."""

import os
import time
from typing import NamedTuple

import msgspec

from tmfs.errors import TmfsError
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.plans import SavedPlan
from tmfs.paths import without_surrogates
from tmfs.restore.plan import Options, Plan


class Promise(NamedTuple):
    """What a preview was asked, and a fingerprint of what it showed."""

    options: Options
    fingerprint: bytes


def invalid(why: str) -> TmfsError:
    return TmfsError("RESTORE_PLAN_INVALID", f"{why} Nothing was changed.", "Preview again for a new plan.")


def issue(plan: Plan) -> SavedPlan:
    lifetime = plan.workspace.settings.restore_plan_ttl_ms
    expires = time.time() + lifetime / 1000 if lifetime else None
    saved = SavedPlan(
        f"plan_{os.urandom(8).hex()}", msgspec.msgpack.encode(plan.options), plan.fingerprint(), expires
    )
    plan.workspace.ledger.plans.add(saved)
    return saved


def spend(ledger: Ledger, id: str) -> Promise:
    """A plan ends with its first use, whatever comes of that use."""
    id = without_surrogates(id.strip())
    if (saved := ledger.plans.take(id)) is None:
        raise invalid(f"The plan {id!r} is unknown, or has been used.")
    if saved.expires is not None and saved.expires < time.time():
        raise invalid(f"The plan {id} has expired.")
    return Promise(msgspec.msgpack.decode(saved.options, type=Options), saved.fingerprint)
