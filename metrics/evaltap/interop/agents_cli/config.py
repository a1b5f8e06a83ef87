"""Read an agents-cli eval config. Our options sit under `evaltap`, a key that agents-cli ignores."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, cast

import yaml
from pydantic import BaseModel, ConfigDict, Field

from evaltap.definition import Metric, NamedOptions
from evaltap.errors import EvaltapError, suggest
from evaltap.interop.agents_cli.function import CustomFunction
from evaltap.interop.agents_cli.template import template_judge
from evaltap.interop.evaluators import adapter_fields
from evaltap.interop.scale import Scale
from evaltap.interop.shapes import Shape, checked

ReadFile = Callable[[Path], bytes]
FindFunction = Callable[[str], Callable[..., Any]]


class _Definition(Shape):
    name: str = ""
    custom_function: str | None = None
    custom_function_file: str | None = None
    remote_custom_function: str | None = None
    execution: Literal["local", "remote"] = "local"
    prompt_template: str | None = None
    judge_model_system_instruction: str = ""


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    enabled: bool = True
    scale: tuple[float, float] | None = None
    pass_score: float | None = None
    optional: list[str] = Field(default_factory=list)
    model: str | None = None
    when: str | None = None
    name: str | None = None
    threshold: float | None = None
    alert_below: float | None = None
    critical: bool | None = None
    scope: str | None = None
    sampled: bool | None = None
    sample_rate: float | None = None
    version: str | None = None


class _Config(Shape):
    metrics_to_run: list[str] = Field(default_factory=list)
    custom_metrics: list[_Definition] = Field(default_factory=list)
    evaltap: dict[str, Any] = Field(default_factory=dict)


def read_metrics(path: Path, read: ReadFile, find: FindFunction) -> list[Metric]:
    """The metrics that the config runs. Files come through `read`, so that workers see the same."""
    try:
        config = checked(_Config, _parsed(path, read))
        definitions = {definition.name: definition for definition in config.custom_metrics}
        known = {*definitions, *config.metrics_to_run}
        name = min(config.evaltap.keys() - known, default=None)
        if name is not None:
            raise EvaltapError(f"`evaltap.{name}`: there is no such metric; {suggest(name, known)}")
        metrics = []
        for name in dict.fromkeys(config.metrics_to_run):
            given = config.evaltap.get(name)
            options = checked(_Options, {} if given is None else given, ("evaltap", name))
            if options.enabled:
                definition = definitions.get(name) or _Definition(name=name)
                try:
                    metrics.append(_metric(definition, options, path.parent, read, find))
                except EvaltapError as error:
                    raise EvaltapError(f"the metric `{name}`: {error}") from error
        if not metrics:
            raise EvaltapError(
                "it runs no metric; an agents-cli config lists them in `metrics_to_run`"
            )
    except EvaltapError as error:
        raise EvaltapError(f"{path}: {error}") from error
    return metrics


def _text(path: Path, read: ReadFile) -> str:
    try:
        return read(path).decode("utf-8-sig")
    except OSError as error:
        raise EvaltapError(f"cannot read {path.name} in {path.parent}: {error.strerror}") from error
    except UnicodeError as error:
        raise EvaltapError(f"{path.name} is not UTF-8 text; save it as UTF-8") from error


def _parsed(path: Path, read: ReadFile) -> Any:
    text, is_json = _text(path, read), path.suffix.lower() == ".json"
    try:
        return json.loads(text) if is_json else yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise EvaltapError(f"line {line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise EvaltapError(f"not valid {'JSON' if is_json else 'YAML'}: {error}") from error


def _metric(
    definition: _Definition, options: _Options, folder: Path, read: ReadFile, find: FindFunction
) -> Metric:
    name, source = definition.name, definition.custom_function
    leave_out = f"leave it out with `evaltap: {{{name}: {{enabled: false}}}}`"
    if definition.execution == "remote" or definition.remote_custom_function:
        raise EvaltapError(
            f"it runs in Google's sandbox; make it a `custom_function` with `execution: local`, "
            f"or {leave_out}"
        )
    if definition.custom_function_file:
        if source is not None:
            raise EvaltapError("it has `custom_function` and `custom_function_file`; keep one")
        source = _text((folder / definition.custom_function_file).resolve(), read)
    if source is None and not definition.prompt_template:
        raise EvaltapError(
            "`custom_metrics` gives it no function or template, and built-in metrics run only in "
            f"Google's eval service; define it there, or {leave_out} and use one of evaltap's `rubrics`"
        )
    scale = Scale.of(options.scale, options.pass_score)
    shared = options.model_dump(exclude_none=True, include=set(NamedOptions.__optional_keys__))
    shared = {"name": name.lower()} | shared | {"pass_score": scale.pass_score}
    if options.when:
        shared["when"] = find(options.when)
    usual = cast(NamedOptions, shared)
    if source is not None:
        if options.model:
            raise EvaltapError(
                "`model` is for a prompt template, and this is a function; remove it"
            )
        function = CustomFunction(name, source, scale, options.optional)
        return Metric(function, **adapter_fields(usual, paid=function.calls_a_model))
    if options.pass_score is None:
        raise EvaltapError(
            "say what score passes, with the template's worst and best scores: add "
            f"`evaltap: {{{name}: {{scale: [1, 5], pass_score: 4}}}}` at the top level of this file"
        )
    if options.sampled is False:
        raise EvaltapError(
            "a judge is always queued; to judge every exchange, set `sample_rate: 1`"
        )
    if options.optional:
        raise EvaltapError("`optional` is for a function, and this is a prompt template; remove it")
    template = (
        f"{definition.judge_model_system_instruction}\n\n{definition.prompt_template}".strip()
    )
    return template_judge(template, scale, options.model, adapter_fields(usual, paid=True))
