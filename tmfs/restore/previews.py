"""Plan ids: a promise that a restore will do just what its preview showed, or nothing."""

import os
import time

import msgspec

from tmfs.errors import TmfsError
from tmfs.restore.plan import Options, Plan
from tmfs.workspace.workspace import Workspace


def invalid(why: str) -> TmfsError:
    return TmfsError("RESTORE_PLAN_INVALID", f"{why} Nothing was changed.", "Preview again for a new plan.")


def issue(plan: Plan) -> tuple[str, float | None]:
    """Returns the plan's id, and when it expires."""
    database, lifetime = plan.workspace.database, plan.workspace.project.settings.restore_plan_ttl_ms
    id, expires = f"plan_{os.urandom(8).hex()}", time.time() + lifetime / 1000 if lifetime else None
    with database.transaction():
        database.run("DELETE FROM plans WHERE expires < ?", time.time())
        database.insert(
            "plans",
            id=id,
            workspace=plan.workspace.name,
            options=msgspec.msgpack.encode(plan.options),
            fingerprint=plan.fingerprint(),
            expires=expires,
        )
    return id, expires


def spend(workspace: Workspace, id: str) -> tuple[Options, bytes]:
    """The options and fingerprint of a plan, which its first use ends, whatever comes of that use."""
    id = id.strip().encode(errors="replace").decode()
    sql = "SELECT options, fingerprint, expires FROM plans WHERE id = ? AND workspace = ?"
    rows = workspace.database.run(sql, id, workspace.name).fetchall()
    workspace.database.run("DELETE FROM plans WHERE id = ?", id)
    if not rows:
        raise invalid(f"The plan {id!r} is unknown, or has been used.")
    options, fingerprint, expires = rows[0]
    if expires is not None and expires < time.time():
        raise invalid(f"The plan {id} has expired.")
    return msgspec.msgpack.decode(options, type=Options), fingerprint
