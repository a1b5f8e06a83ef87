"""Run judges and sampled code: the queue, the budget and the cache."""
