"""Fuzzing the socket and tmfs's own parsers, the limits on sizes, and text that tries to drive a terminal."""

import json
import re
import socket
from contextlib import closing, suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tmfs import configuration
from tmfs.commands import parse
from tmfs.commands.spec import Takes
from tmfs.commands.table import COMMANDS
from tmfs.effects.detection import remote_commands
from tmfs.errors import TmfsError
from tmfs.fs.overlay.layer_log import LayerLog
from tmfs.git.ignore_rules import Rules
from tmfs.ledger import spool
from tmfs.paths import printable
from tmfs.store.intake import Intake
from tmfs.system.redaction import redact


def fuzz(examples, *strategies):
    quiet = {"deadline": None, "suppress_health_check": list(HealthCheck), "database": None}
    return lambda test: settings(max_examples=examples, derandomize=True, **quiet)(given(*strategies)(test))


ODD = [
    "",
    " ",
    "-",
    "--",
    "\0",
    "\ud800",
    "\udcff",
    "\x1b[2J",
    "a" * 300,
    "c0",
    "c" + "9" * 30,
    ".",
    "x/",
    "²",
    "%s",
]
texts = st.sampled_from([*ODD, "c1", "latest", "main", "app.py", "agent", "1"]) | st.text(
    "ab.-'\"\\ \n", max_size=6
)
numbers = st.sampled_from([0, 1, 2, -1, 1 << 31, 1 << 63, 1 << 70, 1.5, float("inf")])
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
outcomes = st.sampled_from(["success", "failed"])


def record(required, **optional):
    return st.fixed_dictionaries(required, optional=optional)


def arguments_of(command):
    kinds = {Takes.SWITCH: st.booleans(), Takes.COUNT: numbers, Takes.TEXT: texts}
    shapes = {p.name: st.lists(texts, max_size=2) if p.is_list else kinds[p.kind] for p in command.parameters}
    needed = {p.name: shapes.pop(p.name) for p in command.parameters if p.is_required}
    return record({"name": st.just(command.name), "arguments": record(needed, **shapes)}, session=texts)


# Those that start or stop processes, or write outside the workspace, would only end the test.
FUZZED = [
    command
    for command in COMMANDS.values()
    if not command.local and command.name not in ("mount", "stop", "fork", "export", "doctor")
    if not command.name.endswith("-begin")
]
sessions = record({"id": texts, "agent": texts}, parent=texts, turns=numbers, anchor=numbers)
calls = record(
    {"name": texts, "tool": texts}, summary=texts, targets=st.lists(texts, max_size=2), worker=texts
)
kinds = st.sampled_from(["prompt", "call", "result", "idle", "stop", "exit"])
PARAMETERS = {
    "command": st.one_of(list(map(arguments_of, FUZZED))),
    "slash": record({"name": st.sampled_from([c.name for c in FUZZED]), "line": texts, "session": sessions}),
    "announce": record({"session": sessions}),
    "begin_turn": record({"session": sessions}, prompt=texts),
    "end_turn": record({"turn": numbers, "outcome": outcomes}, anchor=numbers, error=texts, answer=texts),
    "begin_call": record({"turn": numbers, "call": calls}),
    "end_call": record({"stamp": texts, "outcome": outcomes}, error=texts),
    "hook": record(
        {
            "event": record(
                {"kind": kinds, "agent": texts, "session": texts, "pid": numbers}, call=calls, job=numbers
            )
        }
    ),
}
requests = st.one_of(
    *(
        record({"method": st.just(name), "params": PARAMETERS[name]})
        for name in (*PARAMETERS, *["command"] * 5)
    ),
    record(
        {"method": st.sampled_from(list(PARAMETERS)) | values}, params=values, workspace=values, id=values
    ),
)


def test_the_socket_answers_every_request_with_a_result_or_a_refusal(space):
    space.agent("echo changed > app.py")
    space.expected_log.append("File name too long")
    with closing(socket.socket(socket.AF_UNIX)) as connection:
        connection.settimeout(30)
        connection.connect(space.state.socket)
        with connection.makefile("rwb") as stream:
            stream.readline()

            def ask(line):
                stream.write(line + b"\n")
                stream.flush()
                while "progress" in (reply := json.loads(stream.readline())):
                    pass
                assert "result" in reply or reply["error"]["code"] != "INTERNAL_ERROR", reply

            @fuzz(1500, requests, st.just(str(space.path)) | texts)
            def well_formed(request, cwd):
                if request["method"] in ("command", "slash") and isinstance(request.get("params"), dict):
                    request["params"]["cwd"] = cwd
                ask(json.dumps(request).encode())

            @fuzz(
                200, st.binary().filter(lambda line: b"\n" not in line and not line.strip().startswith(b"{"))
            )
            def malformed(line):
                ask(line)

            well_formed()
            malformed()
    assert space.checkpoint()


FLAGS = sorted(
    {word for c in COMMANDS.values() for p in (*c.parameters, *parse.GLOBAL) for word in p.syntax.split()}
)


@fuzz(
    500,
    st.sampled_from(list(COMMANDS)),
    st.lists(texts | st.sampled_from([*FLAGS, "help", "-h"]), max_size=5),
    st.integers(0, 2),
)
def test_any_command_line_is_parsed_or_refused(name, words, position):
    with suppress(TmfsError, parse.Help):
        assert parse.parse_command_line([*words[:position], name, *words[position:]]).command.name in COMMANDS


@fuzz(500, st.sampled_from(list(configuration.FIELDS)) | texts, values)
def test_any_setting_is_taken_or_refused(key, value):
    with suppress(TmfsError):
        assert configuration.combine({"test": configuration.checked({key: value}, "a test")})


@fuzz(500, st.text("ab/*?[]!^-\\: #\n\r", max_size=20).map(str.encode) | st.binary())
def test_no_ignore_file_hides_the_rule_that_follows_it(text):
    assert Rules().adding(text + b"\nb\n").inside(b"a").ignore(b"b", False)
    assert not Rules().adding(text + b"\n!b\n").inside(b"a").ignore(b"b", False)


@fuzz(200, st.binary(max_size=80))
def test_a_log_with_any_torn_end_opens(tmp_path, garbage):
    for name in ("1", "intake", "layers"):
        (tmp_path / name).write_bytes(garbage)
    assert list(spool.read_segment(str(tmp_path), 1, None)) == []
    assert list(Intake(str(tmp_path / "intake")).replay()) == []
    assert all(path in garbage for path in LayerLog(str(tmp_path / "layers")).hidden)


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    "piece", ["a", "token", "-", "://", "git -", "x=", "sudo ", " ", "mysql ", "eyJ", "--"]
)
def test_repetitive_text_does_not_stall_the_patterns(piece):
    line = piece * (4000 // len(piece))
    assert redact(line) and remote_commands(line) == []
    assert not Rules().adding(b"*a" * 30 + b"b\n" + b"**/" * 30 + b"b").ignore(b"a" * 200, False)


def test_input_past_a_limit_is_refused(space):
    assert "at most 200" in str(space.refused("BAD_REQUEST", "checkpoint", "-m", "x" * 201))
    space.refused("BAD_BRANCH_NAME", "fork", "latest", "x" * 129)
    with space.connect() as connection, pytest.raises(TmfsError):
        connection.call("begin_turn", session={"id": "a", "agent": "a"}, prompt="x" * (9 << 20))
    space.agent("true")
    with space.turn(prompt="x" * 100_000):
        assert len(space.do("list")["checkpoints"][0]["prompt"]) == 2000


CONTROLS = "\x1b]0;title\x07\x1b[2J\x9b1m\r\u202e"


@fuzz(300, st.text() | st.binary())
def test_printable_text_has_no_controls(text):
    assert not re.search("[\0-\x08\n-\x1f\x7f-\x9f\u202a-\u202e]", printable(text))


def test_no_name_prompt_or_content_drives_the_terminal(space):
    name = f"file{CONTROLS}"
    with space.turn(f"session{CONTROLS}", f"prompt{CONTROLS}", "failed") as call:
        call(f"echo '{CONTROLS} ' > '{name}'; git push '{CONTROLS}' 2>/dev/null || true")
    space.do("checkpoint", "-m", f"label{CONTROLS}")
    space.do("external-record", "latest", "db", CONTROLS + "x", "--failure", CONTROLS + "x")
    commands = [
        "list",
        "tree",
        "turns",
        "status",
        "diff c1",
        "blame .",
        "agent-writes",
        "tool-mutations",
        "reflection c1",
    ]
    outputs = [space.text(*command.split()) for command in (*commands, "external-list", "preview c1")]
    (space / name).write_text("by hand")
    for words in (
        ["undo"],
        ["rewind", name],
        [name],
        ["list", name],
        ["-C", name, "list"],
        ["undo", "--force"],
    ):
        done = space.cli(*words, text=False, errors=None)
        outputs.append((done.stdout + done.stderr).decode())
    for output in outputs:
        assert output and not set(output) & set("\x1b\x07\x9b\r\u202e"), output
