"""How many batches go into one transaction."""

from evaltap_service.ingest.batching import in_transactions
from evaltap_service.model.records import Batch
from evaltap_service.model.tasks import PackedPiece, RecordResult
from evaltap_service.sources.base import BATCH_BYTES


def test_the_first_batch_goes_alone_and_no_transaction_holds_much_text():
    piece = PackedPiece("turn", "id", None, None, bytes(BATCH_BYTES // 4))
    graded = [(Batch(), [RecordResult("", [], [piece], None, "")]) for _ in range(100)]
    sizes = [len(results) for _, results in in_transactions(graded)]
    assert (sizes[0], max(sizes), sum(sizes)) == (1, 4, 100)
