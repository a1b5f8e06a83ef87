"""Group failures whose reasons are free text, by how alike they are.

New reasons are clustered together with some members of each existing theme, and a cluster takes
the theme of those in it. So a theme keeps its identity for as long as it has members.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from evaltap_service.triage.themes.clusters import Described, closest, cluster
from evaltap_service.triage.themes.groups import Anchor, Group
from evaltap_service.triage.themes.stored_themes import Member

Embed = Callable[[list[Member]], list[list[float]] | None]

# Clustering compares every pair, so these three bound its time and memory.
_NEW = 700
_ANCHORS = 1000
_ANCHORS_PER_THEME = 40
_EXAMPLES = 10
"""How many failures of one signature are clustered, to show the conversations it occurs in."""


def groups(new: list[Member], anchors: list[Anchor], embed: Embed) -> list[Group]:
    """Group the new failures. Part of a large backlog may be left for another call."""
    stored = _at_most(_ANCHORS_PER_THEME, ((a.member.theme, a.member) for a in anchors))[:_ANCHORS]
    sample = stored + _at_most(_EXAMPLES, ((m.signature, m) for m in new))[:_NEW]
    sampled = {member.signature for member in sample}
    rest = list({m.signature: m for m in new if m.signature not in sampled}.values())
    described = [Described(member.reason, member.tool, member.words) for member in sample]
    embeddings = embed(sample) if len(sample) > 1 else None
    clusters = sorted(cluster(described, embeddings), key=len, reverse=True)

    joining = defaultdict(list)
    if rest and not embeddings:
        texts = [[sample[place].reason or sample[place].words for place in c] for c in clusters]
        nearest = closest([member.reason or member.words for member in rest], texts)
        for member, chosen in zip(rest, nearest, strict=True):
            joining[chosen].append(member)

    sizes = Counter(member.theme for member in stored)
    outdated = {anchor.member.theme for anchor in anchors if anchor.outdated}
    found = []
    placed = set[bytes]()
    for number, places in enumerate(clusters):
        members = [sample[place] for place in places]
        unplaced = (m for m in members if not m.theme and m.signature not in placed)
        fresh = _at_most(1, ((member.signature, member) for member in unplaced))
        placed.update(member.signature for member in fresh)
        if fresh := fresh + joining[number]:
            votes = Counter(member.theme for member in members if member.theme)
            theme = max(votes, key=lambda theme: (votes[theme], -theme), default=0)
            whole = [t for t in votes if votes[t] == sizes[t] and t not in outdated]
            found.append(Group(fresh, theme, whole if theme in whole else []))
    return found


def _at_most(count: int, members: Iterable[tuple[object, Member]]) -> list[Member]:
    """The first few with each key."""
    taken = Counter[object]()
    chosen = []
    for key, member in members:
        taken[key] += 1
        if taken[key] <= count:
            chosen.append(member)
    return chosen
