"""Names by which a history finds the records of its turns, where no conversation id says whose they are.

A record offers names for its own turn. For each turn of its history, it wants the names that a
record of that turn would offer. A name includes the turns before, since many customers say "Yes".
"""

import re
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from evaltap.messages import Message
from evaltap_service.conversations.outline import prompt_and_reply
from evaltap_service.record.keys import chained, hash_of

CONTEXT_TURNS = 3
"""So many earlier turns must agree, where a history is a window and does not start at the start."""
_TELLING = 20
"""A prompt of fewer characters may well be that of many conversations."""
_LONGEST_BARE = 200
_SEAM = re.compile(r"[:\n。]|[.!?\]>)] ")
"""Where an instruction or some context may have been joined to what the user typed."""


class Wanted(NamedTuple):
    exact: int
    """Offered by a record with the very same history. 0 for a turn that has none."""
    near: tuple[int, ...]


def offered_and_wanted(
    told: Sequence[list[Message]], addresses: Sequence[int], own: list[Message], seed: int
) -> tuple[tuple[int, ...], list[Wanted]]:
    chain, context, wanted = 0, list[int](), []
    for address, messages in zip(addresses, told, strict=True):
        prompt, reply = prompt_and_reply(messages)
        if context:
            near = _after(context[-CONTEXT_TURNS:], prompt, reply, seed)
            wanted.append(Wanted(_exact(chain, prompt, reply, seed), (near,)))
        elif messages is told[-1] or len(prompt) >= 2 * _TELLING:
            wanted.append(Wanted(0, (_alone(prompt, reply, seed), _alone("", reply, seed))))
        else:
            wanted.append(Wanted(0, ()))
        chain = chained(chain, address)
        if prompt:
            context.append(_alone(prompt, reply, seed))

    prompt, reply = prompt_and_reply(own)
    lengths = range(1, min(len(context), CONTEXT_TURNS) + 1)
    offered = [_after(context[-length:], prompt, reply, seed) for length in lengths]
    if context:
        offered.append(_exact(chain, prompt, reply, seed))
    if len(context) <= 1 or len(prompt) >= _TELLING:  # the next record may keep only this turn
        offered.append(_alone(prompt, reply, seed))
    if reply and len(context) <= 1 and _may_be_a_template(prompt):
        offered.append(_alone("", reply, seed))
    return tuple(offered), wanted


def name_of_first_turn(messages: list[Message], seed: int) -> int:
    """The first name that a record with this turn and no history offers."""
    return _alone(*prompt_and_reply(messages), seed)


def _exact(chain: int, prompt: str, reply: str, seed: int) -> int:
    """By the prompt alone if that is telling, since a history may have the reply in another form."""
    return _alone(prompt, "" if len(prompt) >= _TELLING else reply, chain ^ seed)


def _after(context: Sequence[int], prompt: str, reply: str, seed: int) -> int:
    """By the reply alone, since a history may have the prompt without its template."""
    return hash_of(reply or prompt, reduce(chained, context, seed))


def _alone(prompt: str, reply: str, seed: int) -> int:
    return hash_of(f"{prompt}\0{reply}", seed)


def _may_be_a_template(prompt: str) -> bool:
    return len(prompt) > _LONGEST_BARE or _SEAM.search(prompt) is not None
