"""Design matrices with categories, built without a frame."""

import numpy as np

from fastclf._core.coded import Coded, TermLayout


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


def _table(columns):
    def make(rng, n):
        x, z, town, sex = *rng.normal(size=(2, n)), rng.integers(12, size=n), rng.integers(3, size=n)
        return coded(*columns(x, z, town, sex))

    return make


TABLES = {
    "plain": _table(lambda x, z, town, sex: [town, 1000 + x, sex, z / 1000]),
    "only categories": _table(lambda x, z, town, sex: [sex, town]),
    "nested": _table(lambda x, z, town, sex: [town // 4, x, town, sex, town % 2, 2 - sex]),
    "empty levels": _table(lambda x, z, town, sex: [x, 2 * town, 1 + sex]),
    "a level's own, before": _table(lambda x, z, town, sex: [np.sin(town), x, town, sex]),
    "a level's own, after": _table(lambda x, z, town, sex: [town, x, np.sin(town), sex, 0 * x + 3]),
    "nearly a level's own": _table(lambda x, z, town, sex: [np.sin(town) + z / 1e4, town, x]),
    "sums": _table(lambda x, z, town, sex: [x, town // 4, x + np.sin(town) + z, z, town, x - z, sex]),
}
