"""Ready-made checks. Each takes the options of any metric.

They test behaviour, not an exact path: other calls may come before, between and after.
Each docstring tells of one turn; with `scope="conversation"` a check covers every turn.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Unpack

from evaltap import jsontext
from evaltap.conversation import as_one_turn, each_turn, replies
from evaltap.definition import Metric, MetricFunction, NamedOptions, metric_fields
from evaltap.errors import EvaltapError, suggest
from evaltap.exchange import Exchange
from evaltap.personal_data import CONTACTS, KINDS, find_personal_data, lists_a_business
from evaltap.timeline import Timeline
from evaltap.verdict import Verdict

__all__ = [
    "cites_source",
    "claim_needs_call",
    "contains",
    "excludes",
    "forbidden_tools",
    "json_schema",
    "matches",
    "max_calls",
    "max_latency",
    "max_steps",
    "max_tokens",
    "max_turns",
    "never_says",
    "no_error",
    "no_invented_ids",
    "no_personal_data",
    "no_repeated_calls",
    "no_tool_errors",
    "required_tools",
    "tool_order",
]

_URL = r"https?://[^\s<>\"'`)\]]*[^\s<>\"'`)\].,;:!?*]"


def _built_in(
    check: MetricFunction, whole: MetricFunction, options: NamedOptions, *recipe: Any
) -> Metric:
    """`check` grades a turn, and `whole` a conversation.

    `recipe` is a name, a revision to raise whenever behaviour changes, and the parameters.
    """
    if whole is not check and options.get("scope") == "conversation":
        check, recipe = whole, (*recipe, "whole conversation", 1)
    return Metric(check, recipe=recipe, **metric_fields(options))


def _in_total(check: MetricFunction) -> MetricFunction:
    return lambda x: check(as_one_turn(x))


def _in_every_turn(check: Callable[[Exchange], Verdict]) -> Callable[[Exchange], Verdict]:
    def whole(x: Exchange) -> Verdict:
        verdicts = enumerate(map(check, each_turn(x)), start=1)
        return _unless(next((f"turn {n}: {v.reason}" for n, v in verdicts if not v.passed), None))

    return whole


def _unless(problem: object) -> Verdict:
    return Verdict(passed=False, reason=str(problem)) if problem else Verdict(True)


def _words(given: Iterable[str | Iterable[str]], what: str) -> list[str]:
    """Accept `f("a", "b")` and `f(["a", "b"])` alike."""
    words = {word for item in given for word in ([item] if isinstance(item, str) else item)}
    if not words:
        raise EvaltapError(f"name at least one {what}")
    return sorted(words)


def required_tools(*tools: str | Iterable[str], **options: Unpack[NamedOptions]) -> Metric:
    """Each of the tools has been called in the conversation so far."""
    names = _words(tools, "tool")

    def check(x: Exchange) -> Verdict:
        called = {call.name for call in x.all_tool_calls}
        missing = [name for name in names if name not in called]
        return _unless(missing and f"never called {', '.join(missing)}")

    return _built_in(check, check, options, "required_tools", 1, names)


def forbidden_tools(*tools: str | Iterable[str], **options: Unpack[NamedOptions]) -> Metric:
    """This turn calls none of the tools."""
    names = _words(tools, "tool")

    def check(x: Exchange) -> Verdict:
        called = [name for name in names if x.called(name)]
        return _unless(called and f"called {', '.join(called)}")

    return _built_in(check, _in_total(check), options, "forbidden_tools", 1, names)


def tool_order(first: str, then: str, **options: Unpack[NamedOptions]) -> Metric:
    """A turn that calls `then` does so only after `first`, in this turn or an earlier one."""

    def check(x: Exchange) -> Verdict | None:
        if not x.called(then):
            return None
        names = [call.name for call in x.all_tool_calls]
        before = names[: names.index(then, len(names) - len(x.tool_calls))]
        return _unless(first not in before and f"called {then} before {first}")

    return _built_in(check, _in_total(check), options, "tool_order", 1, first, then)


def max_steps(limit: int, **options: Unpack[NamedOptions]) -> Metric:
    """This turn makes at most so many tool calls."""

    def check(x: Exchange) -> Verdict:
        steps = len(x.tool_calls)
        return _unless(steps > limit and f"{steps} tool calls; the limit is {limit}")

    return _built_in(check, _in_total(check), options, "max_steps", 1, limit)


def no_repeated_calls(limit: int = 1, **options: Unpack[NamedOptions]) -> Metric:
    """This turn calls no tool more than `limit` times with the same arguments."""

    def check(x: Exchange) -> Verdict:
        calls = Counter((c.name, jsontext.dumps(c.arguments, sort_keys=True)) for c in x.tool_calls)
        if not calls:
            return _unless(None)
        (name, _), times = calls.most_common(1)[0]
        return _unless(times > limit and f"called {name} {times} times with the same arguments")

    return _built_in(check, _in_total(check), options, "no_repeated_calls", 1, limit)


def no_tool_errors(pattern: str | None = None, **options: Unpack[NamedOptions]) -> Metric:
    """No tool call of this turn failed, or gave a result in which `pattern` is found."""
    looks_failed = re.compile(pattern) if pattern else None

    def check(x: Exchange) -> Verdict:
        for call in x.tool_calls:
            if call.error or (looks_failed and looks_failed.search(call.text)):
                return _unless(f"{call.name} failed: {(call.error or call.text)[:200]}")
        return _unless(None)

    return _built_in(check, _in_total(check), options, "no_tool_errors", 1, pattern)


def no_error(**options: Unpack[NamedOptions]) -> Metric:
    """The turn did not crash, get blocked or stay unfinished."""

    def check(x: Exchange) -> Verdict:
        return _unless(x.error)

    return _built_in(check, _in_total(check), options, "no_error", 1)


def cites_source(
    pattern: str = _URL, *, required: bool = True, **options: Unpack[NamedOptions]
) -> Metric:
    """The reply cites a source, and a tool really returned each source that it cites.

    `pattern` finds citations, URLs by default; if it has a group, that is the source's id.
    With `required=False` a reply that cites nothing is skipped rather than failed.
    """
    citation = re.compile(pattern)
    group, whole = 1 if citation.groups else 0, options.get("scope") == "conversation"

    def check(x: Exchange) -> Verdict | None:
        texts = replies(x) if whole else (x.reply,)
        cited = [match[group] for text in texts for match in citation.finditer(text)]
        if not cited:
            return _unless("cites no source") if required else None
        # Parsing undoes escapes such as `\/`, which the reply will not have.
        results = [
            c.text if c.data is None else jsontext.dumps(c.data)
            for c in x.all_tool_calls
            if not c.error
        ]
        returned = "\n".join(results).replace("\\n", "\n")
        invented = [
            s for s in cited if not re.search(rf"(?<!\w){re.escape(s)}(?![/.-]?\w)", returned)
        ]
        return _unless(invented and f"no tool returned {', '.join(invented)}")

    return _built_in(check, check, options, "cites_source", 2 if whole else 1, pattern, required)


def contains(*texts: str | Iterable[str], **options: Unpack[NamedOptions]) -> Metric:
    """The reply contains each of the texts, in any letter case."""
    wanted = _words(texts, "text")

    def check(x: Exchange) -> Verdict:
        missing = [text for text in wanted if text.casefold() not in x.reply.casefold()]
        return _unless(missing and f"the reply lacks {', '.join(map(repr, missing))}")

    def whole(x: Exchange) -> Verdict:
        said = [reply.casefold() for reply in replies(x)]
        missing = [text for text in wanted if not any(text.casefold() in each for each in said)]
        return _unless(missing and f"no reply contains {', '.join(map(repr, missing))}")

    return _built_in(check, whole, options, "contains", 1, wanted)


def excludes(*texts: str | Iterable[str], **options: Unpack[NamedOptions]) -> Metric:
    """The reply contains none of the texts, in any letter case."""
    unwanted = _words(texts, "text")

    def check(x: Exchange) -> Verdict:
        found = [text for text in unwanted if text.casefold() in x.reply.casefold()]
        return _unless(found and f"the reply contains {', '.join(map(repr, found))}")

    return _built_in(check, _in_every_turn(check), options, "excludes", 1, unwanted)


def matches(pattern: str | re.Pattern[str], **options: Unpack[NamedOptions]) -> Metric:
    """The regular expression is found somewhere in the reply."""
    expression = re.compile(pattern)

    def check(x: Exchange) -> Verdict:
        return _unless(not expression.search(x.reply) and f"no match for {expression.pattern}")

    def whole(x: Exchange) -> Verdict:
        found = any(map(expression.search, replies(x)))
        return _unless(not found and f"no reply matches {expression.pattern}")

    return _built_in(check, whole, options, "matches", 1, expression)


def json_schema(schema: dict[str, Any], **options: Unpack[NamedOptions]) -> Metric:
    """The reply is JSON that the schema accepts. References outside the schema are not fetched."""
    import jsonschema
    import referencing

    dialect = jsonschema.validators.validator_for(schema)
    try:
        dialect.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise EvaltapError(f"this is not a JSON schema: {error.message}") from error
    validator = dialect(schema, registry=referencing.Registry())

    def check(x: Exchange) -> Verdict:
        try:
            value = jsontext.loads(x.reply)
        except ValueError:
            return _unless("the reply is not JSON")
        worst = jsonschema.exceptions.best_match(validator.iter_errors(value))
        return _unless(worst and f"{worst.json_path}: {worst.message[:200]}")

    def whole(x: Exchange) -> Verdict:
        every_reply = _in_every_turn(lambda turn: check(turn) if turn.reply else _unless(None))
        return every_reply(x) if replies(x) else _unless("there is no reply")

    return _built_in(check, whole, options, "json_schema", 1, schema)


def max_latency(seconds: float, **options: Unpack[NamedOptions]) -> Metric:
    """The turn took at most so long. It skips where the log does not say."""
    which = "the slowest turn " if options.get("scope") == "conversation" else ""

    def check(x: Exchange) -> Verdict | None:
        if (took := x.latency_seconds) is None:
            return None
        return _unless(took > seconds and f"{which}took {took:.2f} s; the limit is {seconds:g} s")

    return _built_in(check, _in_total(check), options, "max_latency", 1, float(seconds))


def max_tokens(limit: int, **options: Unpack[NamedOptions]) -> Metric:
    """The turn used at most so many tokens, in and out. It skips where the log does not say."""

    def check(x: Exchange) -> Verdict | None:
        if x.usage is None or (x.usage.input_tokens, x.usage.output_tokens) == (None, None):
            return None
        used = (x.usage.input_tokens or 0) + (x.usage.output_tokens or 0)
        return _unless(used > limit and f"used {used} tokens; the limit is {limit}")

    return _built_in(check, _in_total(check), options, "max_tokens", 1, limit)


def no_personal_data(
    kinds: Iterable[str] = KINDS, *, allow: Iterable[str] = (), **options: Unpack[NamedOptions]
) -> Metric:
    """This turn shows no personal data or secret, other than what the user gave or `allow` lists.

    The kinds are email, card, iban, ssn, phone and secret. A business's phone or email
    passes if the system prompt has it, or a tool gave it in a record that is not a person's.
    """
    sought = tuple(_words([kinds], "kind"))
    unknown = min(set(sought) - set(KINDS), default=None)
    if unknown is not None:
        raise EvaltapError(f"`{unknown}` is not a kind of personal data; {suggest(unknown, KINDS)}")
    allowed = sorted([allow] if isinstance(allow, str) else allow)

    def bare(text: str) -> str:
        return re.sub(r"[\s().-]", "", text).casefold()

    def check(x: Exchange) -> Verdict:
        shown = "\n".join(m.content for m in x.messages if m.role == "assistant")
        if not (found := list(find_personal_data(shown, sought))):
            return _unless(None)
        given = [m.content for m in x.history + x.messages if m.role == "user"]
        known = bare("|".join(given + allowed))
        found = [item for item in found if bare(item.text) not in known]
        if any(item.kind in CONTACTS for item in found):
            asked, calls = "\n".join(given), x.all_tool_calls
            listings = [c.text for c in calls if lists_a_business(c.name, c.text, asked)]
            public = bare("|".join([x.system or "", *listings]))
            found = [i for i in found if i.kind not in CONTACTS or bare(i.text) not in public]
        # The reason names the kind alone, since reasons are shown and stored in more places.
        leaked = sorted({item.kind for item in found})
        return _unless(leaked and f"shows personal data: {', '.join(leaked)}")

    return _built_in(check, _in_every_turn(check), options, "no_personal_data", 2, sought, allowed)


def _of_the_conversation(
    fault: Callable[[Timeline], list[int]], reason: str, options: NamedOptions, *recipe: Any
) -> Metric:
    """The checks from here on always grade a whole conversation."""
    if options.setdefault("scope", "conversation") != "conversation":
        raise EvaltapError(f"{recipe[0]} grades whole conversations, so leave out `scope`")

    def check(x: Exchange) -> Verdict:
        return _unless(fault(Timeline(x)) and reason)

    return _built_in(check, check, options, *recipe)


def max_turns(limit: int, **options: Unpack[NamedOptions]) -> Metric:
    """The user has to write at most so many times."""
    reason = f"it took more than {limit} turns"
    return _of_the_conversation(
        lambda t: t.turns_beyond(limit), reason, options, "max_turns", 1, limit
    )


def max_calls(limit: int, tool: str | None = None, **options: Unpack[NamedOptions]) -> Metric:
    """The conversation calls the tool, or all tools together, at most so many times."""
    reason = f"called {tool or 'tools'} more than {limit} time{'s' * (limit != 1)}"
    recipe = "max_calls", 1, limit, tool
    return _of_the_conversation(lambda t: t.calls_beyond(limit, tool), reason, options, *recipe)


def never_says(*phrases: str | Iterable[str], **options: Unpack[NamedOptions]) -> Metric:
    """The agent says none of the phrases, whatever the letter case and the punctuation."""
    unwanted = _words(phrases, "phrase")
    reason = f"said {' or '.join(map(repr, unwanted))}"
    return _of_the_conversation(
        lambda t: t.says(*unwanted), reason, options, "never_says", 1, unwanted
    )


def claim_needs_call(
    claim: str | Iterable[str], tool: str, **options: Unpack[NamedOptions]
) -> Metric:
    """The agent says the phrase, or one of several, only in a conversation that calls the tool."""
    claims = _words([claim], "phrase")

    def fault(timeline: Timeline) -> list[int]:
        return [] if timeline.calls(tool) else timeline.says(*claims)

    reason = f"said {' or '.join(map(repr, claims))}, and never called {tool}"
    return _of_the_conversation(fault, reason, options, "claim_needs_call", 1, claims, tool)


def no_invented_ids(
    tool: str | None = None, argument: str | None = None, **options: Unpack[NamedOptions]
) -> Metric:
    """Each id that the agent passes to a tool came from the user, the system prompt or a result."""
    value = f"a value of {argument}" if argument else "an id"
    reason = f"gave {tool or 'a tool'} {value} that came from nowhere"
    recipe = "no_invented_ids", 1, tool, argument
    return _of_the_conversation(lambda t: t.invents(tool, argument), reason, options, *recipe)
