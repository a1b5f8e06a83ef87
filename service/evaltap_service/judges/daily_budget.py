"""Keep every paid call of the service under the day's cap, by reserving its highest cost first."""

from dataclasses import dataclass

from evaltap_service.base import clock
from evaltap_service.base.config.settings import JudgeSettings
from evaltap_service.base.errors import OverBudget
from evaltap_service.db.store import Store
from evaltap_service.judges import judge_spend
from evaltap_service.judges.judge_spend import Spend


@dataclass(frozen=True)
class Reservation:
    """The most that a call can cost, which counts as spent until its real cost is known."""

    store: Store
    metric: str
    time: float
    dollars: float

    def settle(self, spent: Spend) -> None:
        spent.reserved = -self.dollars
        with self.store.writing(judge_spend.LOCK) as connection:
            judge_spend.record(connection, self.metric, self.time, spent)


def reserve(store: Store, settings: JudgeSettings, metric: str, dollars: float) -> Reservation:
    """Raises OverBudget."""
    wanted, now = Spend(reserved=dollars, calls=1), clock.now()
    with store.writing(judge_spend.LOCK) as connection:
        (after := judge_spend.today(connection, now)).add(wanted)
        if judge_spend.share_of_budget(settings, after) <= 1:
            judge_spend.record(connection, metric, now, wanted)
            return Reservation(store, metric, now, dollars)
        judge_spend.note_refusal(connection, now, dollars)
    raise OverBudget("today's judge budget is spent")
