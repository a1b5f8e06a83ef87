"""The memory that learning a screen from the most verdicts adds to a process, libraries included.

Run it from the project's root: python -m benchmarks.screen_memory
"""

import gzip
import json
import os
import resource
import time
from itertools import islice
from pathlib import Path

from evaltap import Exchange


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


if __name__ == "__main__":
    Exchange(prompt="Its class is built on first use.")
    before, began = peak_megabytes(), time.process_time()
    from evaltap_service.judges.screens.fitting import Example, fit
    from evaltap_service.workers.screen_features import features_of

    examples = []
    with gzip.open(Path(os.environ["EVALTAP_TEST_DATA"], "judged/wildbench.jsonl.gz")) as file:
        for number, row in enumerate(map(json.loads, islice(file, 3000))):
            features = features_of(Exchange(prompt=row["reply"][-400:], reply=row["reply"]), ())
            examples.append(Example(features, str(number).encode(), not row["passed"], 1.0))
    fit(examples)
    print(f"{peak_megabytes() - before:.0f} MB, {time.process_time() - began:.1f} CPU-seconds")
