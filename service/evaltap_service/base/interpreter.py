"""Tune Python's garbage collector, for the command and its workers alike."""

import gc


def collect_garbage_less_often() -> None:
    """Imports and records make many objects and few cycles, so frequent collections are waste."""
    gc.set_threshold(50_000)
