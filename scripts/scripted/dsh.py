"""Starting DSH with the scripted model, and driving its `web` profile over HTTP."""

import json
import os
import re
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

from scripted.model import Model, prompt

TMFS_DSH = (sys.executable, "-m", "tmfs", "dsh")
PLAIN_DSH = (os.path.join(os.path.dirname(sys.executable), "dsh"),)
# The rows that would talk to other hosts, and the one that names sessions. The row that attaches the session's
# log to each request stays on, as it is for users: its log goes to the scripted model.
OFFLINE = (
    "session-title-llm",
    "session-telemetry-otel",
    "plugin-package-inventory-deepseek",
    "web-search-deepseek",
    "web-deepseek-api",
    "web-fetch-http",
    "tool-web",
    "llm-deepseek-account",
)


def until(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up after {seconds} s")
        time.sleep(0.01)
    return found


class Dsh:
    """A context manager. `home` is a scratch directory outside the workspace."""

    def __init__(self, cwd, home, *, launcher=TMFS_DSH, rows=(), env=None):
        self.cwd, self.home, self.launcher = str(cwd), Path(home), launcher
        self.home.mkdir(parents=True, exist_ok=True)
        self.output = self.home / "output.txt"
        self._ends = self.home / "turn-ends.jsonl"
        self._ends.touch()
        observer = {"id": "observer", "name": str(Path(__file__).with_name("observer.mjs"))}
        self._patch = self.home / "scripted.yml"
        offline = [{"id": row, "disabled": True} for row in OFFLINE]
        observing = {"insert": [observer | {"config": {"file": str(self._ends)}}]}
        self._patch.write_text(json.dumps([*offline, observing, *rows]))
        self.model = Model()
        self.process = None
        self.env = os.environ | {
            "DSH_HOME": str(self.home),
            "DSH_TELEMETRY_DISABLED": "1",
            "DEEPSEEK_BASE_URL": self.model.url,
            "DEEPSEEK_API_KEY": "scripted",
            **(env or {}),
        }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop()
        self.model.close()

    def _command(self, profile, *arguments):
        return [*self.launcher, "--profile", profile, "--patch", str(self._patch), *arguments]

    def headless(self, words, *steps):
        command = self._command("headless", prompt(words, *steps))
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(command, cwd=self.cwd, env=self.env, **options)

    def start(self):
        with self.output.open("w") as output:
            command = self._command("web", "--no-open", "--port", "0")
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            self.process = subprocess.Popen(command, cwd=self.cwd, env=self.env, **options)

        def address():
            if self.process.poll() is not None:
                raise RuntimeError(f"DSH stopped:\n{self.output.read_text()}")
            return re.search(r"(http://127\.0\.0\.1:\d+)/\?token=[\w-]+\s", self.output.read_text())

        found = until(address, 120)
        self.url, self._origin = found[0].strip(), found[1]
        self._http = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        self._http.open(self.url).close()
        return self

    def stop(self):
        if self.process is not None:
            self.process.terminate()
            self.process.wait(30)

    def _post(self, path, message):
        headers = {"content-type": "application/json"}
        request = urllib.request.Request(f"{self._origin}/api/{path}", json.dumps(message).encode(), headers)
        with self._http.open(request, timeout=120) as response:
            return json.load(response)

    def call(self, method, **arguments):
        message = {"type": "client-request", "rpcId": "1", "method": method, "payload": {"args": arguments}}
        result = self._post(method, message)["result"]
        if not result["ok"]:
            raise RuntimeError(result["error"])
        return result.get("value")

    def as_page(self, method, **request):
        """Ask the plugin, as the buttons in DSH's page do."""
        reply = self._post("tmfs", {"method": method, **request})
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply.get("result")

    def new_session(self, cwd=None, **more):
        return self.call("session/create", request={"cwd": str(cwd or self.cwd), **more})["sessionId"]

    def turn_ends(self, session):
        ends = map(json.loads, self._ends.read_text().split("\n")[:-1])
        return [end["reason"] for end in ends if end["session"] == session]

    def send(self, session, words, *steps):
        content = [{"type": "text", "text": prompt(words, *steps)}]
        request = {"requestId": str(uuid.uuid4()), "sessionId": session, "mode": "queue", "content": content}
        self.call("session/prompt", request=request)

    def turn(self, session, words, *steps):
        """Run one turn, and return the reason that it ended."""
        before = len(self.turn_ends(session))
        self.send(session, words, *steps)
        return until(lambda: self.turn_ends(session)[before:])[0]

    def slash(self, session, line):
        """Type a command, and return DSH's {kind, text}."""
        return self.call("commands/execute", agentId=session, line=line, submittedAttachments=[])["result"]


def next_session(reply):
    """The session that /tm-undo, /tm-rewind or /tm-fork says to continue in."""
    found = re.search(r"Continue in (\S+)", reply["text"])
    if reply["kind"] != "success" or not found:
        raise RuntimeError(reply["text"])
    return found[1]
