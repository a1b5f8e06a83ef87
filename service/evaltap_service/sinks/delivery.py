"""Bring a sink up to date. Progress is saved after the sink has a page, so none is ever lost."""

import logging
from collections.abc import Callable
from contextlib import closing

from evaltap.errors import EvaltapError, describe_exception
from evaltap_service.base import clock
from evaltap_service.base.config.sinks import SinkConfig
from evaltap_service.base.errors import Stopped, Unavailable
from evaltap_service.base.wording import counted, iso
from evaltap_service.db.store import Store
from evaltap_service.project import Project
from evaltap_service.record.rows import Line
from evaltap_service.redaction.personal_labels import personal_labels
from evaltap_service.sinks import backlog
from evaltap_service.sinks.registry import Sink, open_sink
from evaltap_service.sinks.score_delivery import Receipt, TraceSink, put_scores
from evaltap_service.sinks.scores import scores_of
from evaltap_service.sinks.verdict_lines import lines_of

log = logging.getLogger(__name__)


def job_name(config: SinkConfig) -> str:
    return f"delivery to {config.id}"


def deliver(
    project: Project, store: Store, config: SinkConfig, is_stopping: Callable[[], bool]
) -> int:
    """Returns how many verdicts went. A failure is recorded, and raised."""
    backlog.register(store, [config.id])
    try:
        with closing(open_sink(project, config)) as sink:
            sent = _send_pages(store, config, sink, is_stopping)
    except Stopped:
        raise
    except Exception as error:
        expected = isinstance(error, EvaltapError | Unavailable)
        if not expected:
            log.exception("%s: an unexpected error", config.name)
        cause = str(error) if expected else describe_exception(error)
        with store.writing() as connection:
            backlog.record_ending(connection, config.id, cause)
        raise (EvaltapError if isinstance(error, EvaltapError) else Unavailable)(cause) from error
    with store.writing() as connection:
        backlog.record_ending(connection, config.id, None)
    return sent


def _send_pages(
    store: Store, config: SinkConfig, sink: Sink | TraceSink, is_stopping: Callable[[], bool]
) -> int:
    until, sent = backlog.horizon(store), 0
    while not is_stopping():
        with store.reading() as connection:
            page = backlog.next_page(connection, config.id, until)
            was_failing = not page and backlog.state(connection, config.id).last_error
        if not page:
            if was_failing:  # having nothing to send does not show that it works again
                sink.check()
            return sent
        if isinstance(sink, TraceSink):
            receipt = _send_scores(store, config, sink, page)
        else:
            receipt = _send_lines(store, config, sink, page)
        with store.writing() as connection:
            backlog.acknowledge(connection, config.id, page, receipt.delivered)
            backlog.send_later(connection, config.id, [each.change for each in receipt.waiting])
        for cause, count in receipt.lost.items():
            log.warning("%s: gave up on %s: %s", config.name, counted(count, "verdict"), cause)
        if receipt.failure:
            raise receipt.failure
        sent += receipt.delivered
    raise Stopped


def _send_lines(store: Store, config: SinkConfig, sink: Sink, page: backlog.Page) -> Receipt:
    with store.reading() as connection:
        lines = lines_of(connection, page.new, page.changed)
    if lines:
        as_of = {"as_of": iso(clock.now())}
        sink.send([line | as_of for line in (lines if config.reasons else _impersonal(lines))])
    return Receipt(len(lines))


def _send_scores(store: Store, config: SinkConfig, sink: TraceSink, page: backlog.Page) -> Receipt:
    with store.reading() as connection:
        scores = scores_of(connection, page.new, page.changed, with_reasons=config.reasons)
    return put_scores(sink, scores)


def _impersonal(lines: list[Line]) -> list[Line]:
    personal = personal_labels({pair for line in lines for pair in (line["labels"] or {}).items()})

    def shown(labels: dict[str, str] | None) -> dict[str, str] | None:
        return labels and {name: value for name, value in labels.items() if name not in personal}

    return [line | {"reason": None, "labels": shown(line["labels"])} for line in lines]
