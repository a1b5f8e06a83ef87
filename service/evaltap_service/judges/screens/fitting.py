"""Fit a screen to a judge's verdicts, by logistic regression."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from evaltap_service.workers.screen_features import HASHES, STORED_AS, Features

_FOLDS = 3
_FEWEST_CONVERSATIONS = 3
"""A hash that fewer have gets no weight, so that nothing particular to one customer is learnt."""
_PENALTY = 0.05
_ROUNDING = 1e-3
_SUSPECTS_A_FAILURE = 0.4
_SHARES = 0.005, 0.15


class Example(NamedTuple):
    features: Features
    conversation: bytes
    failed: bool
    weight: float


class Fitted(NamedTuple):
    weights: bytes
    threshold: float
    share: float
    """Of the traffic, which it is expected to suspect."""


def fit(examples: Sequence[Example]) -> Fitted:
    """The mean of models that each leave some conversations out, whose scores then set the threshold."""
    matrix = _matrix(examples)
    failed = np.array([each.failed for each in examples], np.float32)
    folds = np.array([zlib.crc32(each.conversation) % _FOLDS for each in examples])
    total, scores = np.zeros(HASHES), np.zeros(len(examples))
    for fold in range(_FOLDS):
        coefficients = _regression(matrix, failed, folds != fold)
        total += coefficients
        scores[folds == fold] = (matrix @ coefficients)[folds == fold]
    traffic = np.array([each.weight for each in examples])
    traffic /= traffic.sum()
    share = float(np.clip(_SUSPECTS_A_FAILURE * (traffic @ failed), *_SHARES))
    weights = (total / _FOLDS).astype(STORED_AS)

    def edge(ranked_by: NDArray[np.float64]) -> float:
        order = np.argsort(-ranked_by)
        return float(ranked_by[order[np.searchsorted(traffic[order].cumsum(), share)]])

    # Where failures are all alike, the best of the left-out scores is above any that the mean gives.
    threshold = min(edge(scores), edge(matrix @ weights.astype(np.float32)) - _ROUNDING)
    return Fitted(weights.tobytes(), threshold, share)


def _matrix(examples: Sequence[Example]) -> sparse.csr_array:
    by_conversation: dict[bytes, list[Features]] = {}
    for each in examples:
        by_conversation.setdefault(each.conversation, []).append(each.features)
    conversations = np.zeros(HASHES, int)
    for turns in by_conversation.values():
        conversations[np.unique(np.concatenate([turn.as_vector()[0] for turn in turns]))] += 1
    sizes = [len(each.features.runs) + len(each.features.facts) for each in examples]
    starts = np.cumsum([0, *sizes], dtype=np.int32)
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    for each, start, end in zip(examples, starts, starts[1:], strict=False):
        own, its_values = each.features.as_vector()
        columns[start:end] = own
        values[start:end] = its_values * (conversations[own] >= _FEWEST_CONVERSATIONS)
    return sparse.csr_array((values, columns, starts), shape=(len(examples), HASHES))


def _regression(
    matrix: sparse.csr_array, failed: NDArray[np.float32], used: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """Without the intercept, which changes no order. scikit-learn would add 60 MB to the service."""

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        weights = point[:-1]
        scores = matrix @ weights.astype(np.float32) + point[-1]
        errors = (special.expit(scores) - failed) * used
        value = (np.logaddexp(0, scores) - scores * failed) @ used
        slope = errors.astype(np.float32) @ matrix + _PENALTY * weights
        return value + _PENALTY * (weights**2).sum() / 2, np.append(slope, errors.sum())

    options = {"maxiter": 40, "maxcor": 5}
    found = optimize.minimize(
        loss, np.zeros(HASHES + 1), jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(found.x[:-1], np.float32)
