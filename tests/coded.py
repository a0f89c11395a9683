"""Design matrices with categories, built without a frame."""

import numpy as np

from fastclf._input.coded import Coded, TermLayout


def coded(*columns):
    """Floats are a numeric column. Integers are a category, whose level 0 is the reference."""
    is_numeric = np.array([column.dtype.kind == "f" for column in columns])
    widths = np.array([1 if column.dtype.kind == "f" else column.max() for column in columns])
    return _assemble(columns, is_numeric, widths)


def random_coded(rng, n, numeric, widths):
    """Numeric columns and categories with these numbers of terms, in a random order."""
    columns = [*rng.normal(size=(numeric, n)), *(rng.integers(width + 1, size=n) for width in widths)]
    order = rng.permutation(len(columns))
    return _assemble([columns[j] for j in order], order < numeric, np.array([1] * numeric + widths)[order])


def _assemble(columns, is_numeric, widths):
    starts, table = np.cumsum(widths) - widths, np.column_stack(columns)
    layout = TermLayout(starts[is_numeric], starts[~is_numeric], widths[~is_numeric], np.zeros(widths.sum()))
    numbers, levels = table[:, is_numeric], table[:, ~is_numeric]
    return Coded(np.ascontiguousarray(numbers, float), np.ascontiguousarray(levels - 1, np.int32), layout)
