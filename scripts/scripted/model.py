"""A model on loopback that does what its prompt spells out.

A prompt ends with `SCRIPT` and a JSON list of steps. A step is a final answer, a list of
[tool, arguments] calls, or {"status": N} for an HTTP error. DSH 0.2 speaks the Anthropic wire
format and 0.1 the OpenAI one.
"""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MARK = "\nSCRIPT "


def prompt(words, *steps):
    return words + MARK + json.dumps(steps)


def bash(command, **more):
    return "bash", {"command": command, "description": "scripted", **more}


def write(path, content):
    return "write", {"file_path": path, "content": content}


def read(path):
    return "read", {"file_path": path}


def edit(path, old, new):
    return "edit", {"file_path": path, "old_string": old, "new_string": new}


def _texts(message):
    content = message.get("content") or ""
    return (
        [content]
        if isinstance(content, str)
        else [part["text"] for part in content if part["type"] == "text"]
    )


def _next_step(request):
    steps = []
    for message in request["messages"] if request.get("tools") else ():
        if message["role"] == "assistant":
            steps = steps[1:]
        elif message["role"] == "user":
            for text in _texts(message):
                if MARK in text:
                    steps = json.JSONDecoder().raw_decode(text.partition(MARK)[2])[0]
    return steps[0] if steps else "Done."


def _anthropic_events(text, calls):
    yield {"type": "message_start", "message": {"id": "m", "role": "assistant", "content": [], "usage": {}}}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": text})] if text else []
    for id, tool, arguments in calls:
        start = {"type": "tool_use", "id": id, "name": tool, "input": {}}
        blocks.append((start, {"type": "input_json_delta", "partial_json": arguments}))
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = "tool_use" if calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 1}}
    yield {"type": "message_stop"}


def _openai_events(text, calls):
    tool_calls = [
        {"index": index, "id": id, "type": "function", "function": {"name": tool, "arguments": arguments}}
        for index, (id, tool, arguments) in enumerate(calls)
    ]
    delta = {"tool_calls": tool_calls} if calls else {"content": text}
    yield {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if request.get("tools"):
            self.server.requests.append(request)
        step = _next_step(request)
        if isinstance(step, dict):
            error = {"error": {"type": "invalid_request_error", "message": "scripted failure"}}
            self._reply(step["status"], "application/json", json.dumps(error))
            return
        text, wanted = (step, []) if isinstance(step, str) else ("", step)
        calls = [(f"call_{uuid.uuid4().hex[:8]}", tool, json.dumps(arguments)) for tool, arguments in wanted]
        self.server.calls += [id for id, _, _ in calls]
        if self.path.endswith("/messages"):
            events = [f"event: {e['type']}\ndata: {json.dumps(e)}" for e in _anthropic_events(text, calls)]
        else:
            events = [*(f"data: {json.dumps(e)}" for e in _openai_events(text, calls)), "data: [DONE]"]
        self._reply(200, "text/event-stream", "\n\n".join([*events, ""]))

    def _reply(self, status, kind, text):
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


class Model(ThreadingHTTPServer):
    """`requests` has what DSH sent, and `calls` the ids of the tool calls that it was given."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.calls = [], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def last_conversation(self):
        return json.dumps(self.requests[-1]["messages"])

    def close(self):
        self.shutdown()
        self.server_close()
