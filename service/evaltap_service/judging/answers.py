"""Put the judges' answers on their exchanges' rows."""

from collections import defaultdict
from collections.abc import Mapping

from evaltap.verdict import Verdict
from evaltap_service.model.rows import RowVerdict
from evaltap_service.store import health, judge_queue
from evaltap_service.store.database import Connection
from evaltap_service.store.exchanges import ExchangeWriter
from evaltap_service.store.judge_queue import Job


def save_answers(connection: Connection, answers: Mapping[Job, Verdict]) -> None:
    finished = judge_queue.finish(connection, answers)
    for source in {each.source for each in finished}:
        ours, writer = (
            [each for each in finished if each.source == source],
            ExchangeWriter(connection, source),
        )
        asked = [each.job.exchange for each in ours]
        writer.load((x.conversation for x in asked), (x.key for x in asked))
        errors = defaultdict(list)
        for job, _, probability, base in ours:
            x, answer = job.exchange, answers[job]
            if (row := writer.row_for(x)) is None:
                continue
            verdict = RowVerdict.of(answer.outcome, answer.score, probability, base)
            if old := row.grading.verdicts.get(job.metric_id):
                verdict = verdict.also_drawn_as(old)
            writer.set_verdict(row, x, job.metric_id, verdict, answer.reason)
            if answer.outcome != "skip":
                errors["error", job.metric_id].append(answer.outcome == "error")
        writer.write()
        health.add_faults(connection, source, errors)
