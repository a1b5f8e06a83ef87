"""Fetch the tests' tools into .tools, without root: `make tools TOOLS="all|default|none|NAME..."`.

A tool that cannot be fetched is reported and left out, so that its tests skip.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from support.tools import RECEIPT, ROOT, TOOLS, installed

QUIET = {"UV_PYTHON_DOWNLOADS": "never", "HF_HUB_DISABLE_TELEMETRY": "1"}
UV = [sys.executable, "-m", "uv"]
MAVEN_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1"
APT_STATE = TOOLS / ".apt"

# Relative to itself, so that a copy of the folder works too.
LAUNCHER = """#!/bin/sh
root=$(cd "$(dirname "$0")/.." && pwd)
export LD_LIBRARY_PATH="{libraries}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
{setup}
exec "$root/{program}" "$@"
"""


class Unavailable(Exception):
    pass


def run(*command, **options):
    name = "uv" if [*command[:3]] == UV else Path(command[0]).name
    if not shutil.which(command[0]):
        raise Unavailable(f"{name} is not installed")
    try:
        result = subprocess.run(
            [*map(str, command)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=os.environ | QUIET,
            timeout=1800,
            **options,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{name} did not finish") from None
    if result.returncode:
        ending = (result.stderr.strip() or result.stdout).splitlines()[-4:]
        raise Unavailable("\n    ".join([f"{name} failed", *ending]))


@cache
def apt_get():
    """The command, with the machine's sources and installed packages, but a state of its own."""
    for folder in ("lists/partial", "cache"):
        (APT_STATE / folder).mkdir(parents=True, exist_ok=True)
    # A file, because only there can the machine's hooks, which expect root, be cleared.
    (APT_STATE / "apt.conf").write_text(f"""
        Dir::State::lists "{APT_STATE}/lists";
        Dir::Cache "{APT_STATE}/cache";
        Debug::NoLocking "true";
        Acquire::Retries "1";
        Acquire::http::Timeout "20";
        Acquire::Languages "none";
        #clear APT::Update::Pre-Invoke;
        #clear APT::Update::Post-Invoke;
        #clear APT::Update::Post-Invoke-Success;
    """)
    command = ["apt-get", "-qq", "-c", APT_STATE / "apt.conf"]
    run(*command, "update")  # which only warns of a source that it cannot reach
    return command


@dataclass
class Debian:
    """Unpacks packages, and those of their dependencies that the machine lacks."""

    packages: list[str]
    programs: dict[str, str]  # a name in bin/, and a pattern for the file that it starts
    setup: str = ""

    def fetch(self, folder):
        download = ["install", "-y", "--download-only", "--no-install-recommends", *self.packages]
        command = apt_get()
        with tempfile.TemporaryDirectory(dir=APT_STATE) as archives:
            Path(archives, "partial").mkdir()
            run(*command, "-o", f"Dir::Cache::archives={archives}", *download)
            for package in Path(archives).glob("*.deb"):
                run("dpkg", "-x", package, folder / "debian")
        patterns = ["lib/*-linux-*", "usr/lib/*-linux-*", "usr/lib/*-linux-*/pulseaudio"]
        libraries = [each for pattern in patterns for each in folder.glob(f"debian/{pattern}")]
        libraries.append(folder / "debian/usr/lib")
        (folder / "bin").mkdir()
        for name, pattern in self.programs.items():
            program = next(folder.glob(f"debian/{pattern}"), None)
            if not program:
                raise Unavailable(f"this system's packages hold no /{pattern}")
            self.relocate(folder, program)
            launcher = folder / "bin" / name
            launcher.write_text(
                LAUNCHER.format(
                    libraries=":".join(f"$root/{each.relative_to(folder)}" for each in libraries),
                    setup=self.setup,
                    program=program.relative_to(folder),
                )
            )
            launcher.chmod(0o755)

    def relocate(self, folder, program):
        """For a program that looks for its files where the package would have put them."""


@dataclass
class DebianChromium(Debian):
    setup: str = 'export FONTCONFIG_FILE="$root/fonts.conf"'

    def relocate(self, folder, program):
        # A server may have no fonts, and then no text has a size.
        (folder / "fonts.conf").write_text(
            "<fontconfig><dir>/usr/share/fonts</dir>"
            '<dir prefix="relative">debian/usr/share/fonts</dir>'
            '<cachedir prefix="xdg">fontconfig</cachedir></fontconfig>'
        )


@dataclass
class DebianAlertmanager(Debian):
    setup: str = 'cd "$root/debian"'

    def relocate(self, folder, program):
        # It exits without its templates, and no flag says where they are. The path in the program
        # becomes a relative one of the same length.
        path = b"share/prometheus/alertmanager"
        program.write_bytes(program.read_bytes().replace(b"/usr/" + path, b"usr//" + path))


@dataclass
class Conda:
    packages: list[str]

    def fetch(self, folder):
        folder.rmdir()  # micromamba wants to make it
        channel = ["--override-channels", "-c", "conda-forge"]
        run("micromamba", "create", "-y", "-p", folder, *channel, *self.packages)


@dataclass
class CondaPython(Conda):
    libraries: list[str]
    pins: Path

    def fetch(self, folder):
        super().fetch(folder)
        python = ["--python", folder / "bin/python"]
        run(*UV, "pip", "install", "-q", *python, "-c", self.pins.name, *self.libraries, cwd=ROOT)


@dataclass
class Environment:
    pins: Path

    def fetch(self, folder):
        run(*UV, "venv", "-q", "--python", sys.executable, folder)
        run(*UV, "pip", "sync", "-q", "--python", folder / "bin/python", self.pins)


@dataclass
class LowestVersions:
    """The oldest of each direct dependency that the project allows."""

    pins: Path

    def fetch(self, folder):
        run(*UV, "venv", "-q", "--python", sys.executable, folder)
        choice = ["--resolution", "lowest-direct", "--python", folder / "bin/python"]
        run(*UV, "pip", "install", "-q", *choice, "-r", self.pins)


@dataclass
class Npm:
    packages: list[str]

    def fetch(self, folder):
        flags = "--ignore-scripts --no-audit --no-fund --no-update-notifier --fetch-retries=0"
        run(
            "npm", "install", "--loglevel=error", "--prefix", folder, *flags.split(), *self.packages
        )


@dataclass
class Maven:
    """Copies the jars that a POM depends on."""

    pins: Path

    def fetch(self, folder):
        goal = f"{MAVEN_PLUGIN}:copy-dependencies"
        shutil.copy(self.pins, folder / "pom.xml")
        run("mvn", "-q", "-B", goal, f"-DoutputDirectory={folder / 'jars'}", cwd=folder)


@dataclass
class MavenArchive:
    artifact: str

    def fetch(self, folder):
        where = f"-Dartifact={self.artifact}", f"-DoutputDirectory={folder}"
        run("mvn", "-q", "-B", f"{MAVEN_PLUGIN}:copy", *where, cwd=folder)
        (archive,) = folder.glob("*.tar.gz")
        run("tar", "-xzf", archive, cwd=folder)
        archive.unlink()


@dataclass
class Model:
    def fetch(self, folder):
        run(sys.executable, ROOT / "tests/servers/make_gguf.py", folder / "judge.gguf")


@dataclass
class Tool:
    name: str
    ways: list  # tried in order
    programs: list[str] = field(default_factory=list)  # the first must answer `--version`
    variable: str = ""  # with which the tests can be given another
    by_default: bool = True

    @property
    def folder(self):
        return TOOLS / self.name

    def receipt(self):
        """It changes with the recipe and its pins, and with the folder, which environments name."""
        pins = [way.pins.read_text() for way in self.ways if hasattr(way, "pins")]
        digest = hashlib.sha256(repr([self.ways, pins, self.folder]).encode()).hexdigest()
        return "\n".join([digest, *self.programs, ""])

    def is_present(self):
        if os.environ.get(self.variable) or (self.programs and all(map(installed, self.programs))):
            return True
        receipt = self.folder / RECEIPT
        return receipt.exists() and receipt.read_text() == self.receipt()

    def fetch(self):
        problems = []
        for way in self.ways:
            try:
                return self._fetch_by(way)
            except (Unavailable, OSError) as problem:
                problems.append(str(problem))
                shutil.rmtree(self.folder, ignore_errors=True)
        raise Unavailable("\n  ".join(problems))

    def _fetch_by(self, way):
        # So that what arrives whole, and cannot run here, is not downloaded on every run.
        unusable = TOOLS / f"{self.name}.{type(way).__name__.lower()}.unusable"
        if unusable.exists():
            raise Unavailable(f"{unusable.read_text()}\n    Delete {unusable} to try again.")
        (self.folder / RECEIPT).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        way.fetch(self.folder)
        try:
            for program in self.programs:
                if not (self.folder / "bin" / program).exists():
                    raise Unavailable(f"the package holds no {program}")
            if self.programs:
                run(self.folder / "bin" / self.programs[0], "--version")
        except Unavailable as problem:
            unusable.write_text(str(problem))
            raise
        draft = self.folder / f"{RECEIPT}.draft"
        draft.write_text(self.receipt())
        draft.replace(self.folder / RECEIPT)


def within(folder, *names):
    return {name: f"{folder}/{name}" for name in names}


CATALOGUE = [
    Tool(
        "chromium",
        [DebianChromium(["chromium", "fonts-dejavu-core"], within("usr/lib/chromium", "chromium"))],
        ["chromium"],
    ),
    Tool(
        "postgresql",
        [
            Debian(
                ["postgresql"],
                within("usr/lib/postgresql/*/bin", "initdb", "postgres", "pg_isready"),
            ),
            Conda(["postgresql"]),
        ],
        ["initdb"],  # the tests look for the others beside it
    ),
    Tool("pgbouncer", [Debian(["pgbouncer"], within("usr/sbin", "pgbouncer"))], ["pgbouncer"]),
    Tool(
        "prometheus",
        [Debian(["prometheus"], within("usr/bin", "prometheus", "promtool"))],
        ["prometheus", "promtool"],
    ),
    Tool(
        "alertmanager",
        [
            DebianAlertmanager(
                ["prometheus-alertmanager"], {"alertmanager": "usr/bin/prometheus-alertmanager"}
            )
        ],
        ["alertmanager"],
    ),
    Tool("kafka", [Maven(ROOT / "tests/environments/kafka.xml")]),
    Tool("apicurio", [MavenArchive("io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all")]),
    Tool("logrotate", [Debian(["logrotate"], within("usr/sbin", "logrotate"))], ["logrotate"]),
    Tool(
        "k8s",
        [Conda(["kubernetes-helm=4", "kubernetes-server", "kubernetes-client", "etcd"])],
        ["etcd", "kube-apiserver", "kubectl", "helm"],
    ),
    Tool("compose", [Conda(["docker-compose"])], ["docker-compose"]),
    Tool(
        "grafana-schema",
        [Npm(["@grafana/schema@13.2.3", "typescript@5"])],
        variable="EVALTAP_TEST_GRAFANA_SCHEMA",
    ),
    # Vercel's AI SDK, whose logs differ from one major version to the next.
    Tool(
        "vercel",
        [
            Npm(
                [
                    "ai@7.0.185",
                    "ai6@npm:ai@6.0.347",
                    "ai5@npm:ai@5.0.299",
                    "@ai-sdk/otel@1.0.185",
                    "@opentelemetry/context-async-hooks@2.12.2",
                    "@opentelemetry/otlp-transformer@0.223.3",
                    "@opentelemetry/sdk-trace-base@2.12.2",
                    "zod@4.6.7",
                ]
            )
        ],
    ),
    # A second Python, under which metric versions must come out the same.
    Tool(
        "python",
        [
            CondaPython(
                ["python=3.12" if sys.version_info[:2] == (3, 13) else "python=3.13"],
                ["pydantic", "msgspec", "pyyaml", "jsonschema"],
                ROOT / "requirements.txt",
            )
        ],
        variable="EVALTAP_TEST_PYTHON",
    ),
    # Agent frameworks and Phoenix, whose dependencies do not resolve together.
    *(
        Tool(pins.stem, [Environment(pins)], variable="EVALTAP_TEST_ENVIRONMENTS")
        for pins in sorted(ROOT.glob("tests/environments/*.txt"))
    ),
    Tool("lowest", [LowestVersions(ROOT / "pyproject.toml")]),
    # Over a gigabyte, for one test.
    Tool("llama", [Conda(["llama.cpp=*=cpu*"])], ["llama-server"], by_default=False),
    Tool("model", [Model()], variable="EVALTAP_TEST_MODEL", by_default=False),
]


def chosen(words):
    groups = {"all": CATALOGUE, "default": [t for t in CATALOGUE if t.by_default], "none": []}
    groups |= {tool.name: [tool] for tool in CATALOGUE}
    if unknown := [word for word in words if word not in groups]:
        sys.exit(f"There is no tool `{unknown[0]}`. Choose from: {' '.join(groups)}")
    return [tool for word in words for tool in groups[word]]


def install(tools):
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another run may be half-way through a folder
        for tool in tools:
            if tool.is_present():
                continue
            print(f"Fetching {tool.name} into .tools ... ", end="", flush=True)
            start = time.monotonic()
            try:
                tool.fetch()
                print(f"{time.monotonic() - start:.0f} s")
            except Unavailable as problem:
                print(f"not available, so its tests will skip:\n  {problem}")
        shutil.rmtree(APT_STATE, ignore_errors=True)


if __name__ == "__main__":
    try:
        install(chosen(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
