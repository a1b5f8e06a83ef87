"""Ask `themes.model` for the embeddings of failures' reasons, masked and within the day's budget."""

from collections.abc import Sequence

from evaltap.judging.model import JudgeModel, ModelError
from evaltap.judging.pricing import ASSUMED_FOR_EMBEDDINGS
from evaltap_service.base.errors import OverBudget, Unavailable
from evaltap_service.db.store import Store
from evaltap_service.judges.daily_budget import reserve
from evaltap_service.judges.judge_spend import Spend
from evaltap_service.project import Project
from evaltap_service.redaction.masked_reasons import masked_reasons
from evaltap_service.triage.themes.stored_themes import Member

SPENDER = "themes.model"
"""Stands in the place of a judge's name, where spending is recorded."""
_AT_ONCE = 100


def embeddings(
    project: Project, store: Store, members: Sequence[Member]
) -> list[list[float]] | None:
    """None with no model, or no budget left. Then reasons are compared by their words."""
    if not project.settings.themes.model:
        return None
    with store.reading() as connection:
        masked = masked_reasons(project, connection, [(m.key, m.reason) for m in members])
    texts = list(dict.fromkeys(text or "-" for text in masked))
    try:
        batches = (texts[start : start + _AT_ONCE] for start in range(0, len(texts), _AT_ONCE))
        vectors = [vector for batch in batches for vector in _paid_for(project, store, batch)]
    except OverBudget:
        return None
    by_text = dict(zip(texts, vectors, strict=True))
    return [by_text[text or "-"] for text in masked]


def _paid_for(project: Project, store: Store, texts: list[str]) -> list[list[float]]:
    settings = project.settings.themes
    price = project.agent_price(settings.model) or ASSUMED_FOR_EMBEDDINGS
    most_tokens = sum(len(text.encode(errors="replace")) + 2 for text in texts)
    cost = price.of(most_tokens, 0)
    reserved = reserve(store, project.settings.judge, SPENDER, cost)
    try:
        vectors, tokens = JudgeModel(settings.model, settings.api_base, settings.api_key).embed(
            texts
        )
        cost = price.of(tokens or most_tokens, 0)
    except ModelError as error:
        cost = 0 if error.call.input_tokens == 0 else cost
        raise Unavailable(f"`themes.model`: {error}") from error
    finally:
        reserved.settle(Spend(cost))
    return vectors
