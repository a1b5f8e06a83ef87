"""Write a rule or a rubric as a metric. Logged text goes in only as quoted literals."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from evaltap_service.discovery.rules import PHRASE_KINDS, RESULT_KINDS, Condition, Rule

_WIDTH = 88
_WHOLE = 'scope="conversation"'
_VARIABLES = {
    "label": "labelled",
    "says": "said",
    "user_opens_with": "asked",
    "user_replies": "replied",
    "calls": "called",
    "calls_without": "unprepared",
    "calls_beyond": "extra_calls",
    "turns_beyond": "extra_turns",
    "steps_beyond": "extra_steps",
    "repeats": "repeated",
    "repeats_in_a_row": "repeated",
    "invents": "invented",
    "failures": "failed",
    "empty_results": "empty",
    "returns": "returned",
    "results_with": "returned",
}

Definition = tuple[list[str], str]
"""The names that a metric imports from evaltap, and its code."""


def check_definition(name: str, rule: Rule, summary: str) -> Definition:
    """`summary` becomes a comment, so it must hold no logged text."""
    if ready_made := _ready_made(rule):
        function, arguments = ready_made
        return ["checks"], _comment(summary) + _call(f"{name} = checks.{function}", arguments)
    first = _VARIABLES[rule.any_of[0].kind]
    lines = list(_assignments(first, rule.any_of))
    test = first
    if rule.other:
        second = _VARIABLES[rule.other.kind]
        second = f"also_{second}" if second == first else second
        lines += _assignments(second, (rule.other,))
        later = f"any(place > min({first}) for place in {second})"
        tests = {
            "and": second,
            "and not": f"not {second}",
            "then": later,
            "then not": f"not {later}",
        }
        test += f" and {tests[rule.link or 'and']}"
    imports = ["Exchange", "Verdict", "metric"]
    if any(each.kind != "label" for each in rule.conditions):
        imports.append("Timeline")
        lines.insert(0, "    timeline = Timeline(x)\n")
    docstring = textwrap.fill(
        f'"""{summary}', _WIDTH, initial_indent="    ", subsequent_indent="    "
    )
    return imports, (
        f"@metric({_WHOLE})\ndef {name}(x: Exchange) -> Verdict:\n{docstring}\n"
        f'    """\n{"".join(lines)}    if {test}:\n'
        + _call("return Verdict", ["passed=False", f"reason={_folded(rule.describe(), 12)}"], 8)
        + "    return Verdict(passed=True)\n"
    )


def judge_definition(name: str, rubric: str, summary: str) -> Definition:
    arguments = [f"rubric={_folded(rubric, 4)}", _WHOLE]
    return ["judge"], _comment(summary) + _call(f"{name} = judge", arguments)


def _ready_made(rule: Rule) -> tuple[str, list[str]] | None:
    """The function in `evaltap.checks` that does what the rule does, with its arguments."""
    kind, arguments = rule.any_of[0]
    other = rule.other
    if kind == "says":
        phrases = [_literal(each.arguments[0]) for each in rule.any_of]
        if other and (rule.link, other.kind) == ("and not", "calls"):
            claim = phrases[0] if len(phrases) == 1 else f"[{', '.join(phrases)}]"
            return "claim_needs_call", [claim, _literal(other.arguments[0])]
        return None if other else ("never_says", phrases)
    if other or len(rule.any_of) > 1:
        return None
    given = _literals(arguments)
    return {
        "calls_without": ("tool_order", [*reversed(given), _WHOLE]),
        "calls_beyond": ("max_calls", given),
        "turns_beyond": ("max_turns", given),
        "invents": ("no_invented_ids", given),
        "repeats": None if given else ("no_repeated_calls", [_WHOLE]),
    }.get(kind)


def _assignments(variable: str, conditions: tuple[Condition, ...]) -> Iterator[str]:
    kind, arguments = conditions[0]
    if kind == "label":
        for number, (_, arguments) in enumerate(conditions):
            name, value = map(_literal, arguments)
            operator = "+=" if number else "="
            yield f"    {variable} {operator} [0] if x.labels.get({name}) == {value} else []\n"
    elif kind in PHRASE_KINDS and len({each.arguments[:-1] for each in conditions}) == 1:
        phrases = [each.arguments[-1] for each in conditions]
        yield _call(
            f"{variable} = timeline.{kind}", list(map(_literal, (*arguments[:-1], *phrases))), 4
        )
    else:
        for number, (_, arguments) in enumerate(conditions):
            is_whole = kind in ("returns", "results_with")  # where None is a value, or comes first
            given = list(map(_literal, arguments)) if is_whole else _literals(arguments)
            method = kind.removesuffix("_in_a_row")
            if method != kind:
                given.append("in_a_row=True")
            operator = "+=" if number else "="
            yield _call(f"{variable} {operator} timeline.{method}", given, 4)


def _literals(arguments: tuple[Any, ...]) -> list[str]:
    """Trailing Nones are left out, since None is the default."""
    given = list(arguments)
    while given and given[-1] is None:
        given.pop()
    return list(map(_literal, given))


def _literal(value: Any) -> str:
    text = repr(value)
    is_plain = isinstance(value, str) and '"' not in value and text.startswith("'")
    return f'"{text[1:-1]}"' if is_plain else text


def _folded(text: str, indent: int) -> str:
    """As one literal, or as several between brackets."""
    if len(_literal(text)) <= _WIDTH - indent - len("reason=,"):
        return _literal(text)
    parts = textwrap.wrap(
        text,
        _WIDTH - indent - 12,
        drop_whitespace=False,
        replace_whitespace=False,
        expand_tabs=False,
    )
    return (
        "(\n"
        + "".join(f"{' ' * (indent + 4)}{_literal(part)}\n" for part in parts)
        + " " * indent
        + ")"
    )


def _call(function: str, arguments: list[str], indent: int = 0) -> str:
    margin = " " * indent
    line = f"{margin}{function}({', '.join(arguments)})"
    if len(line) <= _WIDTH and "\n" not in line:
        return line + "\n"
    return (
        f"{margin}{function}(\n"
        + "".join(f"{margin}    {each},\n" for each in arguments)
        + f"{margin})\n"
    )


def _comment(text: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent="# ", subsequent_indent="# ") + "\n"


def name_for(rule: Rule) -> str:
    """An identifier that says what a passing conversation is like."""
    kind, arguments = rule.any_of[0]
    other = rule.other
    first, second, *rest = (*arguments, None, None)
    if other and (kind, rule.link, other.kind) == ("says", "and not", "calls"):
        parts: tuple[Any, ...] = ("no claim without", other.arguments[0])
    elif other and kind in RESULT_KINDS:
        verb = "no" if rule.link in ("and", "then") else "always"
        act = f"saying {other.arguments[0]}" if other.kind == "says" else other.arguments[0]
        parts = (verb, act if isinstance(act, str) else other.kind, "after", first or "a result")
    else:
        parts = {
            "says": ("never says", first),
            "user_opens_with": ("about", first),
            "user_replies": ("user never says", first),
            "label": (first, second),
            "calls": ("uses", first),
            "calls_without": (second, "before", first),
            "calls_beyond": ("few", second, "calls"),
            "turns_beyond": ("few turns",),
            "steps_beyond": ("few steps in a turn",),
            "repeats": ("no repeated", first or "calls"),
            "repeats_in_a_row": ("no repeated", first or "calls"),
            "invents": ("no invented", second or "ids", first and "for", first),
            "failures": (first, "succeeds") if first else ("tools succeed",),
            "empty_results": (first or "tools", "not empty"),
            "returns": (
                first or "results",
                "without",
                rest[0] if isinstance(rest[0], str) else second,
            ),
            "results_with": (first or "results", "without", second),
        }[kind]
    text = " ".join(re.sub("(?<=[a-z])(?=[A-Z])", " ", str(part)) for part in parts if part)
    name = "_".join(re.findall("[a-z0-9]+", text.lower().replace("'", ""))[:9])
    return name if re.match("[a-z].*_", name) else f"rule_{name or rule.id}"
