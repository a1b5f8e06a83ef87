"""Stands for Langfuse or a collector: it keeps each request, and answers as a test tells it to."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class TracingTool(ThreadingHTTPServer):
    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = script
        """From a request to a status and a body: bytes of protobuf, text of a web page, or JSON."""
        self.requests = []


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers["content-length"] or 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(request := Request(self.command, self.path, headers, sent))
        status, body = self.server.script(request)
        if isinstance(body, bytes):
            kind = "application/x-protobuf"
        elif isinstance(body, str):
            kind, body = "text/html", body.encode()
        else:
            kind, body = "application/json", json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass
