"""Plan ids: a promise that a restore will do just what its preview showed, or nothing."""

from typing import NamedTuple

import msgspec

from tmfs.ledger.ledger import Ledger
from tmfs.ledger.plans import SavedPlan
from tmfs.ledger.plans import invalid as invalid
from tmfs.restore.planning.plan import Options, Plan


class Promise(NamedTuple):
    """What a preview was asked, and a fingerprint of what it showed."""

    options: Options
    fingerprint: bytes


def issue(plan: Plan) -> SavedPlan:
    lifetime = plan.workspace.settings.restore_plan_ttl_ms
    return plan.workspace.ledger.plans.issue(
        msgspec.msgpack.encode(plan.options), plan.fingerprint(), lifetime
    )


def spend(ledger: Ledger, id: str) -> Promise:
    saved = ledger.plans.spend(id)
    return Promise(msgspec.msgpack.decode(saved.options, type=Options), saved.fingerprint)
