"""List the releases that the traffic shows, and put the canary's figures into words."""

from evaltap.canary import Comparison
from evaltap.errors import suggest
from evaltap_service.base.errors import NotFound
from evaltap_service.base.wording import is_release_label, percent
from evaltap_service.db.store import Store
from evaltap_service.drift.canary import Canary, Question
from evaltap_service.drift.release_pairs import side_by_side
from evaltap_service.project import Project
from evaltap_service.record import slices

_COST_FORMATS = {
    "latency_seconds": ("latency", "{:{}.2f} s"),
    "input_tokens": ("tokens in", "{:{},.0f}"),
    "output_tokens": ("tokens out", "{:{},.0f}"),
    "cost_usd": ("cost", "{:{}.5f} USD"),
}


class Releases:
    def __init__(
        self,
        project: Project,
        store: Store,
        label: str | None,
        source: str | None,
        *,
        must_be_sliced: bool = True,
    ) -> None:
        """By default, by the label whose name most suggests a release."""
        sources = project.source_names(source)
        with store.reading() as connection:
            values = slices.first_seen(connection, sources)
            if must_be_sliced and label and label not in values:
                raise NotFound(f"rates are not sliced by `{label}`; {suggest(label, values)}")
            self.labels = sorted(
                (name for name in values if len(values[name]) > 1),
                key=lambda name: (not is_release_label(name), name == "model", name),
            )
            self.label = label or next(iter(self.labels), "")
            pairs = [p for name in sources for p in side_by_side(connection, name, self.label)]
        pairs.sort(key=lambda pair: -pair.latest_hour)
        self.values = values.get(self.label, [])
        self.questions = [
            Question(self.label, pair.baseline, pair.candidate, source=pair.source)
            for pair in pairs
            if pair.is_ordered
        ]
        """Each against what it came in beside, the latest first."""
        self.unordered = [pair for pair in pairs if not pair.is_ordered]


def rate_cells(found: Comparison | None) -> list[str]:
    """The baseline, the candidate, the difference and its interval."""
    if not found:
        return ["-", "-", "-", ""]
    low, high = (min(100, max(-100, 100 * end)) for end in found.interval)
    rates = percent(found.baseline), percent(found.candidate)
    return [*rates, f"{100 * found.difference:+z.1f} points", f"{low:+z.1f} to {high:+z.1f}"]


def cost_rows(canary: Canary) -> list[list[str]]:
    """A name, then the same four."""
    rows = []
    for key, found in canary.costs.items():
        name, form = _COST_FORMATS[key]
        means = (form.format(mean, "") for mean in (found.baseline, found.candidate))
        interval = " to ".join(form.split()[0].format(end, "+z") for end in found.interval)
        rows.append([name, *means, form.format(found.difference, "+z"), interval])
    return rows
