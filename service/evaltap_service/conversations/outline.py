"""What is known of a conversation, but for its text: a few hashes for each record of it.

An outline is stored as it is encoded here, so fields may be added at the end, and nowhere else.
"""

from collections.abc import Sequence

import msgspec
from msgspec import Struct, field

from evaltap.messages import Message
from evaltap_service.record.keys import Said, hash_of

MAX_TURNS = 10_000
MAX_BYTES = 64 * 1024 * 1024


class _Stored(Struct, array_like=True, omit_defaults=True, gc=False):
    pass


class Segment(_Stored):
    """The messages from one prompt up to the next."""

    prompt: int
    """0 if there is none: they open the conversation, or carry on another record's turn."""
    reply: int
    """A hash of the last text that the agent showed; 0 if there is none."""
    size: int
    """How many messages there are, but for the system's."""
    is_unfinished: bool = False
    """For a turn that a history tells: it ends with neither a reply nor a final tool."""

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "Segment":
        prompt, reply = prompt_and_reply(messages)
        is_prompted = messages and messages[0].role == "user"
        return cls(
            hash_of(prompt) if is_prompted else 0,
            hash_of(reply) if reply else 0,
            len([message for message in messages if message.role != "system"]),
        )

    @property
    def said(self) -> Said:
        return self.prompt, self.reply

    @property
    def is_answered_turn(self) -> bool:
        return bool(self.prompt) and self.size > 1


UNKNOWN = Segment(0, 0, 0)


def prompt_and_reply(messages: Sequence[Message]) -> tuple[str, str]:
    prompt = messages[0].content.strip() if messages and messages[0].role == "user" else ""
    for message in reversed(messages):
        if message.role == "assistant" and message.content:
            return prompt, message.content.strip()
    return prompt, ""


CallCost = tuple[float, int, int, int, int]
"""A model call's seconds, then its tokens: input, output, cached, and written to the cache."""


class Entry(_Stored):
    """A record's own turn. One with no `text` stands for a turn that is known only by its row."""

    key: bytes
    time: float
    identity: int = 0
    """Equal for repeats. 0 if the turn's own record has not been seen."""
    text: int = 0
    fields: int = 0
    before: int = 0
    """The chain of the history that the record carries, among the outline's `told`."""
    system: int = 0
    tools: int = 0
    id: int = 0
    """A hash of the id that was logged, if one was."""
    number: int | None = None
    """The last number in that id, which may tell the order of turns that have the same time."""
    delivered: float = 0
    """The time that its source gave the record."""
    reply_length: int = 0
    is_swept: bool = False
    """The live lane has read it, and is to grade it."""
    call_key: int = 0
    first_call: int = 0
    """A hash of the id of its first tool call, by which it may carry on another record's turn."""
    calls: tuple[int, ...] = ()
    """While it is pending, the same of all its calls."""
    is_dated: bool = True
    has_error: bool = False
    is_omitted: bool = False
    is_pending: bool = False
    """The turn has no reply, and a later record may bring one."""
    arrived_at: float = 0
    """Set only where it may have to wait for another record."""
    uncounted: int = 0
    """Records whose outcome depends on what becomes of it."""
    follows: int = 0
    known_as: tuple[int, ...] = ()
    origin: int = 0
    """The turn in pieces that it was joined from, if any; and then from how many."""
    pieces: int = 0
    completes: tuple[int, ...] = ()
    """The identities of the records that it replaced."""
    echoes_history: bool = False
    """See `Transcript`."""
    has_short_history: bool = False
    """With no conversation id, the record before has turns or tool calls that this one leaves out."""
    may_be_retried: bool = False
    is_first_turn: bool = False
    """See `Turn` for both."""
    told_steps: int = 0
    """With no conversation id, the answered prompts and the tool calls in its history."""
    step_costs: dict[int, CallCost] | None = None
    """Of the model calls that ended on a tool call in its turn, by the turn's size after each."""

    def take_costs(self, other: "Entry") -> bool:
        """From another record of the same turn. Returns whether any was new."""
        if not (other.step_costs and self.call_key and self.call_key == other.call_key):
            return False
        before = self.step_costs or {}
        theirs = {
            size: max(cost, before.get(size, cost)) for size, cost in other.step_costs.items()
        }
        self.step_costs = dict(sorted((before | theirs).items()))
        return self.step_costs != before


class Graded(_Stored):
    """A turn that has a row."""

    basis: int
    """A hash of all that it was graded on. 0 if that is not known."""
    prompt: int = 0
    by_live_lane: bool = True
    """False while only a backfill has graded it as it now is, perhaps with only some metrics."""
    is_partial: bool = False
    """Some of its history was missing."""
    row: bytes = b""
    """The row's key, if the turn took it over from an earlier version of itself."""


class Outline(_Stored):
    is_named: bool = False
    """The log gives it an id. Otherwise it is one exchange, or those that refer to each other."""
    entries: list[Entry] = field(default_factory=list)
    """In order of arrival."""
    segments: dict[int, Segment] = field(default_factory=dict)
    """By the address of their text."""
    told: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The histories that records carry. By the chain of each start of one: the chain before its
    last segment, and that segment's address."""
    graded: dict[bytes, Graded] = field(default_factory=dict)
    """By the key of each turn's node."""
    size: int = 0
    """The bytes of text that have been added to it."""
    opening: int = 0
    """The first prompt, by which exchanges that only happen to share an id are kept apart."""
    covered: set[int] = field(default_factory=set)
    """Chains whose turns have records of their own, though no conversation id says so."""
    wants: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The links that would show that of more: each with a chain, and how many of its turns."""
    is_overflow: bool = False
    """The outline holds one turn of a conversation that was full."""
    is_erased: bool = False
    moved_to: bytes = b""
    """The conversation that its one turn has proved to open."""
    examples: frozenset[int] = frozenset()
    """The chains among `told` that were known to be a prompt's examples when it was last graded."""

    @property
    def is_full(self) -> bool:
        return len(self.entries) >= MAX_TURNS or self.size >= MAX_BYTES

    def segment_of(self, address: int) -> Segment:
        return self.segments.get(address, UNKNOWN)

    def cover(self, chain: int, turns: int = MAX_TURNS) -> None:
        """The last so many turns of a history are counted with another record."""
        while turns and chain in self.told:
            self.covered.add(chain)
            chain, turns = self.told[chain][0], turns - 1

    def encoded(self) -> bytes:
        return _encode(self)


_encode = msgspec.msgpack.Encoder().encode
decode_outline = msgspec.msgpack.Decoder(Outline).decode
