"""Local logistic regression, written with `fastclf.backend` inside a parallel loop of your own.

No straight line separates a disc from the ring around it. Near any one point a line does well, so each query
gets a small logistic fit of its own, on its nearest training rows.
"""

import numpy as np
from numba import njit, prange

from fastclf import backend


@njit(parallel=True)
def local_probabilities(X: np.ndarray, y: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    out = np.empty(len(queries))
    for i in prange(len(queries)):
        near = backend.kneighbors(X, queries[i : i + 1], k).indices[0]
        offsets = np.empty((k, X.shape[1]))  # from the query, so that the intercept is its log odds
        for row in range(k):
            for column in range(X.shape[1]):
                offsets[row, column] = X[near[row], column] - queries[i, column]
        log_odds = backend.logistic_fit(offsets, y[near], C=10.0).coef[0]
        # Neighbours that are all of one class have no finite fit, which comes back as NaN.
        out[i] = y[near[0]] if np.isnan(log_odds) else backend.sigmoid(log_odds)
    return out


rng = np.random.default_rng(0)
points = rng.uniform(-2, 2, (3000, 2))
labels = (rng.random(3000) < backend.sigmoid(3 * (1.5 - np.hypot(*points.T)))).astype(float)
X, y, queries, truth = points[:2000], labels[:2000], points[2000:], labels[2000:]

coef = backend.logistic_fit(X, y).coef
losses = {
    "one fit for all rows": backend.cross_entropy(truth, backend.sigmoid(coef[0] + queries @ coef[1:])),
    "a fit for each query": backend.cross_entropy(truth, local_probabilities(X, y, queries, 200)),
}
for name, loss in losses.items():
    print(f"Cross-entropy of {name}: {loss:.3f}")
