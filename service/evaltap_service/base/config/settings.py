"""The keys of evaltap.yaml, but for those of its sources."""

import json
import os
import re
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    ValidationInfo,
    field_validator,
)

from evaltap.errors import suggest
from evaltap.exchange import LabelValue
from evaltap.judging.model import JudgeModel
from evaltap.judging.options import check_options
from evaltap.judging.pricing import Price
from evaltap_service.base.clock import DAY
from evaltap_service.base.config.sinks import Sinks
from evaltap_service.base.config.sources import SourceConfig, Strings
from evaltap_service.base.config.sources.outcomes import OutcomeSource
from evaltap_service.base.config.times import Lifetime, Schedule, Seconds


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True
    )


def _as_text(value: Any) -> Any:
    """Pydantic's own refusal would come with the value."""
    if isinstance(value, bool | list | dict):
        raise ValueError("should be text; put it in quotes")
    return value


Secret = Annotated[str, BeforeValidator(_as_text)]
"""A URL that may hold a password."""
Factor = Annotated[float, Field(ge=1, le=1000)]


class Oversampling(Section):
    flagged: Factor = 1
    """Multiplies the rate for exchanges with negative feedback, an error or a failed check."""
    labels: dict[str, dict[LabelValue, Factor]] = Field(default_factory=dict)
    """Factors for rare slices, by label and value. The largest factor that applies is used."""


def _false_as_off(value: object) -> object:
    """YAML 1.1 reads a bare `off` as false."""
    return "off" if value is False else value


class JudgeSettings(Section):
    model: str | None = None
    """litellm's name for the model, such as `openai/gpt-4o-mini`. It is part of judges' versions."""
    api_base: str | None = None
    """Another address for that model's provider, such as a gateway's."""
    api_key: str | None = Field(default=None, repr=False)
    """By default the provider's usual variable, such as OPENAI_API_KEY."""
    options: dict[str, Any] = Field(default_factory=dict, repr=False)
    """More parameters for that provider, such as Ollama's `num_ctx`. They enter judges' versions."""
    concurrency: int = Field(default=16, ge=1, le=512)
    """Requests in flight, in each replica."""
    sample_rate: float = Field(default=0.1, ge=0, le=1)
    """The share of production exchanges that each judge grades, unless it sets its own."""
    oversample: Oversampling = Field(default_factory=Oversampling)
    screen: Annotated[Literal["auto", "off"], BeforeValidator(_false_as_off)] = "auto"
    """With `auto`, a small model learnt from each judge's verdicts steers a quarter of its calls."""
    daily_budget_usd: float = Field(default=10, ge=0)
    """A hard cap for each UTC day, over all judges, `themes.model` and replicas. Sampling thins to fit."""
    daily_budget_calls: int | None = Field(default=None, ge=0)
    """The most requests to judges in a day, retries included."""
    run_budget_usd: float = Field(default=10, ge=0)
    """A hard cap for one command that calls a model, such as `eval`, `optimize` or `grade --judges`."""
    requests_per_minute: float | None = Field(default=None, gt=0)
    """Over all judges and replicas."""
    max_backlog: int = Field(default=100_000, ge=10)
    """Exchanges that may wait for one judge. Past that the queue is thinned at random."""
    price: Price | None = None
    """For a model that litellm has no price for, or has the wrong one for."""
    sampled_call_usd: float = Field(default=0.002, ge=0)
    """What the budgets count for a call of `sampled` code, whose real cost evaltap cannot see."""
    timeout: Seconds = Field(default=60, gt=0)
    """What one request has."""
    max_tokens: int | None = Field(default=None, gt=0)
    """The longest answer, thinking included. By default 1,000, or 10,000 for a model that thinks."""
    max_characters: int = Field(default=100_000, ge=2000)
    """A longer transcript is shortened, longest parts first."""

    @field_validator("options", mode="before")
    @classmethod
    def _can_be_passed_on(cls, options: Any) -> Any:
        if not isinstance(options, dict):  # pydantic's own refusal would show passwords
            raise ValueError("should be names with values, as in {num_ctx: 32768}")
        check_options(options)
        return json.loads(json.dumps(options, default=str))  # an `api_version` looks like a date

    def as_model(self) -> JudgeModel:
        return JudgeModel(
            self.model,
            self.api_base,
            self.api_key,
            self.timeout,
            self.max_tokens,
            self.max_characters,
            self.options,
        )

    def with_model(self, name: str) -> "JudgeSettings":
        """For a flag that overrides `model`, and may name another provider's."""
        model = self.as_model().named(name)
        own = {"api_base": model.api_base, "api_key": model.api_key, "options": model.options}
        return self.model_copy(update={"model": name, **own})


class DriftSettings(Section):
    every: Schedule = "1m"
    """How often `serve` looks."""
    warm_up: int = Field(default=1000, ge=50)
    """The verdicts that a baseline needs."""
    tolerance: float | None = Field(default=None, gt=0, lt=0.5)
    """How far the pass rate may wobble without that counting as evidence; by default it is learned."""
    threshold: float = Field(default=8.7, gt=0, lt=90)
    """The evidence that fires an alarm. Each 1 more makes false alarms about 2.7 times rarer."""


class ServerSettings(Section):
    external_url: str | None = Field(
        default=None, pattern=r"^(https?://[^\s/?#@]+[^\s?#]*|\$\{.*)$"
    )
    """Where people reach the pages. Links in alerts and digests use it."""
    token: str | None = Field(default=None, min_length=8, repr=False)
    """Opens the pages and the API. By default the variable EVALTAP_TOKEN."""
    identity_header: str | None = None
    """The header in which a proxy that signs people in names them, such as X-Forwarded-Email."""
    trusted_proxies: list[IPvAnyNetwork] = Field(default_factory=list)
    """The addresses or networks from which that header is believed; by default loopback."""


class EvalSettings(Section):
    trials: int = Field(default=1, ge=1)
    """How often `eval` and `gate` run each case."""
    reruns: int = Field(default=5, ge=0)
    """A case has regressed if it fails most of so many more trials."""
    baseline_trials: int = Field(default=6, ge=1)
    """For `gate --accept`. With fewer, flaky cases get into the baseline as steady ones."""
    concurrency: int = Field(default=8, ge=1)
    """Cases that run at once."""
    timeout: Seconds = Field(default=120, gt=0)
    """What the agent has for one turn of a case."""
    unrecorded: str = Field(default="undecided", pattern="^(undecided|error|fail|.+:.+)$")
    """For a call with no recording: `undecided`, `error` (as its result), `fail` or `file.py:name`."""
    system: str | None = None
    """A file with the system prompt to use in place of each case's own."""
    tools: str | None = None
    """A JSON or YAML file with the `tools` to use in place of each case's own."""
    user_model: str | None = None
    """The model that plays a case's `user`; by default `judge.model`."""
    user_turns: int = Field(default=6, ge=0)
    """The most turns that it may add to a case."""
    spans: bool = False
    """Read each turn from the OpenTelemetry spans that the agent's function emits."""
    model: str = "agent"
    """The `model` in requests to an agent that is an endpoint."""
    api_key: str | None = Field(default=None, repr=False)
    """The bearer token of the agent's endpoint."""


class ThemeSettings(Section):
    model: str | None = None
    """litellm's name for an embedding model to group reasons with. By default it is done offline."""
    api_base: str | None = None
    """Another address for that model."""
    api_key: str | None = Field(default=None, repr=False)
    """By default the provider's usual variable."""


class GitSettings(Section):
    remote: Secret = Field(repr=False)
    """A URL or path that git can push to without asking for anything."""
    base: str = Field(default="main", pattern="^[^-]")
    """Where the review branch starts."""
    branch: str = Field(default="evaltap/promoted", pattern="^[^-]")
    """The review branch."""
    path: str = "golden"
    """The folder of cases inside the repository."""
    branch_url: str | None = None
    """The branch's web page; by default guessed from the remote."""

    @field_validator("remote")
    @classmethod
    def _is_no_option(cls, remote: str) -> str:
        if remote.startswith("-"):
            raise ValueError("cannot start with a dash")
        return remote


class PromotionSettings(Section):
    holdout: float = Field(default=0, ge=0, le=1)
    """The share of conversations whose cases go to the `holdout` split."""
    git: GitSettings | None = None
    """Push cases to a review branch, instead of writing them into `golden`."""


class RedactionSettings(Section):
    enabled: bool = True
    """Replace personal data in promoted cases."""
    fields: Strings = Field(default_factory=list)
    """More JSON keys whose values are personal."""
    patterns: list[re.Pattern[str]] = Field(default_factory=list)
    """Regular expressions for more kinds; if one has a group, only that is replaced."""
    function: str | None = None
    """Your own function from text to text, as `file.py:name`. It runs last."""


class DigestSettings(Section):
    every: Schedule = "0 9 * * 1"
    """A cron line."""
    timezone: ZoneInfo | None = None
    """The time zone of the cron line, such as Europe/Berlin; by default UTC."""
    webhook: Secret | None = Field(default=None, repr=False)
    """A Slack-compatible URL. Without it the digest is only a page."""

    @field_validator("every")
    @classmethod
    def _is_cron(cls, every: str) -> str:
        if len(every.split()) != 5:
            raise ValueError('write a cron line, such as "0 9 * * 1" for Mondays at nine')
        return every


class NotifySettings(Section):
    webhook: Secret | None = Field(default=None, repr=False)
    """A Slack-compatible URL, told of alarms, problems and critical failures as they begin and end."""


class AuditSettings(Section):
    regrade_every: Seconds = Field(default=7 * DAY, gt=0)
    """How often each judge grades the labelled exchanges again."""
    regrade_limit: int = Field(default=500, ge=0)
    """How many of a judge's newest labels that covers."""


class ConversationSettings(Section):
    per_day: int = Field(default=1000, ge=0)
    """How many of each source's conversations, picked at random, have their text kept. 0 for none."""
    with_outcome: bool = True
    """Also keep the text of each conversation that has an outcome, reading it again if need be."""


class DiscoverySettings(Section):
    every: Seconds = Field(default=7 * DAY, ge=0)
    """How often `serve` looks for missing metrics, which asks no model. 0 for never."""


class Retention(Section):
    ids: Lifetime = Field(default=30 * DAY, gt=0)
    """How long repeats are recognised. A record from before that counts as `expired`."""
    verdicts: Lifetime = Field(default=90 * DAY, gt=0)
    """How long each exchange's row of verdicts is kept, and hourly rates by label. Totals stay."""
    text: Lifetime = Field(default=30 * DAY, gt=0)
    """How long the text of failures, judged exchanges, kept conversations and rejected records is kept."""
    labels: Lifetime = Field(default=180 * DAY, gt=0)
    """How long audit labels are kept, with the text of their exchanges."""
    history: Seconds = Field(default=DAY, gt=0)
    """How long all text of a quiet conversation is held, in case it goes on or a record is late."""


class Settings(Section):
    project: str = "default"
    """The `project` label of every series."""
    metrics: Strings = Field(default=["metrics.py"])
    """Files or modules. Every metric at their top level is used. The default file may be absent."""
    golden: str = "golden/"
    """The folder of case files."""
    baseline: str = "baseline.json"
    """The accepted run, which `gate --accept` writes. The gate works without one."""
    agent: str | None = None
    """The agent that `eval` runs, as `file.py:function` or an OpenAI-compatible base URL."""
    store: Secret = Field(default="sqlite:///.evaltap/store.db", repr=False)
    """A SQLAlchemy URL."""
    workers: int = Field(default_factory=lambda: min(os.cpu_count() or 1, 4), ge=1, le=256)
    """Processes that parse records and run checks; by default one a core, up to 4."""
    check_timeout: Seconds = Field(default=10, gt=0)
    """A check that takes longer on one exchange is stopped, and gives an `error`."""
    worker_memory_mb: int = Field(default=512, ge=1)
    """A worker that grows by more, beyond what it took to load the metrics, is replaced."""
    prices: dict[str, Price] = Field(default_factory=dict)
    """The prices of the agent's models and of `themes.model`, where litellm's list has none or another."""
    judge: JudgeSettings = Field(default_factory=JudgeSettings)
    drift: DriftSettings = Field(default_factory=DriftSettings)
    server: ServerSettings = Field(default_factory=ServerSettings)
    themes: ThemeSettings = Field(default_factory=ThemeSettings)
    promotion: PromotionSettings = Field(default_factory=PromotionSettings)
    redaction: RedactionSettings = Field(default_factory=RedactionSettings)
    digest: DigestSettings = Field(default_factory=DigestSettings)
    notify: NotifySettings = Field(default_factory=NotifySettings)
    eval: EvalSettings = Field(default_factory=EvalSettings)
    audit: AuditSettings = Field(default_factory=AuditSettings)
    conversations: ConversationSettings = Field(default_factory=ConversationSettings)
    discovery: DiscoverySettings = Field(default_factory=DiscoverySettings)
    retention: Retention = Field(default_factory=Retention)
    sources: list[Annotated[SourceConfig, Field(discriminator="kind")]] = Field(
        default_factory=list
    )
    outcomes: list[Annotated[OutcomeSource, Field(discriminator="kind")]] = Field(
        default_factory=list
    )
    sinks: Sinks = Field(default_factory=list)

    @field_validator("outcomes")
    @classmethod
    def _names_of_their_own(cls, outcomes: list[Any], info: ValidationInfo) -> list[Any]:
        names = [each.name for each in (*info.data.get("sources", ()), *outcomes)]
        repeated = next((each.name for each in outcomes if names.count(each.name) > 1), None)
        if repeated is not None:
            raise ValueError(f"two sources have the name `{repeated}`; rename one")
        logs = [each.name for each in info.data.get("sources", ())]
        for each in outcomes if "sources" in info.data else ():
            if each.source is not None and each.source not in logs:
                raise ValueError(
                    f"`{each.name}` names no source of logs: {suggest(each.source, logs)}"
                )
            if each.listed and each.source is None and len(logs) > 1:
                raise ValueError(
                    f"`{each.name}` takes unlisted conversations as good, so say whose it "
                    f"lists, as in `source: {logs[0]}`"
                )
        return outcomes

    @field_validator("sources", "outcomes", mode="before")
    @classmethod
    def _is_list(cls, sources: Any) -> Any:
        if not isinstance(sources, list):  # pydantic's own refusal would show passwords
            raise ValueError("should be a list; start each source with a dash")
        return sources

    @field_validator("sources")
    @classmethod
    def _distinct_names(cls, sources: list[SourceConfig]) -> list[SourceConfig]:
        names = [source.name for source in sources]
        repeated = next((name for name in names if names.count(name) > 1), None)
        if repeated is not None:
            raise ValueError(f"two sources have the name `{repeated}`; rename one")
        taken = next((s.renamed_from for s in sources if s.renamed_from in names), None)
        if taken is not None:
            raise ValueError(f"`renamed_from` names `{taken}`, which is still a source here")
        return sources
