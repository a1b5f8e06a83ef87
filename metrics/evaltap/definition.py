"""Metrics, and the options that every kind of metric shares."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, Literal, TypedDict, Unpack, overload

from evaltap.errors import EvaltapError, suggest
from evaltap.exchange import Exchange
from evaltap.verdict import Verdict
from evaltap.versioning.fingerprint import fingerprint
from evaltap.versioning.import_time import Startup

Result = Verdict | bool | float | None
MetricFunction = Callable[[Exchange], Result | Awaitable[Result]]

_NAME = re.compile(r"[\w][\w .:/-]{0,99}")


class Options(TypedDict, total=False):
    threshold: float
    alert_below: float | None
    critical: bool
    when: Callable[[Exchange], object] | None
    scope: Literal["turn", "conversation"]
    pass_score: float
    sampled: bool
    sample_rate: float | None
    version: str | None


class NamedOptions(Options, total=False):
    name: str


@dataclass(frozen=True, eq=False)
class Metric:
    """A named function from an exchange to a verdict. Calling it calls that function."""

    function: MetricFunction = field(repr=False)
    _: KW_ONLY
    name: str = ""
    threshold: float = 1.0
    alert_below: float | None = None
    critical: bool = False
    when: Callable[[Exchange], object] | None = field(default=None, repr=False)
    scope: Literal["turn", "conversation"] = "turn"
    pass_score: float = 0.5
    sampled: bool = False
    sample_rate: float | None = None
    pinned_version: str | None = None
    recipe: tuple[Any, ...] | None = field(default=None, repr=False)
    """For a built-in: its name, revision and parameters, which stand for its code in the version,
    so that an evaltap upgrade changes the version only when it changes behaviour."""
    needs_reference: bool = False
    startup: Startup | None = field(default=None, repr=False)
    """What loading the project's metrics files does, which may configure this metric."""

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise EvaltapError('@metric takes options by keyword, as in @metric(name="polite")')
        if self.name and not _NAME.fullmatch(self.name):
            raise EvaltapError(f"{self.name!r} cannot name a metric: use letters, digits and _")
        for option in ("threshold", "alert_below", "pass_score", "sample_rate"):
            value = getattr(self, option)
            if value is not None and not (isinstance(value, int | float) and 0 <= value <= 1):
                raise EvaltapError(f"`{option}` is a fraction from 0 to 1, not {value!r}")
        if self.scope not in ("turn", "conversation"):
            raise EvaltapError(f'`scope` is "turn" or "conversation", not {self.scope!r}')
        if self.when is not None and not callable(self.when):
            raise EvaltapError("`when` is a function of the exchange, such as `lambda x: x.reply`")

    def __call__(self, exchange: Exchange) -> Any:
        if self.when is None or self.when(exchange):
            return self.function(exchange)
        return _nothing() if inspect.iscoroutinefunction(self.function) else None

    @property
    def kind(self) -> Literal["check", "judge"]:
        return "check"

    @cached_property
    def computed_version(self) -> str:
        """A hash of the source that decides this metric's verdicts."""
        return fingerprint(self.deciding_parts(), self.startup)

    @property
    def version(self) -> str:
        return self.pinned_version or self.computed_version

    def deciding_parts(self) -> tuple[Any, ...]:
        return (self.recipe or self.function, self.when, self.scope, float(self.pass_score))


async def _nothing() -> None:
    return None


def metric_fields(options: NamedOptions | Options) -> dict[str, Any]:
    """The fields of a Metric for the options that a user wrote."""
    known = NamedOptions.__optional_keys__
    unknown = min(options.keys() - known, default=None)
    if unknown is not None:
        raise EvaltapError(f"`{unknown}` is not an option of a metric; {suggest(unknown, known)}")
    fields: dict[str, Any] = dict(options)
    if (version := fields.pop("version", None)) is not None:
        fields["pinned_version"] = str(version)
    fields.setdefault("sampled", fields.get("sample_rate") is not None)
    return fields


@overload
def metric(function: MetricFunction, /, **options: Unpack[NamedOptions]) -> Metric: ...
@overload
def metric(**options: Unpack[NamedOptions]) -> Callable[[MetricFunction], Metric]: ...
def metric(
    function: MetricFunction | None = None, /, **options: Unpack[NamedOptions]
) -> Metric | Callable[[MetricFunction], Metric]:
    """Make a check of a function, sync or async, that returns a Verdict, bool, score or None."""

    def define(function: MetricFunction) -> Metric:
        name = getattr(function, "__name__", "")
        # A lambda, or a function that a factory makes many of, is named after its variable.
        made = name == "<lambda>" or getattr(function, "__closure__", None) is not None
        own_name = name if hasattr(function, "__wrapped__") or not made else ""
        return Metric(function, **{"name": own_name, **metric_fields(options)})

    return define if function is None else define(function)
