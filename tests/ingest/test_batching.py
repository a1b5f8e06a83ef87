"""How many batches go into one transaction."""

from evaltap_service.ingest.transactions import MOST_BYTES, in_transactions
from evaltap_service.workers.tasks import Result


def test_the_first_batch_goes_alone_and_no_transaction_holds_much_text():
    graded = [(None, [Result(size=MOST_BYTES // 4)]) for _ in range(100)]
    sizes = [len(results) for _, results in in_transactions(graded)]
    assert sizes[0] == 1
    assert max(sizes) == 4
    assert sum(sizes) == 100
