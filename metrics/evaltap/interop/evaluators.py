"""Check a library's evaluator, sample it if it is paid, and copy its settings for versioning."""

from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Any

from pydantic import BaseModel

from evaltap.definition import NamedOptions, metric_fields
from evaltap.errors import EvaltapError


def require_instance(evaluator: object, module: str, example: str) -> None:
    try:
        fits = isinstance(evaluator, import_module(module).Evaluator)
    except ImportError:
        fits = False
    if not fits:
        raise EvaltapError(f"{evaluator!r:.60} is not an instance of an evaluator; write {example}")


def adapter_fields(options: NamedOptions, *, paid: bool) -> dict[str, Any]:
    """An evaluator that calls a model is sampled, unless the user says otherwise."""
    fields = metric_fields(options)
    fields["sampled"] = options.get("sampled", paid or fields["sampled"])
    return fields


def identity(evaluator: object, undeciding: Collection[str]) -> tuple[Any, ...]:
    """The evaluator's class and settings, copied before grading can leave state in it."""
    settings = {k: _comparable(v) for k, v in vars(evaluator).items() if k not in undeciding}
    return (type(evaluator), settings)


def _comparable(value: Any) -> Any:
    """A fingerprint takes only the type of a library's object, but these hold settings."""
    if isinstance(value, BaseModel):
        return (type(value), value.model_dump())
    if isinstance(value, list | tuple):
        return [_comparable(item) for item in value]
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, Mapping):
        return {key: _comparable(item) for key, item in value.items()}
    config = getattr(value, "config", None)
    if isinstance(config, Mapping) and "model_id" in config:  # a Strands model
        return (type(value), config["model_id"])
    return value
