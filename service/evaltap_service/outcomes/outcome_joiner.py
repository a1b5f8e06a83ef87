"""Join outcomes to their conversations, whichever came first and whichever has changed since."""

from evaltap_service.base import clock
from evaltap_service.conversations import kept_conversations, tombstones
from evaltap_service.conversations import ratings as conversations_ratings
from evaltap_service.conversations.ratings import Rating
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.outcomes import stored_outcomes
from evaltap_service.outcomes.outcome import Outcome, flags_of
from evaltap_service.project import Project
from evaltap_service.record import exchanges, source_states
from evaltap_service.record.metric_versions import outcome_ids
from evaltap_service.record.rows import ExchangeRow
from evaltap_service.record.writer import ExchangeWriter

_AT_ONCE = 1000


def join_outcomes(project: Project, store: Store) -> None:
    with store.reading() as connection:
        if not outcome_ids(connection):
            return
        known = source_states.by_name(connection)
    for source in (known[name] for name in project.source_names() if name in known):
        more = True
        while more:
            # With the source's lock, a sweep has either been saved or will see these links.
            with store.writing(stored_outcomes.LOCK, source.name) as connection:
                stored_outcomes.link_earlier_ones(connection, source)
                more = _join_some(project, connection, source.name)


def _join_some(project: Project, connection: Connection, source: str) -> bool:
    if not (links := stored_outcomes.stale(connection, source, _AT_ONCE)):
        return False
    # An outcome that names an exchange counts for that exchange's conversation.
    namespace = source_states.find(connection, source).namespace
    named = exchanges.with_plain_keys(connection, namespace, {link.key for link in links})
    conversation_of = {
        key: rows[-1].conversation
        for key, rows in named.items()
        if len({r.conversation for r in rows}) == 1
    }
    pairs = [(conversation_of.get(link.key, link.key), link.subject) for link in links]
    stored_outcomes.mark_as_joined(connection, source, pairs)
    turns = exchanges.turns_of(connection, {key for key, _ in pairs})
    # An outcome may have come before the turn that shows it to be about an erased conversation.
    erased = tombstones.among(connection, turns)
    turns = {key: rows for key, rows in turns.items() if key not in erased}
    _save_ratings(project, connection, source, turns)
    # Saving the ratings changed the rows, which marked these links as stale again.
    stored_outcomes.mark_as_joined(
        connection, source, pairs + [(link.key, link.subject) for link in links]
    )
    stored_outcomes.forget(connection, {subject for key, subject in pairs if key in erased})
    if project.settings.conversations.with_outcome:
        # Only recent outcomes, or a backfill would bring back text that retention deleted.
        recent = conversations_ratings.rated_since(
            connection, turns, clock.now() - project.settings.retention.text
        )
        kept_conversations.mark_for_rereading(
            connection, source, {key: turns[key] for key in recent}
        )
    return True


def _save_ratings(
    project: Project, connection: Connection, source: str, turns: dict[bytes, list[ExchangeRow]]
) -> None:
    """Store each conversation's latest outcomes, as verdicts on its rows and beside its flags."""
    given = stored_outcomes.of_conversations(connection, turns)
    ids = outcome_ids(connection)
    writer = ExchangeWriter(connection, source)
    writer.load(turns)
    of_conversations = {m.name for m in project.metrics.values() if m.scope == "conversation"}
    whole = {id for id, name in writer.metric_names.items() if name in of_conversations}
    ratings = []
    for key in turns:
        rows = exchanges.in_order(writer.rows[key].values())
        flags = flags_of([row.grading for row in rows], whole, ids.values())
        latest = {outcome.name: outcome for outcome in given.get(key, ())}
        for name, outcome in latest.items():
            writer.set_outcome(rows, ids[name], outcome.is_bad)
            rating = Rating(
                conversation=key,
                name=name,
                source=source,
                time=rows[0].time,
                is_bad=outcome.is_bad,
                flags=flags,
                delay=_delay(outcome, rows),
                comment=outcome.comment,
                origin=outcome.origin,
            )
            ratings.append(rating)
    writer.write()
    conversations_ratings.save(connection, ratings)


def _delay(outcome: Outcome, rows: list[ExchangeRow]) -> float | None:
    return max(0, outcome.time - rows[0].time) if outcome.is_dated else None
