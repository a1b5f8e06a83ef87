"""Let go of the text that no reason keeps.

A conversation's text is held while it may go on, and kept whole if it is sampled or rated. Apart
from that, only what its kept and labelled exchanges are built from stays.
"""

from collections import Counter, defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from evaltap_service.conversations.histories import Conversation
from evaltap_service.conversations.outline import decode_outline
from evaltap_service.conversations.shelf import (
    StoredConversation,
    TextRow,
    packed_addresses,
    shelf_in,
    unpacked_addresses,
)
from evaltap_service.conversations.tables import (
    conversation_texts,
    conversations,
    kept_conversations,
    waiting_conversations,
)
from evaltap_service.conversations.texts import Texts, texts_in
from evaltap_service.db.policies import KeepsText, tables_with
from evaltap_service.db.queries import Connection, rows_with, update_with, values_among


def release(connection: Connection, keys: Collection[bytes]) -> None:
    """Have the next pruning look at these conversations, which have lost a reason to be kept."""
    has_text = conversations.c.held_from.is_(None), conversations.c.addresses.is_not(None)
    update_with(connection, conversations.c.key, keys, *has_text, held_from=0)


def due_for_trimming(
    connection: Connection, held_before: float, kept_before: float, limit: int
) -> set[bytes]:
    is_waiting = sa.exists().where(waiting_conversations.c.key == conversations.c.key)
    quiet = sa.select(conversations.c.key).where(
        conversations.c.held_from < held_before, ~is_waiting
    )
    old = sa.select(conversation_texts.c.conversation)
    old = old.where(conversation_texts.c.kept_from < kept_before)
    return {key for query in (quiet, old) for key in connection.scalars(query.limit(limit))}


def trim(
    connection: Connection, keys: Collection[bytes], held_before: float, kept_before: float
) -> None:
    shelf = shelf_in(connection)
    stored = shelf.conversations(keys)
    held = values_among(connection, waiting_conversations.c.key, keys)
    held.update(key for key, row in stored.items() if (row.held_from or 0) >= held_before)
    listed = rows_with(connection, kept_conversations.c.key, keys)
    whole = held | {row.key for row in listed if row.day is not None or row.is_rated}
    wanted = defaultdict(set)
    for table, _ in tables_with(KeepsText):
        for row in rows_with(
            connection, table.c.conversation, keys, columns=["key", "conversation"]
        ):
            wanted[row.conversation].add(row.key)

    drop_all(connection, set(keys) - whole - wanted.keys())
    uses: Counter[int] = Counter()
    for key, rows in shelf.text_rows(stored.keys() & {*whole, *wanted}).items():
        young = [r for r in rows if key in whole and (r.kept_from or 0) >= kept_before]
        if len(young) < len(rows):
            _keep_only(connection, stored[key], rows, young, wanted[key], uses)
    shelf.count_uses(uses, {})
    update_with(connection, conversations.c.key, set(keys) - held, held_from=None)


def drop_all(connection: Connection, keys: Collection[bytes]) -> None:
    shelf = shelf_in(connection)
    rows = rows_with(connection, conversations.c.key, keys, columns=["addresses"])
    uses: Counter[int] = Counter()
    for row in rows:
        uses.subtract(unpacked_addresses(row.addresses)[1])
    shelf.delete(TextRow, "conversation", keys)
    shelf.count_uses(uses, {})
    update_with(connection, conversations.c.key, keys, addresses=None, held_from=None)


def _keep_only(
    connection: Connection,
    stored: StoredConversation,
    rows: list[TextRow],
    young: list[TextRow],
    exchanges: set[bytes],
    uses: Counter[int],
) -> None:
    """Keep the young texts, and those of the others that the exchanges need."""
    conversation = Conversation(stored.key, decode_outline(stored.outline), {})
    needed = conversation.addresses_for(
        n for k, n in conversation.by_row().items() if k in exchanges
    )
    old = texts_in(row.body for row in rows if row not in young)
    parts: list[tuple[float | None, Texts]] = [(r.kept_from, texts_in([r.body])) for r in young]
    parts.append((None, {address: old[address] for address in needed & old.keys()}))
    shelf_in(connection).replace_texts({stored.key: parts})

    held = {address for _, texts in parts for address in texts}
    entries = [entry for entry in conversation.outline.entries if entry.fields in held]
    shared = unpacked_addresses(stored.addresses)[1]
    still_shared = shared & {address for each in entries for address in (each.system, each.tools)}
    uses.subtract(shared - still_shared)
    addresses = packed_addresses(held, still_shared)
    update_with(connection, conversations.c.key, [stored.key], addresses=addresses)
