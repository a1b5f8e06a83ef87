"""A real Phoenix that asks for a login, listens only on loopback, and reaches out to nothing."""

import os
from contextlib import contextmanager

import httpx

from servers.agent_spans import as_protobuf
from support.processes import eventually, free_port, python_with, running

API_KEY = "a-key-for-phoenix-that-is-32-characters-long"
_SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "PHOENIX_ENABLE_AUTH": "true",
    "PHOENIX_SECRET": "what-phoenix-signs-with-32-characters-long",
    "PHOENIX_ADMIN_SECRET": API_KEY,
}
# Its gRPC receiver listens on every interface, and has no setting for that.
_WITHOUT_GRPC = """
from phoenix.server.grpc_server import GrpcServer

async def stay_off(self): ...
GrpcServer.__aenter__ = stay_off

from phoenix.server.main import main
main()
"""


class Phoenix:
    def __init__(self, url, client):
        self.url, self._client = url, client

    def receive(self, project, spans):
        """Returns once it has stored them."""
        body = as_protobuf(spans, {"openinference.project.name": project})
        headers = {"content-type": "application/x-protobuf"}
        self._client.post("/v1/traces", content=body, headers=headers).raise_for_status()
        eventually(lambda: {span["spanId"] for span in spans} <= self._span_ids(project))

    def spans(self, project):
        return self._client.get(f"/v1/projects/{project}/spans").json().get("data", [])

    def annotations(self, project):
        wanted = {"span_ids": list(self._span_ids(project)), "limit": 1000}
        answer = self._client.get(f"/v1/projects/{project}/span_annotations", params=wanted)
        return answer.raise_for_status().json()["data"]

    def _span_ids(self, project):
        if not self._client.get(f"/v1/projects/{project}").is_success:
            return set()
        return {span["context"]["span_id"] for span in self.spans(project)}


@contextmanager
def phoenix_server(folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    # Not the caller's variables, which may name a collector, a database or an account.
    own = {"PATH": os.environ["PATH"], "HOME": str(folder), "PHOENIX_WORKING_DIR": str(folder)}
    environment = _SETTINGS | own | {"PHOENIX_PORT": str(port)}
    command = [python_with("phoenix"), "-c", _WITHOUT_GRPC, "serve"]
    login = {"authorization": f"Bearer {API_KEY}"}
    with (
        running(command, f"{url}/healthz", env=environment, cwd=folder),
        httpx.Client(base_url=url, headers=login, trust_env=False, timeout=60) as client,
    ):
        yield Phoenix(url, client)
