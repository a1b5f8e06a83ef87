"""Find the turns of a failed conversation that its case needs: from where it first went wrong."""

from collections.abc import Callable

from evaltap.case import SimulatedUser
from evaltap.exchange import Exchange

_MOST_FACTS = 20


def turns_to_take_again(
    turns: list[Exchange], fail: Callable[[list[Exchange]], list[bool]]
) -> range:
    """`fail` says of each exchange whether a conversation that ends there fails.

    What the user said after a mistake is an answer to it, and is left out. But a conversation that
    fails for what it never did needs all its later turns, in which to do that.
    """
    failing = fail(turns)
    if not failing[-1]:
        return range(len(turns))
    first = len(turns) - 1
    while first and failing[first - 1]:
        first -= 1
    harmless = Exchange(history=turns[first].history, prompt=turns[first].prompt, reply="Go on?")
    return range(first, len(turns) if fail([harmless])[0] else first + 1)


def user_in(last: Exchange, start: Exchange) -> SimulatedUser | None:
    """In the user's own words: what they came for, what they ask at `start`, and the rest as facts."""
    said = [
        m.content for m in last.history + last.messages if m.role == "user" and m.content.strip()
    ]
    aims = list(dict.fromkeys(filter(str.strip, [*said[:1], start.prompt])))
    if not aims:
        return None
    in_history = {message.content for message in start.history}
    facts = [text for text in dict.fromkeys(said) if text not in aims and text not in in_history]
    return SimulatedUser(goal="\n".join(aims), facts=facts[:_MOST_FACTS])
