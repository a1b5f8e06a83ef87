"""Write starter checks for some exchanges. Logged text enters the code only through `_literal`."""

import math
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from evaltap import jsontext
from evaltap.exchange import Exchange
from evaltap.golden.tool_names import is_action, is_lookup
from evaltap_service.base.wording import counted

_WIDTH = 88
_ENOUGH_FOR_A_PERCENTILE = 100
_ENOUGH_FOR_A_HABIT = 5
_MOST_ORDERS = 6
_LONGEST_NAME = 64

_OPENING = '''\
"""What a good exchange is: a first draft, from {sample} of the log.

The limits describe what the agent did there, which may not be what it should do.
Change them, delete what does not matter to you, and add rules of your own.
"""

from evaltap import Exchange, Verdict, checks, metric


@metric
def replies(x: Exchange) -> Verdict | None:
    """The user gets an answer. Copy this to write a check of your own."""
    last = x.messages[-1]
    if not x.reply and (x.error or last.tool_calls or last.role == "tool"):
        return None  # a crash is for `finishes`, and a handover needs no reply
    answered = bool(x.reply.strip())
    return Verdict(passed=answered, reason="" if answered else "the reply is empty")

'''


def metrics_file(exchanges: list[Exchange]) -> str:
    opening = _OPENING.format(sample=counted(len(exchanges), "exchange"))
    parts = [*_general(exchanges), *_of_tools(exchanges), *_of_cost(exchanges)]
    return "\n".join([opening, *parts])


def _general(exchanges: list[Exchange]) -> Iterator[str]:
    crashed = sum(bool(x.error) for x in exchanges)
    yield _commented(
        f"The turn does not crash or break off. In the sample, {crashed:,} did.",
        "finishes = checks.no_error()",
    )
    yield _commented(
        "The agent shows no secret or personal data that the user did not give it.",
        "no_leaks = checks.no_personal_data()",
    )


def _of_tools(exchanges: list[Exchange]) -> Iterator[str]:
    if not (working := [x for x in exchanges if x.tool_calls]):
        return
    calls = [call for x in working for call in x.tool_calls]
    # Where only the names of calls are logged, some checks could never fail, and others would err.
    if any(call.error or call.result is not None for call in calls):
        failed = sum(bool(call.error) for call in calls)
        yield _commented(
            f"No tool fails. In the sample, {failed:,} of {counted(len(calls), 'call')} did.",
            "tools_work = checks.no_tool_errors(when=lambda x: bool(x.tool_calls))",
        )
    steps, why = _limit([len(x.tool_calls) for x in working], "turns with tools", _calls)
    if any(len(x.tool_calls) > 1 for x in working):  # or the agent may have no loop to run away in
        yield _commented(f"A turn takes few steps. {why}", f"bounded = checks.max_steps({steps})")
    repeats, why = _limit([*map(_most_repeats, working)], "turns with tools", _calls)
    if repeats < steps and any(call.arguments for call in calls):  # or `bounded` fails first
        yield _commented(
            f"Few calls are repeats. {why}",
            f"no_loops = checks.no_repeated_calls({repeats})",
        )
    if orders := "".join(_orders(working)):
        yield _commented(
            "The agent looks before it acts. These are its habits in the sample; keep the ones "
            "that are also your rules.",
            f"looks_first = [\n{orders}]",
        )


def _of_cost(exchanges: list[Exchange]) -> Iterator[str]:
    """A figure that never varies is a placeholder, or a sample of one."""
    times = [x.latency_seconds for x in exchanges if x.latency_seconds]
    if len(set(times)) > 1:
        limit, why = _limit(times, "timed turns", lambda seconds: f"{seconds:,.2f} s")
        yield _commented(f"The answer comes soon. {why}", f"fast = checks.max_latency({limit})")
    used = [
        (x.usage.input_tokens or 0) + (x.usage.output_tokens or 0) for x in exchanges if x.usage
    ]
    if len(set(used)) > 1:
        limit, why = _limit(used, "metered turns", lambda n: counted(int(n), "token"))
        yield _commented(f"A turn costs little. {why}", f"frugal = checks.max_tokens({limit})")


def _calls(count: float) -> str:
    return counted(int(count), "call")


def _limit(seen: Sequence[float], among: str, spelt: Callable[[float], str]) -> tuple[int, str]:
    """A limit, and the sentence that says where it comes from."""
    if len(seen) < _ENOUGH_FOR_A_PERCENTILE:
        why = f"The most seen was {spelt(max(seen))}; the sample is small, so this allows double."
        return math.ceil(2 * max(seen)), why
    usual = sorted(seen)[math.ceil(0.99 * len(seen)) - 1]
    return math.ceil(usual), f"Of {len(seen):,} {among}, 99% stayed within {spelt(usual)}."


def _most_repeats(x: Exchange) -> int:
    calls = Counter((c.name, jsontext.dumps(c.arguments, sort_keys=True)) for c in x.tool_calls)
    return max(calls.values())


def _orders(exchanges: list[Exchange]) -> Iterator[str]:
    """For the commonest actions, the look-up that nearly always came first."""
    turns: Counter[str] = Counter()
    before: dict[str, Counter[str]] = defaultdict(Counter)
    for x in exchanges:
        names = [call.name for call in x.all_tool_calls]
        for action in sorted(filter(is_action, {call.name for call in x.tool_calls})):
            turns[action] += 1
            earlier = names[: names.index(action, len(names) - len(x.tool_calls))]
            before[action].update(filter(is_lookup, set(earlier)))
    taken: set[str] = set()
    for action, count in turns.most_common():
        usual = [tool for tool, n in before[action].items() if n >= 0.9 * count and _fits(tool)]
        name = re.sub(r"[^a-z0-9]+", "_", f"looks_before_{action.lower()}").strip("_")
        if count < _ENOUGH_FOR_A_HABIT or not (usual and _fits(action)) or name in taken:
            continue
        # One that shares a word with the action is likely to be about the same thing.
        lookup = max(usual, key=lambda t: (len(_words(t) & _words(action)), before[action][t], t))
        yield (
            f"    # It did so in {before[action][lookup]:,} of {count:,} turns.\n"
            "    checks.tool_order(\n"
            f"        first={_literal(lookup)},\n"
            f"        then={_literal(action)},\n"
            f"        name={_literal(name)},\n"
            "    ),\n"
        )
        taken.add(name)
        if len(taken) == _MOST_ORDERS:
            return


def _words(tool: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+", tool)}


def _fits(tool: str) -> bool:
    return len(_literal(tool)) <= _LONGEST_NAME


def _literal(text: str) -> str:
    quoted = ascii(text)
    return quoted if '"' in quoted else f'"{quoted[1:-1]}"'


def _commented(comment: str, code: str) -> str:
    lines = textwrap.wrap(comment, _WIDTH, initial_indent="# ", subsequent_indent="# ")
    return "\n".join([*lines, code, ""])
