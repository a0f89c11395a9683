"""The plain answer to a search that may find only some rows."""

import math

import numpy as np

from fastclf.kernels._neighbors.heap import NO_ROW


def naive_search(table, k, radius=math.inf, allowed=None, own=None):
    """From the table of all distances. Spare slots hold the radius and NO_ROW."""
    distances, rows = np.full((len(table), k), radius), np.full((len(table), k), NO_ROW)
    for query, line in enumerate(table):
        order = np.argsort(line, kind="stable")
        order = order[line[order] <= radius]
        order = order if allowed is None else order[allowed[order]]
        found = (order if own is None else order[order != own[query]])[:k]
        distances[query, : len(found)], rows[query, : len(found)] = line[found], found
    return distances, rows
