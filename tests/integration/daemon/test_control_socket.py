"""The socket between the orchestrator and a file server."""

import json
import os
import socket
from contextlib import closing

import pytest

from tmfs import __version__
from tmfs.capture.server_link import ServerLink
from tmfs.errors import TmfsError
from tmfs.protocol import control

BAD_REQUESTS = {
    b"not json": "BAD_REQUEST",
    b"\xff\x00": "BAD_REQUEST",
    b"[" * 100_000: "BAD_REQUEST",
    b"[]": "BAD_REQUEST",
    b'{"do": 7}': "BAD_REQUEST",
    b'{"do": "dance"}': "BAD_REQUEST",
    b'{"do": "\\udc80"}': "BAD_REQUEST",
    b'{"do": "barrier"}': "BAD_REQUEST",
    b'{"do": "barrier", "agents": [], "more": 1}': "BAD_REQUEST",
    b'{"do": "written", "paths": 3}': "BAD_REQUEST",
    b'{"do": "captured", "epoch": 999, "tree": "zz"}': "FILE_SERVER_FAILED",
    b'{"do": "configure", "settings": {"later": true}}': "FILE_SERVER_FAILED",
}


def test_bad_requests_are_refused_and_the_mount_stays(space):
    space.expected_log += ["the control request", r"^  /", "Error"]
    server = space.pid("fileServer")
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.settimeout(30)
        connection.connect(space.state.server_socket("main"))
        assert int(replies.read(control.GREETING_BYTES)) == server
        for line, code in BAD_REQUESTS.items():
            connection.sendall(line + b"\n")
            assert json.loads(replies.readline())["error"]["code"] == code, line
    space.agent("rm .env")
    space.do("undo")
    assert (space.pid("fileServer"), (space / ".env").read_text()) == (server, "TOKEN=1\n")


def test_a_refusal_is_not_taken_for_the_reply_to_another_request(space):
    space.expected_log += ["the control request", r"^  /", "Error"]
    with closing(ServerLink(space.state.server_socket("main"), lambda: None)) as link:
        os.close(link.root)
        assert link.identity.version == __version__
        space.human("touch $'\\xff'")
        link.tell(control.Configure({"later": True}))
        assert link.ask(control.ListWritten(["\udcff", "app.py"]), list[str]) == ["\udcff"]
        with pytest.raises(TmfsError, match="later"):
            link.ask(control.Configure({"later": True}), object)
