"""Which failures are of one kind, by how alike their reasons, tools and conversations are."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer, TfidfVectorizer
from sklearn.preprocessing import normalize

ALIKE = 0.04
"""Groups join while their members are at least this alike on average."""
ALIKE_BY_EMBEDDING = 0.3
_CAUTION = 0.6
"""Few failures cannot show which words matter, so they must be more alike. Themes can join later."""
_REASON_WEIGHT = 0.7
_OTHER_TOOL = 0.75
_COMMON_GROUND = 0.3
"""The weight of a word that all texts share, so that those that differ in nothing telling join."""
# A text clearly belongs to a group with this cosine, if that is this many times the next group's.
_CLOSE = 0.25
_CLOSER = 1.5


class Described(NamedTuple):
    reason: str
    tool: str
    words: str


def cluster(failures: Sequence[Described], embeddings: list[list[float]] | None) -> list[list[int]]:
    """The places of each group's members, the most typical first."""
    if len(failures) < 2:
        return [[0]] if failures else []
    reasons, tools, words = zip(*failures, strict=True)
    by_reason, by_words = _by_telling_words(reasons, words)
    if embeddings:
        by_reason = _by_embedding(embeddings)
    alike = _blended(by_reason, by_words) if any(reasons) else by_words
    tool_numbers = np.unique(tools, return_inverse=True)[1]
    alike = np.where(tool_numbers[:, None] == tool_numbers, alike, _OTHER_TOOL * alike)
    threshold = ALIKE_BY_EMBEDDING if embeddings else ALIKE + _CAUTION / (len(failures) ** 0.5 + 3)
    grouping = AgglomerativeClustering(
        n_clusters=None, metric="precomputed", linkage="average", distance_threshold=1 - threshold
    )
    numbers = grouping.fit_predict(np.maximum(1 - alike, 0))
    groups = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
    return [g[np.argsort(-alike[np.ix_(g, g)].sum(1), kind="stable")].tolist() for g in groups]


def closest(texts: Sequence[str], groups: Sequence[Sequence[str]]) -> list[int | None]:
    """The number of the group to which each text clearly belongs. Far cheaper than clustering."""
    examples = [stems_of(text) for group in groups for text in group]
    if not any(examples):
        return [None] * len(texts)
    # The texts' own words count too, so that those of an unseen kind are far from every group.
    vectorizer = TfidfVectorizer(analyzer=list, binary=True, dtype=np.float32)
    vectors = vectorizer.fit_transform(examples + list(map(stems_of, texts)))
    numbers = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    membership = csr_matrix((np.ones(len(numbers), np.float32), (numbers, range(len(numbers)))))
    centres = normalize(membership @ vectors[: len(examples)])
    found: list[int | None] = []
    for start in range(len(examples), vectors.shape[0], 1000):
        cosines = (vectors[start : start + 1000] @ centres.T).toarray()
        second, best = np.sort(np.pad(cosines, ((0, 0), (1, 0))))[:, -2:].T
        clear = (best >= _CLOSE) & (best >= _CLOSER * second)
        found += [
            int(n) if sure else None for n, sure in zip(cosines.argmax(1), clear, strict=True)
        ]
    return found


def _blended(by_reason: Any, by_words: Any) -> Any:
    """Conversations count as far as alike ones also have alike reasons."""
    pairs = ~np.eye(len(by_reason), dtype=bool)
    reasons, words = (view[pairs] - view[pairs].mean() for view in (by_reason, by_words))
    agreement = reasons @ words / max(np.linalg.norm(reasons) * np.linalg.norm(words), 1e-6)
    trust = np.clip(agreement / 0.2, 0, 1)
    return _REASON_WEIGHT * by_reason + trust * (1 - _REASON_WEIGHT) * (
        by_words - by_words[pairs].mean()
    )


def stems_of(text: str) -> list[str]:
    """The starts of words, and pairs of characters for scripts that have no spaces."""
    words = re.findall(r"[^\W\d_]{2,}", text.lower())
    stems = [word[:5] for word in words if word < "\u2e80" and word not in ENGLISH_STOP_WORDS]
    return stems + [a + b for word in words if word >= "\u2e80" for a, b in pairwise(word)]


def _by_telling_words(*columns: Sequence[str]) -> list[Any]:
    """For each column, the cosine between every two of its texts.

    A judge's stock phrases turn up in every kind of failure, so they leave the odds of most other
    words as they were. A word weighs by how far it moves those odds, and by its rarity.
    """
    present = list(map(_presence, columns))
    every = np.hstack(present)
    counts = every.sum(0)
    overall = counts / len(every)
    given_word = (every.T @ every) / counts[:, None]
    unmoved = np.minimum(given_word, overall).sum(1) / max(overall.sum(), 1e-9)
    weights = (1.05 - unmoved) ** 2 * np.log(1 + len(every) / counts)
    parts = np.split(every * weights, np.cumsum([each.shape[1] for each in present])[:-1], axis=1)
    shared = np.full((len(every), 1), _COMMON_GROUND, np.float32)
    vectors = (normalize(np.hstack([part, shared])) for part in parts)
    return [each @ each.T for each in vectors]


def _presence(texts: Sequence[str]) -> Any:
    stems = list(map(stems_of, texts))
    if not any(stems):
        return np.zeros((len(texts), 0), np.float32)
    counter = CountVectorizer(analyzer=list, binary=True, max_features=1200, dtype=np.float32)
    present = counter.fit_transform(stems).toarray()
    # Among many texts, a word that occurs once is a name or an id.
    return present[:, present.sum(0) > 1] if len(texts) >= 100 else present


def _by_embedding(embeddings: list[list[float]]) -> Any:
    vectors = normalize(np.array(embeddings, np.float32))
    cosines = vectors @ vectors.T
    # Some models find any two texts alike, so only what is beyond most pairs counts.
    floor = min(float(np.quantile(cosines, 0.25)), 0.8)
    return (cosines - floor) / (1 - floor)
