"""Join outcomes to their conversations, whichever came first and whichever has changed since."""

from collections.abc import Collection

from evaltap_service.base import clock
from evaltap_service.base.config.sources.outcomes import OutcomeSource
from evaltap_service.base.config.times import epoch_of
from evaltap_service.conversations import kept_conversations, ratings, tombstones
from evaltap_service.conversations.kept_conversations import Turns
from evaltap_service.conversations.ratings import Rating
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.outcomes import links, names, readings, stored_outcomes
from evaltap_service.outcomes.outcome import Outcome, flags_of
from evaltap_service.project import Project
from evaltap_service.record import exchanges, source_states
from evaltap_service.record.metric_versions import outcome_ids
from evaltap_service.record.rows import ExchangeRow
from evaltap_service.record.writer import ExchangeWriter

_AT_ONCE = 1000

Standing = dict[bytes, dict[str, Outcome]]
"""The outcomes that count for each conversation, by name."""


def join_outcomes(project: Project, store: Store) -> None:
    with store.reading() as connection:
        if not outcome_ids(connection):
            return
        known = source_states.by_name(connection)
    sources = [known[name] for name in project.source_names() if name in known]
    more = True
    while more:  # a conversation in one source can make an id ambiguous in another
        more = False
        for source in sources:
            # With the source's lock, a sweep has either been saved or will see these links.
            with store.writing(stored_outcomes.LOCK, source.name) as connection:
                lists = _lists_of(project, connection, source.name)
                keys = [f"{each.name} {each.since} {each.delay}" for each in lists]
                if links.follow_config(connection, source, project.source_names(), keys):
                    names.review(connection, outcome_ids(connection), project.settings.outcomes)
                more |= _join_some(project, connection, source.name, lists)
    with store.writing(stored_outcomes.LOCK) as connection:
        names.retire_unused(connection, project.settings.outcomes)


def _lists_of(project: Project, connection: Connection, source: str) -> list[OutcomeSource]:
    """A list that could not be read yet, or matches no id, does not show that the rest went well."""
    configs = [c for c in project.settings.outcomes if c.listed and c.source in (None, source)]
    read = readings.readings(connection) if configs else {}
    return [
        config
        for config in configs
        if (so_far := read.get(config.name)) and config.name in outcome_ids(connection)
        if so_far.used or not (so_far.problem or so_far.rejected)
        if not stored_outcomes.matches_nothing(connection, config.name)
    ]


def _join_some(
    project: Project, connection: Connection, source: str, lists: list[OutcomeSource]
) -> bool:
    if not (stale := links.stale(connection, source, _AT_ONCE)):
        return False
    # An outcome that names an exchange counts for that exchange's conversation.
    namespace = source_states.find(connection, source).namespace
    given = [link for link in stale if link.subject != links.UNLISTED]
    named = exchanges.with_plain_keys(connection, namespace, {link.key for link in given})
    conversation_of = {
        key: rows[-1].conversation
        for key, rows in named.items()
        if len({r.conversation for r in rows}) == 1
    }
    pairs = [(conversation_of.get(link.key, link.key), link.subject) for link in given]
    pairs += [(link.key, link.subject) for link in stale]
    keys = {key for key, _ in pairs}
    turns = exchanges.turns_of(connection, keys)
    links.mark_as_joined(connection, source, pairs, turns)
    # An outcome may have come before the turn that shows it to be about an erased conversation.
    erased = tombstones.among(connection, turns)
    whole = {key: rows for key, rows in turns.items() if key not in erased}

    standing, unclear = _given_outcomes(project, connection, source, whole)
    with_outcome = {key for key in whole if standing[key]}
    due = _add_unlisted(standing, unclear, whole, lists)
    _save_ratings(project, connection, source, whole, standing)
    # Saving the ratings changed the rows, which marked these links as stale again.
    links.mark_as_joined(connection, source, pairs, turns)
    links.set_unlisted(connection, source, due)
    links.drop_unlisted(connection, keys - due.keys())
    links.unlink_withdrawn(connection, {subject for _, subject in pairs})
    stored_outcomes.forget(connection, erased)

    kept_conversations.note_unrated(connection, whole.keys() - with_outcome)
    if project.settings.conversations.with_outcome:
        # Only recent outcomes, or a backfill would bring back text that retention deleted.
        since = clock.now() - project.settings.retention.text
        recent = ratings.rated_since(connection, with_outcome, since)
        kept_conversations.mark_for_rereading(connection, source, {k: whole[k] for k in recent})
    return True


def _given_outcomes(
    project: Project, connection: Connection, source: str, keys: Collection[bytes]
) -> tuple[Standing, set[tuple[bytes, str]]]:
    """The latest of each name that is not held back; and the keys and names that are ambiguous."""
    others = [name for name in project.source_names() if name != source]
    given, unclear = stored_outcomes.of_conversations(connection, source, keys, others)
    doubted, known = names.doubts(connection), outcome_ids(connection)
    standing = {
        key: {
            each.name: each
            for each in given.get(key, ())
            if each.name in known and not (each.is_assumed and each.name in doubted)
        }
        for key in keys
    }
    return standing, unclear


def _add_unlisted(
    standing: Standing, unclear: set[tuple[bytes, str]], turns: Turns, lists: list[OutcomeSource]
) -> dict[bytes, float]:
    """Take what a list leaves out as good. Returns when each conversation is next due, or 0."""
    due: dict[bytes, float] = {}
    for config in lists:
        since = epoch_of(config.since) or 0
        good = Outcome("", False, config.name, False, 0, False, "", config.name)
        for key, rows in turns.items():
            settled_at = rows[-1].time + (config.delay or 0)
            if rows[0].time < since:
                standing[key].pop(config.name, None)
            elif config.delay and settled_at > clock.now():
                # Counting only the bad ones meanwhile would make all that is recent look like a fault.
                standing[key].pop(config.name, None)
                due[key] = min(due.get(key) or settled_at, settled_at)
            elif (key, config.name) not in unclear:
                standing[key].setdefault(config.name, good)
                due.setdefault(key, 0)
    return due


def _save_ratings(
    project: Project, connection: Connection, source: str, turns: Turns, standing: Standing
) -> None:
    """Store each conversation's outcomes, as verdicts on its rows and beside its flags."""
    ids = outcome_ids(connection)
    writer = ExchangeWriter(connection, source)
    writer.load(turns)
    of_conversations = {m.name for m in project.metrics.values() if m.scope == "conversation"}
    whole = {id for id, name in writer.metric_names.items() if name in of_conversations}
    before = ratings.by_conversation(connection, turns)
    saved = []
    for key in turns:
        rows = exchanges.in_order(writer.rows[key].values())
        flags = flags_of([row.grading for row in rows], whole, ids.values())
        for name, outcome in standing[key].items():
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
            saved.append(rating)
        for name in {each.name for each in before.get(key, ())} - standing[key].keys():
            ratings.withdraw(connection, name, [key])
            for row in (row for row in rows if ids.get(name) in row.grading.verdicts):
                writer.remove_verdict(row, ids[name])
    writer.write()
    ratings.save(connection, saved)

    earlier = {(r.conversation, r.comment) for each in before.values() for r in each if r.comment}
    changed = earlier ^ {(r.conversation, r.comment) for r in saved if r.comment}
    kept_conversations.note_new_comments(connection, {key for key, _ in changed})


def _delay(outcome: Outcome, rows: list[ExchangeRow]) -> float | None:
    return max(0, outcome.time - rows[0].time) if outcome.is_dated else None
