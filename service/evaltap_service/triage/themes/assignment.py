"""Give each new failure a theme: that of its signature, or else by template or by similarity."""

from collections import Counter
from functools import cache, partial
from typing import Any

from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.project import Project
from evaltap_service.record import kept_exchanges
from evaltap_service.triage import case_files
from evaltap_service.triage.themes import by_template, stored_themes
from evaltap_service.triage.themes.embeddings import embeddings
from evaltap_service.triage.themes.groups import Anchor, Group
from evaltap_service.triage.themes.reasons import Author, author_of, free_text_test, signature
from evaltap_service.triage.themes.stored_themes import Member

AT_ONCE = 10_000
_RECENT = 400
"""How many of a theme's latest failures stand for it."""
_ANCHORS = 20_000
"""The most signatures that are compared, over all themes."""


def group_failures(project: Project, store: Store) -> None:
    fixed_cases = cache(partial(case_files.fixed_cases, project, store))
    if case_files.has_a_slip(store):
        fixed_cases()  # it may have been mended
    while True:
        with store.reading() as connection:
            metric = stored_themes.metric_with_ungrouped(connection)
            if metric is None:
                return
            author = author_of(project.metrics.get(metric))
            rows = stored_themes.ungrouped(connection, metric, AT_ONCE)
            waiting = [_member(metric, author, row) for row in rows]
        while waiting:
            waiting = _place(project, store, metric, author, waiting, fixed_cases())


def _place(
    project: Project,
    store: Store,
    metric: str,
    author: Author,
    new: list[Member],
    fixed_cases: set[str],
) -> list[Member]:
    """Returns those that are left for another round."""
    signatures = {member.signature for member in new}
    with store.reading() as connection:
        known = stored_themes.by_signature(connection, signatures)
        unknown = [member for member in new if member.signature not in known]
        anchors = _anchors(connection, metric, author) if unknown else []
    groups = _groups(project, store, unknown, anchors, author) if unknown else []
    with store.writing(kept_exchanges.LOCK) as connection:
        if not stored_themes.all_ungrouped(connection, metric, new):
            return []  # another replica was quicker
        # A person may have split or merged themes since they were read.
        known = stored_themes.by_signature(connection, signatures)
        for group in groups:
            if members := [m for m in group.members if m.signature not in known]:
                theme = (
                    stored_themes.current(connection, group.theme)
                    if group.theme
                    else stored_themes.create(connection, metric, members[0])
                )
                known |= {member.signature: theme for member in members}
        placed = [(m, known[m.signature]) for m in new if m.signature in known]
        stored_themes.assign(connection, metric, placed, fixed_cases)
        for group in groups:
            _merge_into_oldest(connection, group.same_kind)
    return [member for member in new if member.signature not in known]


def _merge_into_oldest(connection: Connection, same_kind: list[int]) -> None:
    if len(same_kind) > 1:
        live = {stored_themes.current(connection, theme) for theme in same_kind}
        free = sorted(theme for theme in live if stored_themes.may_merge(connection, theme))
        for absorbed in free[1:]:
            stored_themes.merge(connection, absorbed, free[0])


def _member(metric: str, author: Author, row: Any) -> Member:
    key, time, reason, tool, words = row
    return Member(key, time, reason, tool, words, signature(metric, author, reason, tool, words))


def _anchors(connection: Connection, metric: str, author: Author) -> list[Anchor]:
    found: list[Anchor] = []
    for members in stored_themes.recent_members(connection, metric, _RECENT):
        counts = Counter(member.signature for member in members)
        for m in {member.signature: member for member in members}.values():
            outdated = m.signature != signature(metric, author, m.reason, m.tool, m.words)
            found.append(Anchor(m, counts[m.signature], outdated))
        if len(found) >= _ANCHORS:
            break
    return found


def _groups(
    project: Project, store: Store, new: list[Member], anchors: list[Anchor], author: Author
) -> list[Group]:
    seen = {member.signature: member for member in [*(a.member for a in anchors), *new]}
    is_free_text = free_text_test(
        author, seen.values(), by_meaning=bool(project.settings.themes.model)
    )
    free = {each for each, member in seen.items() if is_free_text(member.reason)}
    groups = []
    if templated := [member for member in new if member.signature not in free]:
        theirs = [anchor for anchor in anchors if anchor.member.signature not in free]
        groups += by_template.groups(templated, theirs)
    if free_text := [member for member in new if member.signature in free]:
        from evaltap_service.triage.themes import by_similarity  # scikit-learn is slow to import

        theirs = [anchor for anchor in anchors if anchor.member.signature in free]
        groups += by_similarity.groups(free_text, theirs, partial(embeddings, project, store))
    return groups
