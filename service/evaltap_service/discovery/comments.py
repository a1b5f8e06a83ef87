"""Group the bad conversations by what reviewers and users wrote of them."""

from collections.abc import Mapping

import numpy as np
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import TfidfVectorizer

from evaltap_service.triage.themes.clusters import stems_of

_MOST_READ = 2000
_MOST_GROUPS = 8
_ALIKE = 0.15
"""Groups join while the cosine between their comments is at least this on average."""


def comment_groups(comments: Mapping[bytes, str]) -> list[list[bytes]]:
    """The largest groups of two or more, each with its most typical conversation first.

    A comment is a few words and no stock phrase, so plain shared words tell more than for themes.
    """
    keys = [key for key in sorted(comments)[:_MOST_READ] if stems_of(comments[key])]
    if len(keys) < 2:
        return []
    vectorizer = TfidfVectorizer(analyzer=stems_of, binary=True, dtype=np.float32)
    vectors = vectorizer.fit_transform([comments[key] for key in keys])
    alike = (vectors @ vectors.T).toarray()
    numbers = AgglomerativeClustering(
        n_clusters=None, metric="precomputed", linkage="average", distance_threshold=1 - _ALIKE
    ).fit_predict(np.maximum(1 - alike, 0))
    groups = sorted(
        (np.flatnonzero(numbers == n) for n in np.unique(numbers)), key=len, reverse=True
    )
    return [
        [
            keys[place]
            for place in group[np.argsort(-alike[np.ix_(group, group)].sum(1), kind="stable")]
        ]
        for group in groups[:_MOST_GROUPS]
        if len(group) > 1
    ]
