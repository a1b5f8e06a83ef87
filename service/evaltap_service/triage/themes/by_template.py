"""Group reasons that code wrote: each template is a kind of failure."""

from collections import Counter, defaultdict

from evaltap_service.triage.themes.groups import Anchor, Group
from evaltap_service.triage.themes.reason_templates import Template, kinds, template
from evaltap_service.triage.themes.reasons import is_cut_short
from evaltap_service.triage.themes.stored_themes import Member

Kind = tuple[Template, str]
"""With the tool, where that counts."""

_WORDS_BEFORE_A_CUT = 16
"""Where a long reason was cut depends on the length of its values, so only its start counts."""


def groups(new: list[Member], anchors: list[Anchor]) -> list[Group]:
    fresh = {member.signature: member for member in reversed(new)}
    everyone = [*fresh.values(), *(anchor.member for anchor in anchors)]
    templates = {member.key: _template(member) for member in everyone}
    general = kinds(set(templates.values()), {member.tool for member in everyone})
    # A metric whose reason never varies says little, so the tool tells its failures apart.
    by_tool = len(set(general.values())) == 1
    kind_of = {m.key: (general[templates[m.key]], m.tool if by_tool else "") for m in everyone}

    held: dict[int, Counter[Kind]] = defaultdict(Counter)
    for member, failures, _ in anchors:
        held[member.theme][kind_of[member.key]] += failures
    main_kind = {theme: counts.most_common(1)[0][0] for theme, counts in held.items()}
    outdated = {anchor.member.theme for anchor in anchors if anchor.outdated}

    # A person may have split a kind, so a theme with the very same template and tool comes first.
    with_template: dict[tuple[Template, str], Counter[int]] = defaultdict(Counter)
    with_kind: dict[Kind, Counter[int]] = defaultdict(Counter)
    for member, failures, is_outdated in anchors:
        if not is_outdated or kind_of[member.key] == main_kind[member.theme]:
            with_template[templates[member.key], member.tool][member.theme] += failures
            with_kind[kind_of[member.key]][member.theme] += failures

    found: dict[tuple[Kind, int], Group] = {}
    for signature, _ in Counter(member.signature for member in new).most_common():
        member = fresh[signature]
        kind = kind_of[member.key]
        candidates = with_template[templates[member.key], member.tool] or with_kind[kind]
        theme = candidates.most_common(1)[0][0] if candidates else 0
        if (kind, theme) not in found:
            pure = [t for t in with_kind[kind] if len(held[t]) == 1 and t not in outdated]
            found[kind, theme] = Group([], theme, pure)
        found[kind, theme].members.append(member)
    return list(found.values())


def _template(member: Member) -> Template:
    words = template(member.reason, member.tool)
    return words[:_WORDS_BEFORE_A_CUT] if is_cut_short(member.reason) else words
