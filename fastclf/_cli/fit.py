"""`fastclf fit`. One pass checks the cells and finds the levels; a large logistic fit then reads on."""

import argparse
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

import fastclf

from .._design.survey import MAX_IDENTIFIER_LEVELS
from .._errors import warn
from .._files.atomic import replacing
from .._files.model_file import write_model
from .._input.frames import WithLevels
from .._logistic.estimator import fit_in_batches
from .._logistic.training import Batch
from .._memory import require_memory
from .._tables.cells import Reading, WholeNumbers, Words, holds_numbered_classes, holds_numbers
from .._tables.columns import Column, Columns
from .._tables.sources import Source, folded
from .reading import good_tables, open_data, refuse_overwriting, spelling

STREAM_ABOVE_BYTES = 256 << 20  # of encoded rows
COPIES_IN_MEMORY = 3  # the file's columns, their matrix, and what the model makes of that
LIKELY_MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?")  # though NA is also Namibia
TEXT_CURE = " If the column holds categories, pass it to --categorical; to leave it out, to --exclude."


def _estimator(options: argparse.Namespace) -> Any:
    settings = {"n_jobs": options.jobs, **dict(options.settings)}
    chooses_k = not isinstance(settings.get("n_neighbors"), int)
    name = {
        "logistic": "LogisticRegression",
        "linear": "LinearRegression",
        "knn": "KNeighborsClassifierCV" if chooses_k else "KNeighborsClassifier",
        "knn-regression": "KNeighborsRegressorCV" if chooses_k else "KNeighborsRegressor",
    }[options.model]
    return getattr(fastclf, name)().set_params(**settings)


def _columns(source: Source, options: argparse.Namespace, *, classify: bool) -> Columns:
    """The features, then the target. The first batch shows which hold numbers."""
    target = source.find(options.target)
    features = {source.find(name): name for name in options.features}
    if target in features:
        raise ValueError(f"The target, {options.target!r}, cannot also be one of the --features.")
    # A column without a name is a data frame's index.
    features = features or {source.find(name): name for name in source.names if name}
    for position in (target, *map(source.find, options.exclude)):
        features.pop(position, None)
    if not features:
        raise ValueError(f"{source.path} has no column to predict from, besides {options.target!r}.")
    categorical = {*source.categorical, *map(source.find, options.categorical)}
    sample, numbers = next(source.batches([*features, target])).columns, spelling(options)

    def reading(position: int) -> Reading:
        if position == target and not classify:
            return numbers
        if position in categorical:
            return Words()
        if position == target:
            is_numbered = holds_numbered_classes(sample[target], numbers)
            return WholeNumbers(numbers) if is_numbered else Words()
        return numbers if holds_numbers(sample[position]) else Words()

    named = features | {target: options.target}
    return Columns(source, [Column(name, j, reading(j)) for j, name in named.items()], text_cure=TEXT_CURE)


class _Survey(NamedTuple):
    levels: dict[int, list[Any]]
    tables: list[Any] | None  # None if they were too large to hold


def _survey(columns: Columns, options: argparse.Namespace, *, can_stream: bool) -> _Survey:
    seen: dict[int, set[Any]] = {
        j: set() for j, column in enumerate(columns.chosen[:-1]) if isinstance(column.reading, Words)
    }
    tables: list[Any] | None = None if options.stream else []
    n_rows = 0
    for table in good_tables(columns, options, "Reading"):
        for j, levels in seen.items():
            levels.update(table.column(j).unique().to_pylist())
            if len(levels) > MAX_IDENTIFIER_LEVELS:
                raise ValueError(
                    f"Column {table.column_names[j]!r} has more than {MAX_IDENTIFIER_LEVELS:,} distinct "
                    "values, the limit for a category. If it is an identifier, pass it to --exclude."
                )
        n_rows += len(table)
        size = 8 * n_rows * (table.num_columns + sum(map(len, seen.values())))
        if can_stream and size > STREAM_ABOVE_BYTES:
            tables = None
        if tables is not None:
            cure = "Fit to a sample, or fit a logistic model, which reads the file in batches."
            require_memory(COPIES_IN_MEMORY * size, f"A fit to the first {n_rows:,} rows", cure)
            tables.append(table)
    ordered = {}
    for j, levels in seen.items():
        name, position, reading = columns.chosen[j]
        listed = reading.read(columns.source.listed_levels(position)).to_pylist()
        ordered[j] = [level for level in dict.fromkeys([*listed, *sorted(levels)]) if level in levels]
        _warn_of_doubtful_levels(name, ordered[j])
    return _Survey(ordered, tables)


def _warn_of_doubtful_levels(name: str, levels: list[Any]) -> None:
    for level in levels:
        if level in LIKELY_MISSING:
            warn(UserWarning, f"Column {name!r} holds {level!r}, which counts as a level, not as missing.")
    first_spelling: dict[str, Any] = {}
    for level in levels:
        other = first_spelling.setdefault(folded(str(level)).rstrip("."), level)
        if other != level:
            warn(
                UserWarning, f"Column {name!r} holds both {other!r} and {level!r}, which count as two levels."
            )
            return


def _features_and_target(table: Any, levels: dict[int, list[Any]]) -> tuple[WithLevels, Any]:
    last = table.num_columns - 1
    return WithLevels(table.remove_column(last), levels), table.column(last).to_numpy()


def _fit_streaming(
    model: Any, columns: Columns, levels: dict[int, list[Any]], options: argparse.Namespace
) -> None:
    passes = itertools.count(1)

    def map_batches(function: Callable[[Batch], Any]) -> Iterator[Any]:
        first_row = 0
        for table in good_tables(columns, options, f"Fitting, pass {next(passes)}", is_repeat=True):
            yield function(Batch(*_features_and_target(table, levels), first_row=first_row))
            first_row += len(table)

    fit_in_batches(model, map_batches)


def run(options: argparse.Namespace) -> None:
    model = _estimator(options)
    if options.stream and options.model != "logistic":
        raise ValueError("--stream is for --model logistic; the other models need their rows in memory.")
    refuse_overwriting(options.output, options.data)
    wanted = [options.target, *options.features, *options.exclude, *options.categorical]
    with replacing(options.output) as file, open_data(options, wanted) as source:
        columns = _columns(source, options, classify=model._estimator_type == "classifier")
        levels, tables = _survey(columns, options, can_stream=options.model == "logistic")
        if tables is None:
            _fit_streaming(model, columns, levels, options)
        else:
            model.fit(*_features_and_target(pa.concat_tables(tables), levels))
        if isinstance(columns.chosen[-1].reading, Words):
            _warn_of_doubtful_levels(options.target, model.classes_.tolist())
        model.n_jobs = dict(options.settings).get("n_jobs")  # --jobs is about this run alone
        write_model(file, model, options.target)
    if sys.stderr.isatty():
        print(f"Saved {model!r} to {options.output}.", file=sys.stderr)
