"""A model on loopback that does what its prompt spells out.

A prompt ends with `SCRIPT` and a JSON list of steps. A step is a final answer, a list of
[tool, arguments] calls, or {"status": N} for an HTTP error. It speaks four wire formats:
Anthropic's (DSH 0.2, Claude Code), OpenAI's chat (DSH 0.1) and responses (Codex), and Gemini's.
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


def _messages(request):
    return request.get("messages") or request.get("input") or request.get("contents") or []


def _texts(message):
    content = message.get("content") or message.get("parts") or ""
    return [content] if isinstance(content, str) else [part["text"] for part in content if "text" in part]


def _is_models(message):
    return message.get("role") in ("assistant", "model") or message.get("type", "").endswith("_call")


def _has_tools(request):
    """Requests without tools are an agent's own chores, such as naming the session."""
    return bool(request.get("tools"))


def _next_step(request):
    steps, answering = [], False
    for message in _messages(request) if _has_tools(request) else ():
        if _is_models(message) and not answering:  # the responses format has an item for each call
            steps = steps[1:]
        elif message.get("role") == "user":
            for text in _texts(message):
                if MARK in text:
                    steps = json.JSONDecoder().raw_decode(text.partition(MARK)[2])[0]
        answering = _is_models(message) and "input" in request
    return steps[0] if steps else "Done."


def _anthropic_events(text, calls):
    message = {"id": f"msg_{uuid.uuid4().hex[:8]}", "role": "assistant", "content": [], "usage": {}}
    yield {"type": "message_start", "message": message}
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


def _responses_events(text, calls):
    items = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
    items = items if text else []
    for id, tool, arguments in calls:
        if isinstance(free_text := json.loads(arguments), str):
            items.append({"type": "custom_tool_call", "call_id": id, "name": tool, "input": free_text})
        else:
            items.append({"type": "function_call", "call_id": id, "name": tool, "arguments": arguments})
    response = {"id": f"resp_{uuid.uuid4().hex[:8]}"}
    yield {"type": "response.created", "response": response}
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": response}


def _gemini_event(text, calls):
    parts = [
        {"functionCall": {"id": id, "name": tool, "args": json.loads(arguments)}}
        for id, tool, arguments in calls
    ]
    content = {"role": "model", "parts": parts or [{"text": text}]}
    return {"candidates": [{"content": content, "finishReason": "STOP"}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.received += f"{self.headers}{body.decode()}"
        request = json.loads(body)
        if _has_tools(request):
            self.server.requests.append(request)
        step = _next_step(request)
        if isinstance(step, dict):
            error = {"error": {"type": "invalid_request_error", "message": "scripted failure"}}
            self._reply(step["status"], "application/json", json.dumps(error))
            return
        text, wanted = (step, []) if isinstance(step, str) else ("", step)
        calls = [(f"call_{uuid.uuid4().hex[:8]}", tool, json.dumps(arguments)) for tool, arguments in wanted]
        self.server.calls += [id for id, _, _ in calls]
        path = self.path.partition("?")[0]
        if path.endswith(("/messages", "/responses")):
            typed = _anthropic_events if path.endswith("/messages") else _responses_events
            events = [f"event: {e['type']}\ndata: {json.dumps(e)}" for e in typed(text, calls)]
        elif path.endswith(":streamGenerateContent"):
            events = [f"data: {json.dumps(_gemini_event(text, calls))}"]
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
    """The scripted model's server.

    `requests` has the agent's requests that offered tools, and `calls` the ids of the tool calls that it was given.
    `received` is the text of every request, with its headers.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.calls, self.received = [], [], ""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def last_conversation(self):
        return json.dumps(_messages(self.requests[-1]))

    def close(self):
        self.shutdown()
        self.server_close()
