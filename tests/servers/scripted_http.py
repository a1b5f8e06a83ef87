"""A schema registry or a token endpoint: it answers each path as a test tells it to."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl


class Request(NamedTuple):
    path: str
    authorization: str | None
    form: dict


class ScriptedHttp(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bodies = {}
        """By path."""
        self.otherwise = 404, {"error_code": 40403, "message": "Schema not found"}
        self.requests = []
        self.headers = {}
        """Of the latest request."""

    def use_tls(self, context):
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"] or 0)).decode()))
        server.requests.append(Request(self.path, self.headers["authorization"], form))
        server.headers = self.headers
        found = server.bodies.get(self.path)
        status, body = (200, found) if found else server.otherwise
        self.send_response(status)
        self.send_header("content-length", str(len(content := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass
