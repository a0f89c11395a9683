"""A design matrix whose categories are integer codes, so that its indicators take no memory."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastclf.kernels._data.indicators import spread_indicators
from fastclf.kernels._runtime.compile import Array

NO_INDICATOR = -1  # the code of a level that has no term, such as the reference
AVERAGED = -2  # the code of a cell whose indicators take their `shares`. Rows to fit on never hold it


class TermLayout(NamedTuple):
    """Where the parts of a `Coded` matrix stand among its terms. The positions are int64, and ascend."""

    numeric: Array  # the term of each column of `numbers`
    starts: Array  # the first term of each category
    widths: Array  # how many consecutive terms each category has
    shares: Array  # (terms,): each indicator's mean over the training rows, and 0 for a numeric term


def level_effects(layout: TermLayout, c: int, coef: Array) -> Array:
    """What each code of category c adds to a score, from `coef` (..., terms). Negative codes come last."""
    terms = slice(layout.starts[c], layout.starts[c] + layout.widths[c])
    average = (coef[..., terms] * layout.shares[terms]).sum(axis=-1)
    return np.concatenate([coef[..., terms].T, [average, np.zeros_like(average)]])


@dataclass(frozen=True, eq=False)
class Coded:
    """Row i has `numbers[i]` in the numeric terms, and a 1 in term `starts[c] + codes[i, c]` for each c."""

    numbers: Array  # (rows, numeric terms), C-ordered floats; there may be no columns
    codes: Array  # (rows, categories), C-ordered int32
    layout: TermLayout

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), len(self.layout.shares)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | Array) -> Self:
        numbers, codes = (np.ascontiguousarray(part[rows]) for part in (self.numbers, self.codes))
        return replace(self, numbers=numbers, codes=codes)

    def with_terms(self, terms: Array) -> Self:
        """Only these terms, in ascending order, of rows to fit on."""
        is_chosen = np.zeros(self.shape[1], bool)
        is_chosen[terms] = True
        before = np.concatenate([[0], np.cumsum(is_chosen)])  # how many are chosen, which is the new position
        numeric, starts, widths, shares = self.layout
        widths = before[starts + widths] - before[starts]
        remaining, categories = np.flatnonzero(widths), self.categories()
        codes = np.empty((len(self), len(remaining)), np.int32)
        for position, c in enumerate(remaining):
            old, span = categories[c]
            renumbered = np.where(is_chosen[span], before[span] - before[span.start], NO_INDICATOR)
            codes[:, position] = np.append(renumbered, NO_INDICATOR)[old]
        numbers, numeric = self.numbers.compress(is_chosen[numeric], axis=1), numeric[is_chosen[numeric]]
        layout = TermLayout(before[numeric], before[starts[remaining]], widths[remaining], shares[terms])
        return type(self)(numbers, codes, layout)

    def with_numeric(self, chosen: Array) -> "Self | Array":
        """The indicators of a mask of categories as numbers, in rows to fit on. All of them give an array."""
        numeric, starts, widths, shares = self.layout
        terms = np.sort(np.concatenate([numeric, *map(np.arange, starts[chosen], (starts + widths)[chosen])]))
        numbers = np.empty((len(self), len(terms)), self.numbers.dtype)
        spread_indicators(
            self.numbers,
            self.codes,
            np.searchsorted(terms, numeric),
            np.where(chosen, np.searchsorted(terms, starts), -1),
            numbers,
        )
        if chosen.all():
            return numbers
        layout = TermLayout(terms, starts[~chosen], widths[~chosen], shares)
        return type(self)(numbers, self.codes.compress(~chosen, axis=1), layout)

    def __matmul__(self, coef: Array) -> Array:
        """`coef` is (terms,) or (terms, outputs)."""
        product = self.numbers @ coef[self.layout.numeric]
        for c, codes in enumerate(self.codes.T):
            product += level_effects(self.layout, c, coef.T)[codes]
        return product

    def categories(self) -> list[tuple[Array, slice]]:
        """Each category's codes and terms."""
        spans = zip(self.layout.starts.tolist(), self.layout.widths.tolist(), strict=True)
        return [(self.codes[:, c], slice(start, start + width)) for c, (start, width) in enumerate(spans)]

    def toarray(self) -> Array:
        dense = np.zeros(self.shape)
        numeric = self.layout.numeric
        ends = [0, *(1 + np.flatnonzero(np.diff(numeric) > 1)).tolist(), len(numeric)]
        for start, stop in itertools.pairwise(ends if len(numeric) else ()):  # runs copy far sooner
            dense[:, numeric[start] : numeric[stop - 1] + 1] = self.numbers[:, start:stop]
        for codes, terms in self.categories():
            rows = np.flatnonzero(codes >= 0)
            dense[rows, terms.start + codes[rows]] = 1
            dense[codes == AVERAGED, terms] = self.layout.shares[terms]
        return dense

    def tocsr(self) -> Any:
        """A canonical CSR array of float64."""
        from scipy.sparse import csr_array

        rows, columns = np.nonzero(self.numbers)
        entries = [(self.numbers[rows, columns].astype(np.float64), rows, self.layout.numeric[columns])]
        for codes, terms in self.categories():
            rows, averaged = np.flatnonzero(codes >= 0), np.flatnonzero(codes == AVERAGED)
            entries.append((np.ones(len(rows)), rows, terms.start + codes[rows]))
            columns = np.tile(np.arange(terms.start, terms.stop), len(averaged))
            entries.append((self.layout.shares[columns], averaged.repeat(terms.stop - terms.start), columns))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        matrix = csr_array((values, (rows, columns)), shape=self.shape)
        matrix.sort_indices()  # which SciPy 1.13.0 leaves undone
        return matrix
