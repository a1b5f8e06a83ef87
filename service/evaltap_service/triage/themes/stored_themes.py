"""The SQL of grouping: read the failures that have no theme, and save the themes that they get."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import sqlalchemy as sa

from evaltap_service.db.queries import Connection, recall, remember, rows_with
from evaltap_service.record.tables import kept_exchanges
from evaltap_service.triage.decision_log import STANDS
from evaltap_service.triage.tables import decisions, failures, moves, themes

QUIET_SPELL = 3 * 86400
"""A theme that has a case is back again if it fails after so long without doing so."""
_SIGNATURES_PER_QUERY = 500


class Member(NamedTuple):
    key: bytes
    time: float
    reason: str
    tool: str
    words: str
    signature: bytes
    """Equal for failures that differ only in values."""
    theme: int = 0


def _ungrouped(*columns: Any) -> Any:
    query = sa.select(*columns).join_from(
        failures, kept_exchanges, failures.c.key == kept_exchanges.c.key
    )
    return query.where(failures.c.theme.is_(None))


def metric_with_ungrouped(connection: Connection) -> str | None:
    metric: str | None = connection.scalar(_ungrouped(failures.c.metric).limit(1))
    return metric


def ungrouped(connection: Connection, metric: str, limit: int) -> Iterator[Any]:
    """Each has a key, a time, a reason, and the tool and words of its gist."""
    query = _ungrouped(*failures.c["key", "time", "reason"], *kept_exchanges.c["tool", "words"])
    yield from connection.execute(query.where(failures.c.metric == metric).limit(limit)).all()


def all_ungrouped(connection: Connection, metric: str, members: list[Member]) -> bool:
    keys = {member.key for member in members}
    ours = failures.c.metric == metric
    # Most are still the first in line, and reading those is far cheaper than looking each one up.
    first = sa.select(failures.c.key).where(failures.c.theme.is_(None), ours).limit(len(keys))
    keys -= set(connection.scalars(first).all())
    return not any(row.theme for row in rows_with(connection, failures.c.key, keys, ours))


def by_signature(connection: Connection, signatures: Collection[bytes]) -> dict[bytes, int]:
    """Reads one failure of each, however many there are."""
    every = sorted(signatures)
    found = dict[bytes, int]()
    for start in range(0, len(every), _SIGNATURES_PER_QUERY):
        some = every[start : start + _SIGNATURES_PER_QUERY]
        values = ", ".join([f"({_placeholder(connection)})"] * len(some))
        rows = connection.exec_driver_sql(
            f"WITH wanted (signature) AS (VALUES {values}) SELECT signature, "
            "(SELECT theme FROM failures WHERE failures.signature = wanted.signature LIMIT 1) "
            "FROM wanted",
            tuple(some),
        )
        found |= {signature: theme for signature, theme in rows if theme}
    # Where a person has put a kind still holds once all its failures have expired.
    stands = moves.c.decision.in_(sa.select(decisions.c.id).where(STANDS))
    if connection.scalar(sa.select(moves.c.decision).limit(1)):
        moved = rows_with(connection, moves.c.signature, set(every) - found.keys(), stands)
        for move in sorted(moved, key=lambda move: move.decision):
            found[move.signature] = current(connection, move.to_theme)
    return found


def _placeholder(connection: Connection) -> str:
    return "?" if connection.dialect.name == "sqlite" else "%s"


def recent_members(connection: Connection, metric: str, per_theme: int) -> Iterator[list[Member]]:
    """Yield each theme's latest failures, starting with the theme that failed last."""
    live = sa.select(themes.c.id).where(themes.c.metric == metric, themes.c.merged_into.is_(None))
    query = sa.select(*failures.c[Member._fields]).where(failures.c.theme == sa.bindparam("of"))
    query = query.order_by(failures.c.time.desc()).limit(per_theme)
    for theme in connection.scalars(live.order_by(themes.c.last_seen.desc())).all():
        yield [Member(*row) for row in connection.execute(query, {"of": theme}).all()]


def current(connection: Connection, theme: int) -> int:
    """The theme itself, or the one that it has been merged into."""
    into = connection.scalar(sa.select(themes.c.merged_into).where(themes.c.id == theme))
    return current(connection, into) if into else theme


def create(connection: Connection, metric: str, example: Member) -> int:
    row = {
        "metric": metric,
        "example": example.key,
        "first_seen": example.time,
        "last_seen": example.time,
    }
    return int(connection.execute(sa.insert(themes).returning(themes.c.id), row).scalar_one())


def assign(
    connection: Connection,
    metric: str,
    members: list[tuple[Member, int]],
    fixed_cases: Collection[str],
) -> None:
    # Straight to the driver: SQLAlchemy takes longer over each row than the database does.
    update = (
        'UPDATE failures SET theme = ?, signature = ?, tool = ?, words = ?, "grouping" = ? '
        "WHERE key = ? AND metric = ?"
    )
    number = next_grouping(connection)
    if rows := [(t, m.signature, m.tool, m.words, number, m.key, metric) for m, t in members]:
        connection.exec_driver_sql(update.replace("?", _placeholder(connection)), rows)
    times = defaultdict(list)
    for member, theme in members:
        times[theme].append(member.time)
    for theme in rows_with(connection, themes.c.id, times):
        seen = [theme.first_seen, theme.last_seen, *times[theme.id]]
        changes = {"first_seen": min(seen), "last_seen": max(seen)}
        again = min((time for time in times[theme.id] if time > theme.last_seen), default=None)
        if (
            theme.case_id
            and again
            and (theme.case_id in fixed_cases or again - theme.last_seen >= QUIET_SPELL)
        ):
            changes["back_at"] = again
        connection.execute(sa.update(themes).where(themes.c.id == theme.id).values(changes))


def may_merge(connection: Connection, theme: int) -> bool:
    """Whether grouping may merge it with another, either way round: not once someone has acted."""
    has_a_case = sa.exists().where(themes.c.id == theme, themes.c.case_id.is_not(None))
    decided = sa.exists().where(failures.c.theme == theme, failures.c.state != "open")
    names = decisions.c.subject == f"t{theme}", decisions.c.note == f"t{theme}"
    named = sa.exists().where(sa.or_(*names), STANDS)
    return not connection.scalar(sa.select(sa.or_(has_a_case, decided, named)))


def merge(connection: Connection, absorbed: int, into: int) -> None:
    both = list(rows_with(connection, themes.c.id, [absorbed, into]))
    joined = {
        "first_seen": min(theme.first_seen for theme in both),
        "last_seen": max(theme.last_seen for theme in both),
        "case_id": next((theme.case_id for theme in both if theme.case_id), None),
    }
    connection.execute(sa.update(themes).where(themes.c.id == into).values(joined))
    redirected = sa.or_(themes.c.id == absorbed, themes.c.merged_into == absorbed)
    connection.execute(sa.update(themes).where(redirected).values(merged_into=into))
    moved = {"theme": into, "grouping": next_grouping(connection)}
    connection.execute(sa.update(failures).where(failures.c.theme == absorbed).values(moved))


def latest_grouping(connection: Connection) -> int:
    """A page names this, so that its action leaves alone what has joined a theme since."""
    return int(recall(connection, "grouping") or 0)


def next_grouping(connection: Connection) -> int:
    remember(connection, "grouping", number := latest_grouping(connection) + 1)
    return number
