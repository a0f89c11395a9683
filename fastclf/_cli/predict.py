"""`fastclf predict`. One thread reads, others score and format, and one more writes."""

import argparse
import contextlib
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .._design.design import design_of
from .._files.model_file import read_model
from .._input.arrays import CellError
from .._tables.columns import Columns, model_columns
from .._tables.sources import Batch, stage_threads
from .._tables.writers import Output
from ..kernels._compile import Array
from .overlap import overlapped
from .reading import open_data, progress, refuse_overwriting, report_bad_rows, spelling


class Scored(NamedTuple):
    content: Any  # as the output encoded it
    n_rows: int
    n_bad: int


def read_predictor(path: Path) -> tuple[Any, str | None]:
    model, target = read_model(path)
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which makes no predictions.")
    return model, target


def labels_and_probabilities(model: Any, X: Any) -> tuple[Array, Array]:
    """`predict` and `predict_proba` for the price of one. Only ties need the model's own rule."""
    probabilities = model.predict_proba(X)
    best, highest = np.zeros(len(probabilities), np.intp), probabilities[:, 0]
    is_tied = np.zeros(len(probabilities), bool)
    for code, column in enumerate(probabilities.T[1:], 1):
        is_higher = column > highest
        is_tied = (is_tied & ~is_higher) | (column == highest)
        best, highest = np.maximum(best, code * is_higher), np.maximum(highest, column)
    labels = model.classes_[best]
    if is_tied.any():
        labels[is_tied] = model.predict(X.filter(is_tied))
    return labels, probabilities


def _scores(model: Any, X: Any, with_probabilities: bool) -> dict[str, Array]:
    if with_probabilities:
        labels, probabilities = labels_and_probabilities(model, X)
        names = [f"proba_{label}" for label in model.classes_]
        return {"prediction": labels, **dict(zip(names, probabilities.T, strict=True))}
    predicted = model.predict(X)
    if predicted.shape[1:] in ((), (1,)):
        return {"prediction": predicted.reshape(-1)}
    return {f"prediction_{output}": column for output, column in enumerate(predicted.T)}


class _Scorer(NamedTuple):
    """Turns a batch of the input into a batch of the output."""

    model: Any
    columns: Columns
    output: Output
    options: argparse.Namespace

    def score(self, batch: Batch) -> Scored:
        table, is_bad = self.columns.read(batch), None
        try:  # the model checks every cell anyway, so a clean batch is checked once
            scores = _scores(self.model, table, self.options.proba)
        except CellError:
            is_bad = self.columns.bad_rows(batch, table, stop=self.options.on_error == "stop")
            scores = self._scores_of_the_rest(batch, table, is_bad)
        arrays = [_as_arrow(column) for column in scores.values()]
        if is_bad is not None:
            places = pa.array(np.cumsum(~is_bad) - 1, mask=is_bad)
            arrays = [array.take(places) for array in arrays]
        for name in scores.keys() & self.options.keep:
            raise ValueError(f"Cannot keep {name!r}: the output has its own column of that name.")
        content = self.output.encode(pa.record_batch([*batch.kept, *arrays], [*self.options.keep, *scores]))
        return Scored(content, len(table), 0 if is_bad is None else int(is_bad.sum()))

    def _scores_of_the_rest(self, batch: Batch, table: Any, is_bad: Array) -> dict[str, Array]:
        """Marks in `is_bad` the rows that only the model can tell are bad, as when a power overflows."""
        while True:
            try:
                return _scores(self.model, table.filter(~is_bad), self.options.proba)
            except CellError as error:
                row = int(np.flatnonzero(~is_bad)[error.row])
                if self.options.on_error == "stop":
                    raise CellError(
                        error.problem, batch.first_row + row + 1, error.column, error.cure
                    ) from None
                is_bad[row] = True


def _as_arrow(column: Array) -> Any:
    """Of the same type for every batch, even an empty one."""
    return pa.array(column, pa.string() if column.dtype.kind in "OT" and len(column) == 0 else None)


def run(options: argparse.Namespace) -> None:
    model, _ = read_predictor(options.model)
    if options.proba and not (hasattr(model, "predict_proba") and isinstance(model.classes_, np.ndarray)):
        raise ValueError(f"--proba needs a classifier with probabilities and one output, not {model!r}.")
    refuse_overwriting(options.output, options.data, options.model)
    options.keep = list(dict.fromkeys(options.keep))
    output = Output(options.output, guard_formulas=options.guard_formulas)
    if hasattr(model, "kneighbors"):  # a search fills the cores by itself, and only here can Ctrl-C end it
        model.n_jobs, threads = options.jobs, 0
    else:
        model.n_jobs, threads = 1, stage_threads(options.jobs)

    with contextlib.ExitStack() as stack:
        source = stack.enter_context(
            open_data(options, [*(design_of(model).encoding.names or []), *options.keep])
        )
        kept = [source.find(name) for name in options.keep]
        columns = Columns(source, model_columns(source, design_of(model).encoding, spelling(options), kept))
        batches = source.batches(columns.positions, kept, len(model.classes_) if options.proba else 0)
        write = stack.enter_context(output.open())

        def written(scored: Scored) -> Scored:
            write(scored.content)
            return scored

        scored = overlapped(_Scorer(model, columns, output, options).score, batches, threads)
        done = overlapped(written, stack.enter_context(contextlib.closing(scored)), min(threads, 1))
        shares_screen = options.output is None and sys.stdout.isatty()
        n_rows = n_bad = 0
        with contextlib.closing(done), progress("Scoring", source.n_rows, show=not shares_screen) as bar:
            for part in done:
                n_rows, n_bad = n_rows + part.n_rows, n_bad + part.n_bad
                bar.update(part.n_rows)
    report_bad_rows(n_bad, n_rows, "have no prediction")
