"""Calling a workspace's HTTP API."""

import http.client
import json
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from support import replies
from tmfs.commands.table import COMMANDS


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["error"]["code"]


class Api:
    def __init__(self, space):
        self.url = space.do("status")["dashboard"]
        self.port, self.token = urlsplit(self.url).port, self.url.partition("token=")[2]

    def send(self, method, path, body=None, headers=None):
        """A header given as None is left out."""
        headers = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read())
        finally:
            connection.close()
        if answer.status in (200, 201) and (name := urlsplit(path).path.removeprefix("/api/")) in COMMANDS:
            # Over HTTP, a reply also has the fields of dsh-plugin-time-machine.
            replies.check(name, answer.json, more_fields=True)
        return answer

    def get(self, route, **query):
        return self.send("GET", f"/api/{route}?{urlencode(query, doseq=True)}")

    def post(self, route, **fields):
        return self.send("POST", f"/api/{route}", json.dumps(fields))
