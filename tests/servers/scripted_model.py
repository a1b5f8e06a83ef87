"""A model's server that answers as a test tells it to. It stands in for the model only.

It speaks Chat Completions, and enough of Ollama's, Anthropic's and Gemini's APIs.
"""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Say:
    text: str
    finish_reason: str = "stop"
    usage: tuple[int, int] | None = (1000, 100)
    tool_calls: list | None = None


@dataclass
class Refuse:
    status: int
    message: str = "the server is having trouble"
    headers: dict = field(default_factory=dict)
    more: dict = field(default_factory=dict)
    """Beside the error's message."""


def score(value, reason="because"):
    return Say(json.dumps({"reason": reason, "score": value}))


def transcript(request):
    if "contents" in request:
        return request["contents"][-1]["parts"][0]["text"]
    content = request.get("prompt") or request["messages"][-1]["content"]
    return content if isinstance(content, str) else content[0]["text"]


def against_rudeness(request):
    return score(0, "it is rude") if "rude" in transcript(request) else score(1, "it is kind")


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = against_rudeness
        self.requests = []
        self.headers = []
        self.answered = []

    def settings(self, **more):
        return {"model": "openai/scripted", "api_base": self.url, "sample_rate": 1, **more}


def _in_another_dialect(path, answer):
    text, (read, written) = answer.text, answer.usage or (0, 0)
    if path.endswith(("/api/chat", "/api/generate")):
        message = {"role": "assistant", "content": text}
        said = {"message": message} if path.endswith("chat") else {"response": text}
        return said | {"done": True, "prompt_eval_count": read, "eval_count": written}
    if path.endswith("/messages"):
        usage = {"input_tokens": read, "output_tokens": written}
        content = [{"type": "text", "text": text}]
        return {"model": "scripted", "content": content, "stop_reason": "end_turn", "usage": usage}
    if ":generateContent" in path:
        content = {"role": "model", "parts": [{"text": text}]}
        usage = {"promptTokenCount": read, "candidatesTokenCount": written}
        return {
            "candidates": [{"content": content, "finishReason": "STOP"}],
            "usageMetadata": usage,
        }
    return None


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path.endswith("/api/show"):  # litellm asks Ollama about the model
            return self._send(200, {}, {})
        self.server.requests.append(request)
        self.server.headers.append(str(self.headers))
        if self.path.endswith("/embeddings"):
            data = [{"embedding": self.server.embed(text)} for text in request["input"]]
            return self._send(200, {"data": data, "model": request["model"]}, {})
        answer = self.server.script(request)
        if isinstance(answer, Refuse):
            return self._send(
                answer.status, {"error": {"message": answer.message} | answer.more}, answer.headers
            )
        self.server.answered.append(request)
        if body := _in_another_dialect(self.path, answer):
            return self._send(200, body, {})
        message = {"role": "assistant", "content": answer.text}
        if answer.tool_calls:
            message["tool_calls"] = answer.tool_calls
        body = {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": answer.finish_reason}],
        }
        if answer.usage:
            names = ("prompt_tokens", "completion_tokens", "total_tokens")
            body["usage"] = dict(zip(names, (*answer.usage, sum(answer.usage)), strict=True))
        return self._send(200, body, {})

    def _send(self, status, body, headers):
        content = json.dumps(body).encode()
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(status)
            for name, value in {"content-type": "application/json", **headers}.items():
                self.send_header(name, value)
            self.send_header("content-length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def in_background(server):
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()
