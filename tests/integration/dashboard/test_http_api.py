"""The HTTP API of a real orchestrator, over a real mount."""

import json
import os
import re
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.space import kill
from support.web import Api

from tmfs.cli import ui
from tmfs.commands.table import COMMANDS

LISTENING = "0A"


@pytest.fixture
def api(space):
    return Api(space)


def holds_a_port(pid):
    opened = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            opened.add(os.readlink(descriptor))
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return any(fields[3] == LISTENING and f"socket:[{fields[9]}]" in opened for fields in sockets)


def test_only_the_owner_and_the_dashboard_itself_get_in(space, api):
    own = f"http://127.0.0.1:{api.port}"
    for route in ("status", "openapi.json", "activity", "nothing-here"):
        for authorization in (None, "Bearer ", "Bearer wrong", "Bearer \xe9", api.token):
            answer = api.send("GET", f"/api/{route}", headers={"Authorization": authorization})
            assert answer.refusal == (401, "UNAUTHORIZED")
    for headers in (
        {"Host": "example.test"},
        {"Host": f"127.0.0.1.example.test:{api.port}"},
        {"Origin": "http://example.test"},
        {"Origin": f"http://127.0.0.1:{api.port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        answer = api.send("POST", "/api/checkpoint", "{}", headers)
        assert answer.refusal == (403, "FORBIDDEN")
        assert "Access-Control-Allow-Origin" not in answer.headers
    assert len(space.do("list")["checkpoints"]) == 1

    assert api.send("GET", "/api/status", headers={"Origin": own}).json["workDir"] == str(space.path)
    assert api.send("GET", f"/api/status?token={api.token}", headers={"Authorization": None}).status == 200
    page = api.send("GET", "/", headers={"Authorization": None})
    assert page.status == 200
    assert api.token.encode() not in page.body
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert (page.headers["Cache-Control"], page.headers["X-Content-Type-Options"]) == ("no-store", "nosniff")
    for path in ("/../server.py", "/%2e%2e/server.py", "/missing.js"):
        assert api.send("GET", path).refusal == (404, "NOT_FOUND")


def test_bad_requests_and_refusals_are_4xx_with_their_code(space, api):
    first = space.checkpoint()
    space.agent("echo agent > notes.txt")
    space.human("echo mine > notes.txt")
    before = space.exact()
    for answer, expected in [
        (api.post("rewind", checkpoint=first), (409, "WORKSPACE_DRIFT")),
        (api.post("rewind", checkpoint=first, plan="plan_0"), (409, "RESTORE_PLAN_INVALID")),
        (api.post("rewind", checkpoint="c999"), (404, "CHECKPOINT_NOT_FOUND")),
        (api.post("undo", count=9), (404, "UNDO_TARGET_NOT_FOUND")),
        (api.post("undo", session="nobody"), (404, "SESSION_NOT_FOUND")),
        (api.post("undo", workspace="nowhere"), (404, "BRANCH_NOT_FOUND")),
        (api.post("restore-files", checkpoint=first, paths=["../x"]), (400, "PATH_OUTSIDE_WORKSPACE")),
        (api.post("rewind"), (400, "BAD_REQUEST")),
        (api.post("undo", count="1"), (400, "BAD_REQUEST")),
        (api.post("undo", force="no"), (400, "BAD_REQUEST")),
        (api.post("undo", session=7), (400, "BAD_REQUEST")),
        (api.post("undo", surprise=True), (400, "BAD_REQUEST")),
        (api.get("list", limit="many"), (400, "BAD_REQUEST")),
        (api.get("browse", path="../../etc"), (404, "PATH_NOT_FOUND")),
        (api.post("blame", path="\ud800"), (400, "BAD_REQUEST")),
        (api.send("POST", "/api/undo", "[1"), (400, "BAD_REQUEST")),
        (api.send("POST", "/api/undo", "[" * 100_000), (400, "BAD_REQUEST")),
        (api.send("POST", "/api/undo", " " * (2**20 + 1)), (413, "BODY_TOO_LARGE")),
        (api.get("undo"), (405, "METHOD_NOT_ALLOWED")),
        (api.send("DELETE", "/api/undo"), (404, "NOT_FOUND")),
    ]:
        assert answer.refusal == expected
        assert answer.json["code"] == expected[1]
    assert api.post("undo").json["paths"] == ["notes.txt"]
    assert space.exact() == before


def test_the_description_has_the_commands_that_are_routes_and_no_others(space, api):
    description = api.get("openapi.json").json
    paths, schemas = description["paths"], description["components"]["schemas"]
    answer = paths["/api/rewind"]["post"]["responses"]["2XX"]["content"]["application/json"]["schema"]
    assert {"$ref": "#/components/schemas/RestoredReply"} in answer["anyOf"]
    assert schemas["RestoredReply"]["properties"]["rescue"] == {"type": "string"}
    assert set(re.findall(r"#/components/schemas/(\w+)", json.dumps(description))) == schemas.keys()
    terminal_only = {"mount", "attach", "stop", "export", "import", "config"}
    for name, command in COMMANDS.items():
        if command.local or name in terminal_only:
            assert f"/api/{name}" not in paths
            assert api.post(name).refusal == (404, "NOT_FOUND")
        elif command.listed:
            assert paths[f"/api/{name}"]["post"]["summary"] == command.summary
    assert "get" not in paths["/api/rewind"]
    body = paths["/api/rewind"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert body["required"] == ["checkpoint"]
    assert body["properties"]["mode"]["enum"] == ["safe", "merge", "force-conflicts", "force"]
    space.agent("echo x > x")  # `show` needs a turn
    for path, methods in paths.items():
        if "get" in methods and not any(p.get("required") for p in methods["get"]["parameters"]):
            assert api.send("GET", path).status == 200, path


def test_the_original_plugins_names_work(space, api):
    start = space.exact()
    with space.connect() as connection:
        turn = connection.call("begin_turn", session={"id": "agent", "agent": "test"})["turn"]
        connection.call("end_turn", turn=turn, outcome="success", question="m1", answer="m2")
    space.agent("echo two > notes.txt")
    end = space.exact()
    session = api.get("sessions").json["sessions"][0]
    assert (session["sessionId"], session["checkpointCount"]) == ("agent", 5)
    target = api.get("checkpoint-for-message", sessionId="agent", messageId="m2").json["checkpoint"]["id"]
    assert api.get("checkpoint-for-message", messageId="m9").refusal == (404, "CHECKPOINT_NOT_FOUND")
    latest = api.get("dag", sessionId="agent").json["currentCheckpointId"]
    assert "+two" in api.get("diff", base=target, target=latest).json["diffs"][0]["diff"]
    assert api.get("agent-writes", checkpoint=latest).json["writes"][0]["path"] == "notes.txt"
    assert api.get("unattributed-changes", checkpoint=latest).json["changes"] == []
    assert api.get("capabilities").json["capabilities"]["git"] is True
    assert api.get("workspace-route", sessionId="agent").json["route"]["cwd"] == str(space.path)

    plan = api.get("preview", checkpoint=target, preserveHandEdits="false").json["preview"]["restorePlanId"]
    done = api.post("rewind", sessionId="agent", checkpointId=target, restorePlanId=plan, force=False).json
    assert (done["success"], done["conversation"], space.exact()) == (True, {"sessionId": "agent"}, start)
    space.human("echo mine > notes.txt")
    api.post("restore-workspace", checkpointId=done["result"]["rescueCheckpointId"], force=True, merge=True)
    assert space.exact() == end


def test_the_original_plugins_names_work_for_effects_forks_and_upkeep(space, api):
    space.cli("config", "effectAdapters", json.dumps({"db": ["echo", '{"status": "compensated"}']}))
    space.agent("echo 1 > a")
    space.agent("echo 2 > b")
    effect = {"adapter": "db", "operation": "insert", "failureSemantics": "a row stays", "reversible": True}
    recorded = api.post("external-effects", checkpointId="latest", id="row", status="unresolved", **effect)
    assert recorded.status == 201
    where = {"checkpointId": recorded.json["checkpoint"]["id"], "effectId": "row"}
    assert api.post("undo", requireExternalEffectsResolved=True).refusal == (
        409,
        "EXTERNAL_EFFECTS_UNRESOLVED",
    )
    assert api.post("external-effects/compensate", **where, execute=False).json["result"]["dryRun"] is True
    api.post("external-effects/compensate", **where, execute=True, idempotencyKey="once")
    assert [effect["status"] for effect in api.get("external-effects").json["effects"]] == ["compensated"]
    assert api.get("external-effects", unresolved="true").json["effects"] == []
    assert api.get("capabilities").json["capabilities"]["externalEffectAdapters"] == ["db"]
    assert api.get("reflection", checkpoint="c1").json["reflection"]["hasPastFailures"] is False

    forked = api.post("fork", checkpointId="c4", branchName="other", description="a try", force=False).json
    assert forked["result"]["forkedNode"] == {"id": "c4", "branch": "other"}
    assert [(Path(forked["path"]) / name).exists() for name in "ab"] == [True, False]
    assert api.get("status", workspace="other").json["path"] == forked["path"]
    count = api.get("storage").json["status"]["checkpoints"]
    assert api.post("prune", keepLatest=0, olderThanMs=10**9).json["result"]["removedCheckpointIds"] == []
    removed = api.post("prune", keepLatest=0, olderThanMs=1).json["result"]["removedCheckpointIds"]
    assert 0 < len(removed) == count - api.get("dag").json["count"]


def test_the_settings_allow_an_origin_and_switch_the_dashboard_off(space, api):
    origin = {"Origin": "http://localhost:5173", "Sec-Fetch-Site": "cross-site"}
    space.cli("config", "webAllowedOrigins", origin["Origin"])
    space.do("status")
    asked = api.send("OPTIONS", "/api/undo", headers=origin | {"Authorization": None})
    assert (asked.status, asked.headers["Access-Control-Allow-Origin"]) == (204, origin["Origin"])
    assert api.send("GET", "/api/list", headers=origin).status == 200
    assert api.send("GET", "/api/list", headers=origin | {"Authorization": None}).status == 401

    space.cli("config", "enableWebUI", "false")
    assert space.json("ui")["error"]["code"] == "DASHBOARD_OFF"
    assert not holds_a_port(space.pid("orchestrator"))
    space.cli("config", "enableWebUI", "true")
    assert Api(space).get("status").status == 200
    assert holds_a_port(space.pid("orchestrator"))


def test_changes_name_their_authors_and_checkpoints_can_be_read(space, api):
    odd = os.fsdecode(b"odd\xff.txt")
    with space.turn() as call:
        call("echo agent >> app.py; echo x > $'odd\\xff.txt'; rm .env; echo 5 > data/a.csv")
        space.human("echo mine > notes.txt; printf '\\0' > blob")
    node = api.get("dag").json["nodes"][-1]
    assert (node["turn"], node["calls"], node["changed"]) == (1, 1, 4)
    found = api.get("changes", old=node["base"], new=node["id"]).json
    assert {
        change["path"]: (change["status"], {found["authors"][n]["foreign"] for n in change["authors"]})
        for change in found["changes"]
    } == {
        "app.py": ("modified", {False}),
        odd: ("added", {False}),
        ".env": ("deleted", {False}),
        "data": ("modified", {False}),
        "notes.txt": ("modified", {True}),
        "blob": ("added", {True}),
    }
    assert api.post("file-diff", path=odd, old=node["base"]).json["diff"].endswith("+x\n")
    assert api.get("browse", checkpoint=node["base"], path="notes.txt").json["text"] == "notes\n"
    assert api.get("browse", path="blob").json["binary"] is True
    assert [entry["name"] for entry in api.get("browse", path="src").json["entries"]] == ["deep", "lib.py"]
    [call] = api.get("calls", checkpoint=node["id"]).json["calls"]
    assert (call["tool"], call["after"]) == ("bash", node["id"])


def test_the_graph_branches_at_an_undo_and_grows_by_what_is_new(space, api):
    space.agent("echo 1 > a")
    space.agent("echo 2 > b")
    earlier = api.get("dag").json
    revision = api.get("activity").json["revision"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.get, "activity", revision=revision)
        space.do("undo")
        assert waiting.result().json["revision"] != revision
    revision = api.get("activity").json["revision"]
    later = api.get("dag", after=earlier["newest"]).json
    assert api.get("activity").json["revision"] == revision
    _, first, second = earlier["nodes"]
    [undone] = later["nodes"]
    assert (second["parent"], undone["parent"], undone["kind"]) == (first["id"], first["id"], "undo")
    assert later["count"] == earlier["count"] + later["added"]
    assert later["sessions"][0]["lineage"] == [first["turnId"]]
    assert later["workspaces"][0]["redo"]
    assert "undo 1" in space.text("turns")


def test_the_port_is_held_only_while_tracking_and_the_token_lasts(spaces):
    space, other = spaces(), spaces(name="other")
    api, pid = Api(space), space.pid("orchestrator")
    assert api.port != Api(other).port
    assert api.token != Api(other).token
    assert stat.S_IMODE(os.stat(f"{space.state.directory}/dashboard-token").st_mode) == 0o600
    assert api.get("status").json["processes"]["orchestrator"] == pid
    kill(pid)
    again = Api(space)
    assert (again.token, again.get("status").status) == (api.token, 200)
    assert api.token not in Path(space.state.log).read_text()

    space.cli("unmount")
    with space.connect() as connection:
        connection.call("command", name="status", cwd=str(space.path))
        assert not holds_a_port(connection.pid)
    assert space.json("ui")["error"]["code"] == "NOT_A_WORKSPACE"


def test_ui_opens_a_browser_without_showing_it_the_token(space, api, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\nprintf %s "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    assert space.cli("ui", "--no-open").stdout.strip() == api.url
    assert space.cli("ui", env=os.environ | {"BROWSER": str(browser)}).stdout == f"Opened {api.url}\n"
    opened = urlsplit((tmp_path / "opened").read_text())
    assert api.token not in opened.query

    def lets_in(query):
        return (
            api.token
            in api.send("GET", f"/open?{query}", headers={"Authorization": None}).headers["Location"]
        )

    assert not lets_in(f"ticket={ui.ticket(api.token, 10**18)}")
    assert not lets_in(f"ticket={ui.ticket('another', 10**19)}")
    assert [lets_in(opened.query), lets_in(opened.query)] == [True, False]


def test_a_visitor_who_says_nothing_does_not_keep_the_orchestrator(space, api):
    api.get("status")
    with socket.create_connection(("127.0.0.1", api.port)) as silent:
        waiting = f"/api/activity?token={api.token}&revision={api.get('activity').json['revision']}"
        with socket.create_connection(("127.0.0.1", api.port)) as listening:
            listening.sendall(f"GET {waiting} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            space.close()
        assert silent.recv(1) == b""
