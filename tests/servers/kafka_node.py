"""One process of Apache Kafka in KRaft mode, as both broker and controller, on loopback."""

import os
import socket
import subprocess

import pytest

from support.processes import eventually, free_port, program
from support.tools import fetched

SECRET = "hunter2hunter2"
_CLUSTER_ID = "ZXZhbHRhcC10ZXN0cy0wMQ"
_SECURITY = "org.apache.kafka.common.security"
LISTENERS = {"open": "PLAINTEXT", "sasl": "SASL_PLAINTEXT", "tls": "SASL_SSL"}
_IN_A_HURRY = {
    "group.min.session.timeout.ms": 1000,
    "group.coordinator.append.linger.ms": 0,
    "log.cleaner.backoff.ms": 100,
    "log.cleaner.dedupe.buffer.size": 2**22,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
    "connection.failed.authentication.delay.ms": 0,
}


def java(*options):
    jars = fetched("kafka", "jars") or pytest.skip("needs Apache Kafka")
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return [program("java"), quiet, "-XX:+UseSerialGC", *options, "-cp", f"{jars}/*"]


def certify(folder):
    """`ca.pem` signs itself, and will do for a server and for a client."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker"
    files = "-keyout key.pem -out ca.pem -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), *files.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


class Node:
    def __init__(self, id, folder):
        self.id, self.folder, self.process = id, folder / f"node-{id}", None
        self.ports = {name: free_port() for name in (*LISTENERS, "controller")}
        self._settings = self.folder / "server.properties"

    def address(self, listener="open"):
        return f"127.0.0.1:{self.ports[listener]}"

    def format(self, nodes, **more):
        self.folder.mkdir()
        listeners = [f"{name.upper()}://{self.address(name)}" for name in self.ports]
        protocols = LISTENERS | {"controller": "PLAINTEXT"}
        settings = {
            "process.roles": "broker,controller",
            "node.id": self.id,
            "log.dirs": self.folder / "logs",
            "controller.quorum.voters": ",".join(
                f"{n.id}@{n.address('controller')}" for n in nodes
            ),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "OPEN",
            "listeners": ",".join(listeners),
            "advertised.listeners": ",".join(listeners),
            "listener.security.protocol.map": ",".join(
                f"{k.upper()}:{v}" for k, v in protocols.items()
            ),
            "offsets.topic.replication.factor": len(nodes),
            "transaction.state.log.replication.factor": len(nodes),
        }
        settings |= self._access() | _IN_A_HURRY | more
        self._settings.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        scram = f"SCRAM-SHA-512=[name=grader,password={SECRET}]"
        arguments = ["format", "-t", _CLUSTER_ID, "-c", self._settings, "--add-scram", scram]
        command = [*java("-XX:TieredStopAtLevel=1"), "kafka.tools.StorageTool", *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def _access(self):
        """`grader` may do anything, and `guest` what ACLs allow. A token is an unsigned JWT."""
        certificates = self.folder.parent
        both = self.folder / "both.pem"
        both.write_text(
            "".join((certificates / name).read_text() for name in ("key.pem", "ca.pem"))
        )
        users = f'user_grader="{SECRET}" user_guest="{SECRET}"'
        modules = {
            "plain": f"plain.PlainLoginModule required {users};",
            "scram-sha-512": "scram.ScramLoginModule required;",
            "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="a";',
        }
        return {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:grader",
            "sasl.enabled.mechanisms": ",".join(modules).upper(),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": both,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": certificates / "ca.pem",
            "listener.name.tls.ssl.client.auth": "requested",
            **{
                f"listener.name.{listener}.{name}.sasl.jaas.config": f"{_SECURITY}.{module}"
                for listener in ("sasl", "tls")
                for name, module in modules.items()
            },
        }

    def start(self):
        # Tests are over before the optimising compiler would pay. A benchmark is not.
        compiler = ["-XX:TieredStopAtLevel=1"] * ("PYTEST_CURRENT_TEST" in os.environ)
        with (self.folder / "output").open("a") as output:
            command = [*java("-Xmx512m", *compiler), "kafka.Kafka", self._settings]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

    def wait_until_up(self):
        def is_listening():
            assert self.process.poll() is None, (self.folder / "output").read_text()[-4000:]
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.ports["open"])) == 0

        eventually(is_listening)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
