"""A chat's webhook, which keeps what it is sent."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from servers.scripted_model import in_background


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.heard += [message["text"]] if self.server.status in (200, None) else []
        if self.server.status is None:  # it posts the message, and keeps the sender waiting
            self.rfile.read()
            return
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook():
    with in_background(ThreadingHTTPServer(("127.0.0.1", 0), Webhook)) as server:
        server.heard, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        yield server
