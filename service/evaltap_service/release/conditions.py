"""The conditions that the agent runs under in `eval`, as the config sets them."""

from dataclasses import replace
from pathlib import Path

from evaltap import yamltext
from evaltap.errors import EvaltapError, Unreachable
from evaltap.formats.definitions import as_functions
from evaltap.formats.turns import TurnRules
from evaltap.golden.agents import Conditions
from evaltap.golden.replay import Unrecorded
from evaltap.golden.simulated_user import AskModel
from evaltap.judging.prompt import Question
from evaltap_service.base.errors import Unavailable
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.project import Project


def turn_rules(project: Project) -> TurnRules:
    """What the sources say about tools describes the agent, so it holds in development too."""
    sources = project.settings.sources
    patterns = {source.tool_error_pattern for source in sources if source.tool_error_pattern}
    final_tools = frozenset(tool for source in sources for tool in source.final_tools)
    return TurnRules(final_tools=final_tools, tool_error_patterns=tuple(patterns))


def conditions_of(project: Project, budget: RunBudget) -> Conditions:
    settings = project.settings.eval
    root = project.config.root
    key = "system"
    try:
        system = _text(root / settings.system) if settings.system else None
        key = "tools"
        tools = _tools(root / settings.tools) if settings.tools else []
        key = "unrecorded"
        unrecorded = _unrecorded(project, settings.unrecorded)
        return Conditions(
            unrecorded, system, tools, _user_model(project, budget), settings.user_turns
        )
    except EvaltapError as error:
        raise project.config.mistake(("eval", key), str(error)) from error


def _user_model(project: Project, budget: RunBudget) -> AskModel | None:
    model = project.settings.judge.as_model().named(project.settings.eval.user_model)
    # The answer is no verdict, so a verdict's schema must not be imposed on it.
    model = replace(model, options={**model.options, "response_format": None})

    def ask(question: Question) -> str:
        try:
            return budget.ask_with_retries(model, question).text
        except Unavailable as error:
            raise Unreachable(f"the simulated user cannot be played: {error}") from None

    return ask if model.name else None


def _unrecorded(project: Project, choice: str) -> Unrecorded:
    match choice:
        case "undecided" | "error" | "fail":
            return choice
    return project.code.function(choice)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise EvaltapError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise EvaltapError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def _tools(path: Path) -> list[dict[str, object]]:
    listed = yamltext.Document(path, list_as="tools").data.get("tools")
    if not (tools := list(as_functions(listed if isinstance(listed, list) else ()))):
        raise EvaltapError(
            f"{path} must list tools' definitions, each with `name` and `parameters`"
        )
    return tools
