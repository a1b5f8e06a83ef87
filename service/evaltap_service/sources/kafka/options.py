"""From a source's keys to the options of kafka-python's consumer, checked before it connects."""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from kafka import KafkaConsumer
from kafka.net.sasl import SASL_MECHANISMS

from evaltap.errors import EvaltapError, suggest
from evaltap.hashing import digest
from evaltap_service.base.config.sources import KafkaSource
from evaltap_service.sources.base import BATCH_BYTES, FindFunction
from evaltap_service.sources.kafka.oauth import ClientCredentials, OwnTokens

TOKENS = "sasl_oauth_token_provider"
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_DEFAULTS = {
    "client_id": "evaltap",
    "allow_auto_create_topics": False,
    "bootstrap_timeout_ms": 10_000,
    "fetch_max_bytes": BATCH_BYTES,  # the client holds several copies of a response
    "fetch_max_wait_ms": 100,
    "isolation_level": "read_committed",
    "metrics_enabled": False,
    "reconnect_backoff_max_ms": 2000,
    # After a crash, the dead member keeps its partitions for this long.
    "session_timeout_ms": 10_000,
}
_OURS = {
    "auto_offset_reset": "none",
    "enable_auto_commit": False,
    "key_deserializer": None,
    "value_deserializer": None,
}


def consumer_options(
    config: KafkaSource, root: Path, store_id: str | None, find_function: FindFunction
) -> dict[str, Any]:
    """Under TOKENS is what makes a provider, so that a new connection drops a refused token."""
    given = {name: checked_option(name, value, root) for name, value in config.client.items()}
    options: dict[str, Any] = _DEFAULTS | given | _OURS
    options["bootstrap_servers"] = ",".join(config.bootstrap_servers)
    derived = f"evaltap-{digest('group', store_id or '', config.name).hex()[:12]}"
    group = config.group_id or options.get("group_id") or derived
    options["group_id"] = group if store_id else None
    options[TOKENS] = _tokens(config, root, find_function)
    if options[TOKENS]:
        options.setdefault("security_protocol", "SASL_SSL")
        options.setdefault("sasl_mechanism", "OAUTHBEARER")
        if options["sasl_mechanism"] != "OAUTHBEARER" or not _logs_in(options):
            raise EvaltapError(
                "tokens are used only where `security_protocol` is SASL_SSL or SASL_PLAINTEXT, "
                "and `sasl_mechanism` is OAUTHBEARER"
            )
    elif _logs_in(options):
        _require_credentials(options)
    return options


def checked_option(name: str, value: Any, root: Path, client: Any = KafkaConsumer) -> Any:
    known, role = client.DEFAULT_CONFIG, "consumer" if client is KafkaConsumer else "producer"
    if name not in known:
        fix = suggest(name.replace(".", "_"), known)
        if "oauthbearer" in name:
            fix = "a token endpoint goes under the source's `oauth`"
        elif name.replace(".", "_").startswith(("schema_registry", "basic_auth")):
            fix = "a registry goes under the source's `schema_registry`"
        raise EvaltapError(f"`{name}` is not an option of kafka-python's {role}; {fix}")
    if name.endswith("file"):
        if not (path := root / str(value)).is_file():
            raise EvaltapError(f"`{name}` is {path}, and there is no such file")
        return str(path)
    if name.endswith(("username", "password")):
        return str(value)
    # The client takes a protocol that it does not know for PLAINTEXT.
    if choices := {"sasl_mechanism": SASL_MECHANISMS, "security_protocol": _PROTOCOLS}.get(name):
        if str(value).upper() not in choices:
            raise EvaltapError(f"`{name}` must be one of {', '.join(choices)}")
        return value.upper()
    if name == "api_version":  # YAML has no tuples
        parts = value if isinstance(value, list) else str(value).split(".")
        if not all(str(part).isdecimal() for part in parts):
            raise EvaltapError(f"`api_version` is `{value}`; write it as 2.8")
        return tuple(int(part) for part in parts)
    if isinstance(value, str) and isinstance(known[name], int):  # as a variable gives it
        if (typed := {"true": True, "false": False}.get(value.lower())) is not None:
            return typed
        if not value.isdecimal():
            wanted = "true or false" if isinstance(known[name], bool) else "a whole number"
            raise EvaltapError(f"`{name}` must be {wanted}")
        return int(value)
    return value


def _tokens(
    config: KafkaSource, root: Path, find_function: FindFunction
) -> Callable[[], Any] | None:
    target = config.client.get(TOKENS)
    if target is None:
        return partial(ClientCredentials, config.oauth, root) if config.oauth else None
    if config.oauth:
        raise EvaltapError(f"give `{TOKENS}` or the source's `oauth`, not both")
    if not (isinstance(target, str) and ":" in target):  # it may be a token, so it is not quoted
        raise EvaltapError(f"write `{TOKENS}` as file.py:name, of a function that returns a token")
    return partial(OwnTokens, target, find_function(target))


def _logs_in(options: dict[str, Any]) -> bool:
    return options.get("security_protocol") in ("SASL_PLAINTEXT", "SASL_SSL")


def _require_credentials(options: dict[str, Any]) -> None:
    """The client would find these missing at each login, and try again until its time ran out."""
    mechanism = options.get("sasl_mechanism")
    if not mechanism:
        raise EvaltapError(f"SASL needs `sasl_mechanism`: one of {', '.join(SASL_MECHANISMS)}")
    if mechanism == "OAUTHBEARER":
        raise EvaltapError(f"OAUTHBEARER needs the source's `oauth`, or `{TOKENS}: file.py:name`")
    if mechanism.startswith(("PLAIN", "SCRAM")):
        for name in ("sasl_plain_username", "sasl_plain_password"):
            if name not in options:
                raise EvaltapError(f"{mechanism} needs `{name}`")
    if mechanism == "GSSAPI" and sys.platform != "win32":  # Windows has its own Kerberos
        try:
            importlib.import_module("gssapi")
        except (ImportError, OSError) as error:
            raise EvaltapError(
                f"GSSAPI needs the package `gssapi` and the system's Kerberos libraries ({error}); "
                "install them where evaltap runs: `pip install gssapi`"
            ) from error
