"""X @ coef.T + intercept, or its probabilities, by the pass that suits the input."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE, check_finite, is_ready
from fastclf._core.coded import AVERAGED, Coded, level_effects
from fastclf._core.matrices import Matrix
from fastclf._core.memory import require_memory
from fastclf._data.design.design import Design
from fastclf._data.design.rows import Rows
from fastclf.kernels._linear.predictions.probabilities import likeliest, normalise, probabilities
from fastclf.kernels._linear.predictions.scores import predict, raw_scores
from fastclf.kernels._linear.predictions.table_scores import make_lookups, score_record, score_table
from fastclf.kernels._runtime.compile import Array, Kernel

MANY_OUTPUTS = 16  # beyond it, the scores may dwarf the rows


def likeliest_of(scores: Array) -> Array:
    """The position of each row's likeliest class. A tie goes to the first."""
    return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)


def probabilities_of(scores: Array) -> Array:
    result = np.empty((len(scores), max(2, scores.shape[1])))
    normalise(scores, result)
    return result


class DesignMatrix(NamedTuple):
    """Input that was read once, for models of one design that each predict it, as along a path."""

    matrix: Matrix

    @classmethod
    def read(cls, design: Design, X: Any, model: str) -> Self:
        rows = design.rows(X, model)
        matrix = design.read(rows)
        check_finite(matrix, rows.place(), design.n_jobs)
        return cls(matrix)


class Predictor(NamedTuple):
    """`coef` (outputs, terms) multiplies the design's matrix. `model` is a name for messages."""

    design: Design
    coef: Array
    intercept: Array
    model: str

    def scores(self, X: Any) -> Array:
        """(rows, outputs)"""
        return self._run(raw_scores, X, (len(self.coef),), np.float64)

    def probabilities(self, X: Any) -> Array:
        """(rows, classes)"""
        return self._run(probabilities, X, (max(2, len(self.coef)),), np.float64)

    def likeliest(self, X: Any) -> Array:
        return self._run(likeliest, X, (), np.intp)

    def _run(self, task: Kernel, X: Any, row_shape: tuple[int, ...], dtype: type) -> Array:
        """Each quicker way gives up at an unusable cell. Only the last can name it."""
        design, encoding = self.design, self.design.encoding
        if len(self.coef) > MANY_OUTPUTS and row_shape and (shape := getattr(X, "shape", None)):
            what = f"{len(self.coef):,} scores for each of {shape[0]:,} rows"
            require_memory(8 * shape[0] * len(self.coef), what, "Predict in batches.")
        if type(X) is DesignMatrix:
            checked = np.empty((X.matrix.shape[0], *row_shape), dtype)
            self._of_matrix(task, X.matrix, checked)
            return checked
        # These two skip the readers, which would take longer than one row does.
        if type(X) is dict and (result := self._of_record(task, X)) is not None:
            return result
        if (
            is_ready(X)
            and X.shape[1:] == self.coef.shape[1:]
            and design.is_encoding_alone
            and encoding.is_plain
        ):
            result = np.empty((len(X), *row_shape), dtype)
            if self._of_matrix(task, X, result):
                return result
        rows = design.rows(X, self.model)
        if len(rows) == 1 and rows.is_frame and encoding.names and not encoding.lists:
            record = {name: rows.table.column(j).first() for j, name in enumerate(encoding.names)}
            if (result := self._of_record(task, record)) is not None:
                return result
        result = np.empty((len(rows), *row_shape), dtype)
        if design.is_encoding_alone and rows.has_long_columns and self._of_columns(task, rows, result):
            return result
        for start, matrix in design.blocks(rows):
            if not self._of_matrix(task, matrix, result[start : start + matrix.shape[0]]):
                check_finite(matrix, rows.place(start), design.n_jobs)
        return result

    def _of_record(self, task: Kernel, record: dict[Any, Any]) -> Array | None:
        design = self.design
        encoded = design.record_reader.read(record) if design.is_encoding_alone else None
        if encoded is None:
            return None
        out = np.empty((1, max(2, len(self.coef)) if task is probabilities else len(self.coef)))
        numbers, levels = encoded
        numeric = design.encoding.layout.numeric
        if (
            score_record(numbers, numeric, levels, self.coef, self.intercept, task is probabilities, out)
            <= MAX_MAGNITUDE
        ):
            return likeliest_of(out) if task is likeliest else out
        return None

    def _of_matrix(self, task: Kernel, matrix: Matrix, out: Array) -> bool:
        """Fill `out`, and say whether every cell was usable."""
        if isinstance(matrix, np.ndarray | list) and self.coef.size:
            return predict(task, matrix, self.coef, self.intercept, out, self.design.n_jobs) <= MAX_MAGNITUDE
        if isinstance(matrix, Coded):
            layout = matrix.layout
            effects = [
                np.roll(level_effects(layout, c, self.coef), -AVERAGED, axis=0)
                for c in range(len(layout.starts))
            ]
            lookups = make_lookups(list(matrix.codes.T), effects, AVERAGED)
            return self._of_table(task, matrix.numbers, layout.numeric, lookups, out)
        scores = matrix @ self.coef.T + self.intercept
        if task is probabilities:
            normalise(scores, out)
        else:
            out[:] = likeliest_of(scores) if task is likeliest else scores
        return True

    def _of_columns(self, task: Kernel, rows: Rows, out: Array) -> bool:
        """From the input's own columns and codes."""
        encoding, codes, effects = rows.encoding, [], []
        for j, category in encoding.categories.items():
            values, positions = rows.table.column(j).factorize(self.design.n_jobs)
            codes.append(positions if positions.itemsize <= 4 else positions.astype(np.int32))
            # A code that is refused comes before those of `effects`, which index from the end.
            own, lookup = encoding.effects(j, self.coef), category.lookup(values)
            known = np.concatenate([own[: category.width], own[:1] + np.nan, own[category.width :]])
            effects.append(known[np.concatenate([lookup[-1:], lookup[:-1]])])
        for start, stop, columns in rows.column_blocks():
            if codes:
                lookups = make_lookups([column[start:stop] for column in codes], effects, -1)
                is_usable = self._of_table(task, columns, encoding.layout.numeric, lookups, out[start:stop])
            else:
                is_usable = self._of_matrix(task, columns, out[start:stop])
            if not is_usable:
                return False
        return True

    def _of_table(self, task: Kernel, numbers: Any, numeric: Array, lookups: Any, out: Array) -> bool:
        filled = np.empty((len(out), len(self.coef))) if task is likeliest else out
        coef, n_jobs = self.coef.take(numeric, axis=1), self.design.n_jobs
        size = score_table(numbers, coef, self.intercept, lookups, task is probabilities, filled, n_jobs)
        if task is likeliest:
            out[:] = likeliest_of(filled)
        return size <= MAX_MAGNITUDE
