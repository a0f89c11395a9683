"""Robust and cluster-robust covariances. The scores of coded rows stay sparse throughout."""

import functools
from typing import Any

import numpy as np

from fastclf._core.targets import encode_labels
from fastclf._linear.solver.likelihood import Reader, class_probabilities
from fastclf._linear.solver.problem import Solution
from fastclf._linear.solver.source import Block
from fastclf.kernels._runtime.compile import Array

SPARSE_SHARE = 0.04  # of a matrix's entries: with more, a dense product is quicker


def _row_scores(reader: Reader, theta: Array, free: Array, power: float, block: Block) -> Any:
    """Each row's gradient in the free coefficients, with its weight raised to `power`."""
    from scipy import sparse

    Z = reader.explicit(block.matrix)
    residuals, own = class_probabilities(block, Z, theta), (np.arange(Z.shape[0]), block.codes)
    residuals[own] = 0
    residuals[own] = -residuals.sum(axis=1)
    residuals = residuals[:, -len(theta) :] * (
        1 if block.weights is None else block.weights[:, None] ** power
    )
    if isinstance(Z, np.ndarray):
        return (residuals[:, :, None] * Z[:, None, :]).reshape(len(Z), -1)[:, free.ravel()]
    by_class = [sparse.diags_array(column) @ Z for column in residuals.T]
    return sparse.hstack(by_class, format="csr")[:, np.flatnonzero(free)]


def _row_meat(reader: Reader, theta: Array, free: Array, power: float, block: Block) -> tuple[Any]:
    scores = _row_scores(reader, theta, free, power, block)
    return (scores.T @ scores,)


def _by_cluster(clusters: Array, scores: Any) -> tuple[Array, Any]:
    from scipy.sparse import csr_array

    if clusters.dtype.kind == "f":
        labels, codes = np.unique(clusters, return_inverse=True)
    else:
        labels, codes = encode_labels(clusters)
    members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), (len(labels), len(codes)))
    return labels, members @ scores


def _cluster_scores(reader: Reader, theta: Array, free: Array, block: Block) -> tuple[Array, Any]:
    assert block.clusters is not None
    used = slice(None) if block.weights is None else np.flatnonzero(block.weights)
    return _by_cluster(block.clusters[used], _row_scores(reader, theta, free, 1, block)[used])


def _merge_clusters(parts: list[tuple[Array, Any]]) -> tuple[Array, Any]:
    from scipy import sparse

    labels, sums = zip(*parts, strict=True)
    stacked = np.concatenate(sums) if isinstance(sums[0], np.ndarray) else sparse.vstack(sums, format="csr")
    return _by_cluster(np.concatenate(labels), stacked)


def _between(bread: Array, meat: Any) -> Array:
    if not isinstance(meat, np.ndarray) and meat.nnz > SPARSE_SHARE * bread.size:
        meat = meat.toarray()
    return bread @ (meat @ bread)


def sandwich(solution: Solution, bread: Array, kind: str, n: float, n_parameters: float) -> tuple[Array, int]:
    """From the inverse Hessian, with the correction for small samples. Also counts the clusters."""
    likelihood, free = solution.objective.likelihood, solution.objective.free
    pieces, args = likelihood.pieces(len(free)), (likelihood.reader, solution.result.theta, free)
    if kind != "cluster":
        # A frequency repeats a row's squared score. A sampling weight multiplies the score itself.
        meat = pieces.total(functools.partial(_row_meat, *args, 1.0 if kind == "sampling" else 0.5))[0]
        lost = {"HC0": 0, "HC1": n_parameters, "sampling": 1}[kind]
        correction = n / (n - lost) if n > lost else np.nan
        return _between(bread, meat * correction), 0
    parts = []
    for part in pieces.map(functools.partial(_cluster_scores, *args)):
        parts.append(part)
        if sum(len(labels) for labels, _ in parts) > 2 * len(parts[0][0]):  # keeps near one row a cluster
            parts = [_merge_clusters(parts)]
    labels, sums = _merge_clusters(parts)
    if len(labels) < 2:
        raise ValueError("clusters has only one cluster, but cluster-robust errors need at least two.")
    return _between(bread, sums.T @ sums * (len(labels) / (len(labels) - 1))), len(labels)
