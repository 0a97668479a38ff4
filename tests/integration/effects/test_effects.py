"""Effects outside the files: the ledger, the gate, adapters and suspicion."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import CHECKOUT, trees

from tmfs.effects.detection import remote_commands
from tmfs.errors import TmfsError

GATE = "--require-effects-resolved"


def record(space, checkpoint, *more, adapter="orders"):
    return space.do("external-record", checkpoint, adapter, "insert a row", "--failure=a row stays", *more)[
        "id"
    ]


def status(space):
    return [effect["status"] for effect in space.do("external-list", "--all")["effects"]]


def test_the_gate_covers_every_restore_and_force_does_not_pass_it(space):
    space.agent("echo 1 > one")
    (call,) = space.agent("echo 2 > two; false && git push origin main || :")
    effect = record(space, "c5")  # the opening checkpoint of the turn that is undone
    preview = space.do("undo", "--preview")
    assert [e["id"] for e in preview["effects"]] == [effect]
    assert [(s["command"], s["call"]) for s in preview["suspectedEffects"]] == [("git push", call)]
    restores = [
        "undo",
        "revert --turn 2",
        f"revert --call {call}",
        "rewind c5",
        "restore c1",
        "restore-files c1 two",
    ]
    for line in (*restores, "fork c4 here --in-place"):
        refusal = space.refused("EXTERNAL_EFFECTS_UNRESOLVED", *line.split(), GATE, "--force")
        assert refusal.details["effects"] == [effect]
    space.configure(requireEffectsResolved=True)
    space.refused("EXTERNAL_EFFECTS_UNRESOLVED", "fork", "c4", "apart")
    assert space.do("revert", "--turn", 1)["effects"] == []
    space.refused("EXTERNAL_EFFECT_IRREVERSIBLE", "external-compensate", "c5", effect, "--execute")
    space.do("external-compensate", "c5", effect, "--acknowledge")
    assert space.do("external-list")["effects"] == [] and space.do("undo")["changes"]
    record(space, "latest")
    space.refused("EXTERNAL_EFFECTS_UNRESOLVED", "redo")


def test_the_documented_adapter_undoes_a_row(space):
    page = CHECKOUT.joinpath("docs/effects.md").read_text()
    trees.build(Path.home(), {"undo_order.py": re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]})
    with closing(sqlite3.connect(Path.home() / "shop.db", isolation_level=None)) as shop:
        shop.executescript("CREATE TABLE orders (id); INSERT INTO orders VALUES (6), (7)")
        effect = record(space, "c1", "--reversible", "--compensation", "7", "--id", "order-7")
        space.refused(
            "EXTERNAL_EFFECT_DUPLICATE", "external-record", "c1", "a", "b", "--failure=c", "--id", effect
        )
        assert not space.do("external-compensate", "c1", effect)["adapterAvailable"]
        space.refused("EXTERNAL_ADAPTER_UNAVAILABLE", "external-compensate", "c1", effect, "--execute")
        trees.build(
            Path.home(), {".config/tmfs/config.toml": re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1]}
        )
        assert space.do("external-compensate", "c1", effect)["adapterAvailable"] and status(space) == [
            "unresolved"
        ]
        assert not space.do("external-compensate", "c1", effect, "--execute")["replayed"]
        assert (shop.execute("SELECT id FROM orders").fetchall(), status(space)) == ([(6,)], ["compensated"])
    assert space.do("external-compensate", "c1", effect, "--execute")["replayed"]


def test_a_compensation_is_retried_after_a_crash_under_the_same_key(space, tmp_path):
    calls = tmp_path / "calls"
    script = f"""cat >> {calls}; echo >> {calls}; [ $(wc -l < {calls}) = 2 ] || kill -9 $PPID
        echo '{{"status": "compensated"}}'"""
    space.configure(effectAdapters={"orders": ["sh", "-c", script]})
    effect = record(space, "c1", "--reversible")
    with pytest.raises(TmfsError, match="stopped before it answered"):
        space.do("external-compensate", "c1", effect, "--execute", "--key", "first-key")
    assert status(space) == ["unknown"]
    space.refused("EXTERNAL_KEY_MISMATCH", "external-compensate", "c1", effect, "--execute", "--key", "other")
    space.do("external-compensate", "c1", effect, "--execute")
    assert status(space) == ["compensated"]
    assert re.findall(r'"idempotencyKey": "(.*?)"', calls.read_text()) == ["first-key"] * 2


@pytest.mark.parametrize("command", [["sleep", "60"], ["false"], ["echo", "done"], ["/no/such/program"]])
def test_an_adapter_that_fails_leaves_the_effect_unknown(space, command):
    space.configure(effectAdapters={"orders": command}, effectTimeoutMs=300)
    effect = record(space, "c1", "--reversible")
    space.refused("EXTERNAL_COMPENSATION_UNKNOWN", "external-compensate", "c1", effect, "--execute")
    assert status(space) == ["unknown"]


def test_an_entry_point_is_an_adapter(spaces, tmp_path, monkeypatch):
    package = {
        "mine.py": "def undo(request):\n print('noise')\n return {'status': 'compensated', 'note': request['checkpointId']}",
        "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
        "mine-1.dist-info/entry_points.txt": "[tmfs.effect_adapters]\nmine = mine:undo\n",
    }
    trees.build(tmp_path / "site", package)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    space = spaces()
    effect = record(space, "c1", "--reversible", adapter="mine")
    assert space.do("external-compensate", "c1", effect, "--execute")["note"] == "c1"


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("cd x && git -C y push -f", ["git push"]),
        ("CI=1 sudo npm publish; terraform -chdir=a apply", ["npm publish", "terraform apply"]),
        ("sh -c 'kubectl -n prod apply -f x'", ["kubectl apply"]),
        ("git stash push; git commit -m 'git push'; echo git push; git push --dry-run", []),
    ],
)
def test_remote_commands_are_suspected(line, found):
    assert remote_commands(line) == found
