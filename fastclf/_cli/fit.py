"""`fastclf fit`. One pass checks the cells and finds the levels; a large logistic fit then reads on."""

import argparse
import contextlib
import inspect
import itertools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

import fastclf
from fastclf._core.arrays import MAX_EXACT_INTEGER
from fastclf._core.errors import warn
from fastclf._core.levels import sorted_levels
from fastclf._core.memory import require_memory
from fastclf._data.design.column_statistics import MAX_IDENTIFIER_LEVELS
from fastclf._data.design.design import SAVED_INDEX
from fastclf._data.design.options import DesignOptions
from fastclf._data.formula.parsing import names_in
from fastclf._io.model_file import write_model
from fastclf._io.tables.cell_reading import plain
from fastclf._io.tables.levels import SeenLevels
from fastclf._io.tables.sources import folded
from fastclf._linear.logistic.estimator import fit_in_batches
from fastclf._linear.logistic.training import Batch
from fastclf._linear.many.groups import grouped
from fastclf.kernels._runtime.compile import Array

from .choosing import Choice, choose_columns
from .inputs import open_data
from .outputs import replacing_together
from .reading import GoodRows, good_rows, naming_files
from .totals import LastRow

STREAM_ABOVE_BYTES = 256 << 20  # of encoded rows
COPIES_IN_MEMORY = 3  # the file's columns, their matrix, and what the model makes of that
CERTAIN_IDENTIFIER_LEVELS = 1 << 20  # with so many, the rest of the table need not be read to be sure
LIKELY_MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?")  # though NA is also Namibia


def _estimator(options: argparse.Namespace) -> Any:
    settings = {"n_jobs": options.jobs, **dict(options.settings)}
    chooses_k = not isinstance(settings.get("n_neighbors"), int) and options.by is None
    name = {
        "logistic": "LogisticRegression",
        "linear": "LinearRegression",
        "knn": "KNeighborsClassifierCV" if chooses_k else "KNeighborsClassifier",
        "knn-regression": "KNeighborsRegressorCV" if chooses_k else "KNeighborsRegressor",
        "neighbors": "NearestNeighbors",
    }[options.model]
    return getattr(fastclf, name)().set_params(**settings)


def _weights_argument(model: Any) -> str:
    for name in ("sample_weight", "vote_weight"):
        if name in inspect.signature(model.fit).parameters:
            return name
    raise ValueError(f"--weights has no meaning for a {type(model).__name__}.")


class _Overview(NamedTuple):
    encoders: dict[int, Callable[[Any], Any]]  # for each column of levels
    narrow_types: dict[int, type]  # those of the `Choice` that all the rows fit
    held: list[GoodRows] | None  # None if the rows were too many to hold


def _first_pass(
    choice: Choice, model: Any, options: argparse.Namespace, rejects_file: BinaryIO | None
) -> _Overview:
    columns, n_rows = choice.columns, 0
    seen = {j: SeenLevels(declared) for j, declared in choice.declared.items()}
    held: list[GoodRows] | None = None if options.stream else []
    narrow_types, last_row = choice.narrow_types, LastRow()

    def refuse_identifiers(least: int) -> None:
        for j in choice.guessed if model.min_level_count == 1 else ():
            if len(seen[j].cells) > max(least, n_rows / 2):
                raise ValueError(
                    f"Column {columns.chosen[j].name!r} has more than {least:,} distinct values, "
                    f"{len(seen[j].cells):,} in {n_rows:,} rows. If it is an identifier, pass it to "
                    "--exclude. Or pool rare ones with --set min_level_count=10, or keep them all with "
                    "--categorical."
                )

    for rows in good_rows(columns, options, "Reading", rejects_file):
        for j, levels in seen.items():
            levels.add(rows.table.column(j))
        narrow_types = {j: kind for j, kind in narrow_types.items() if _fits(rows.table.column(j), kind)}
        n_rows += len(rows.table)
        last_row.add(rows)
        refuse_identifiers(CERTAIN_IDENTIFIER_LEVELS)
        size = 8 * n_rows * columns.width
        if options.model == "logistic" and options.by is None and size > STREAM_ABOVE_BYTES:
            held = None
        if held is not None:
            hint = "Fit to a sample, or fit a logistic model, which reads the file in batches."
            require_memory(COPIES_IN_MEMORY * size, f"A fit to the first {n_rows:,} rows", hint)
            held.append(rows)
    refuse_identifiers(MAX_IDENTIFIER_LEVELS)
    last_row.refuse_totals()
    for j, levels in seen.items():
        _warn_of_doubtful_levels(columns.chosen[j].name, sorted_levels(levels.cells))
    # The model finds which spellings of a feature are one level, and remembers them all.
    encoders = {j: levels.encoder(one_spelling=j >= choice.n_features) for j, levels in seen.items()}
    return _Overview(encoders, narrow_types, held)


def _narrowed(column: Any, kind: type) -> Any:
    """Floats as booleans or integers."""
    values = column.to_numpy()
    narrow = np.nan_to_num(values).clip(-MAX_EXACT_INTEGER, MAX_EXACT_INTEGER).astype(kind)
    return pa.array(narrow, mask=np.isnan(values))


def _fits(column: Any, kind: type) -> bool:
    restored = _narrowed(column, kind).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.array_equal(restored, column.to_numpy(), equal_nan=True)


def _warn_of_doubtful_levels(name: str, levels: list[Any]) -> None:
    for level in levels:
        if level in LIKELY_MISSING:
            hint = f"If it marks a missing value, pass --na {level!r}."
            warn(UserWarning, f"Column {name!r} holds {level!r}, which is a level. {hint}")
    first_spelling: dict[str, Any] = {}
    for level in levels:
        other = first_spelling.setdefault(folded(str(level)).rstrip("."), level)
        if other != level:
            warn(
                UserWarning, f"Column {name!r} holds both {other!r} and {level!r}, which count as two levels."
            )
            return


def _as_numpy(column: Any) -> Array | None:
    """Missing values are masked, so that whole numbers and booleans keep their type."""
    if column is None or not column.null_count:
        return None if column is None else column.to_numpy()
    is_missing, present = column.is_null().to_numpy(), column.drop_null().to_numpy()
    values = np.zeros(len(column), present.dtype)
    values[~is_missing] = present
    return np.ma.array(values, mask=is_missing)


def _encoded(choice: Choice, table: Any, found: _Overview) -> Any:
    """With the same types for every batch."""
    columns = table.columns
    for j, encode in found.encoders.items():
        columns[j] = encode(columns[j]) if j < choice.n_features else plain(encode(columns[j]))
    for j, kind in found.narrow_types.items():
        columns[j] = _narrowed(columns[j], kind)
    return pa.Table.from_arrays(columns, table.column_names)


def _arguments(choice: Choice, table: Any) -> tuple[Any, Any, Any]:
    """X, y and the weights."""
    features = zip(table.column_names[: choice.n_features], table.columns, strict=False)
    X = pa.table(dict.fromkeys(choice.offered, pa.nulls(len(table))) | dict(features))
    return X, _as_numpy(choice.cells(table, "target")), _as_numpy(choice.cells(table, "weights"))


def _fit_streaming(model: Any, choice: Choice, found: _Overview, options: argparse.Namespace) -> None:
    passes = itertools.count(1)

    def map_batches(function: Callable[[Batch], Any]) -> Iterator[Any]:
        for rows in good_rows(choice.columns, options, f"Fitting, pass {next(passes)}", is_repeat=True):
            first_row = int(rows.numbers[0])
            with naming_files([rows], first_row):
                table = _encoded(choice, rows.table, found)
                result = function(Batch(*_arguments(choice, table), first_row=first_row))
            yield result

    fit_in_batches(model, map_batches)


def _fit_in_memory(model: Any, choice: Choice, found: _Overview, options: argparse.Namespace) -> Any:
    held = found.held or []
    table = pa.concat_tables(
        [_encoded(choice, rows.table, found) for rows in held], promote_options="permissive"
    )
    X, y, weights = _arguments(choice, table)
    given = {} if weights is None else {_weights_argument(model): weights}
    if options.by is not None:
        X, given["by"] = X.append_column(options.by, choice.cells(table, "by")), options.by
    if not hasattr(model, "kneighbors"):
        model = model if options.by is None else grouped(model, options.by)
    elif options.id is not None:
        given["ids"] = choice.cells(table, "id").to_numpy()
    elif (numbers := np.concatenate([rows.numbers for rows in held]))[-1] >= len(numbers):
        given["ids"] = numbers  # some rows were skipped, so the rest go by their places in the table
    with naming_files(held):
        return model.fit(X, y, **given)


def run(options: argparse.Namespace) -> None:
    model = _estimator(options)
    design = DesignOptions.of(model)
    if options.stream and options.model != "logistic":
        raise ValueError("--stream is for --model logistic; the other models need their rows in memory.")
    if options.weights is not None:
        _weights_argument(model)
    warnings.filterwarnings("ignore", SAVED_INDEX)  # here an index is a feature only if it is named
    roles = [name for name in (options.target, options.weights, options.id, options.by) if name is not None]
    with contextlib.ExitStack() as stack:
        wanted = [*roles, *options.features, *options.exclude, *options.categorical]
        wanted += [name for name in names_in(design.formula or "") if name != "."]
        dataset = stack.enter_context(open_data(options, wanted))
        file, rejects_file = stack.enter_context(replacing_together(options.output, options.rejects))
        choice = choose_columns(dataset, options, design, classify=options.model in ("logistic", "knn"))
        found = _first_pass(choice, model, options, rejects_file)
        if found.held is None:
            _fit_streaming(model, choice, found, options)
        else:
            model = _fit_in_memory(model, choice, found, options)
        model.n_jobs = dict(options.settings).get("n_jobs")  # --jobs is about this run alone
        assert file is not None
        write_model(file, model, options.target)
    if sys.stderr.isatty():
        print(f"Saved {model!r} to {options.output}.", file=sys.stderr)
