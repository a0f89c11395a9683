"""The design and the classes of a fit whose rows are never in memory together."""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from fastclf._core.arrays import as_array, check_finite, counted_from
from fastclf._core.coded import Coded
from fastclf._core.matrices import Matrix, dense, dense_if_sparse
from fastclf._data.design.column_statistics import TableStatistics
from fastclf._data.design.complete_rows import complete_rows, counted_among, take_alongside
from fastclf._data.design.design import Design, statistics_table
from fastclf._data.design.expansion import check_size
from fastclf._data.design.options import DesignOptions
from fastclf._data.design.scaling import partial_moments
from fastclf._data.input.tables import BLOCK_ELEMENTS
from fastclf._linear.algebra.packing import with_small_categories_spread
from fastclf._linear.solver.source import Block, MapBlocks
from fastclf.kernels._data.column_checks import merge_moments
from fastclf.kernels._runtime.compile import Array

from .training import Batch, Classes, Labelled, Tally

MIN_EXPANDED_ROWS = 64  # an expansion must leave room for blocks of this many rows
KNOT_SAMPLE_ROWS = 1_000_000  # places a quantile to within a twentieth of a percent of the rows


@contextlib.contextmanager
def usable_rows(options: DesignOptions, batch: Batch) -> Iterator[tuple[Batch, int]]:
    """The rows that a fit uses, and how many are left out. Within, a bad cell gets its row in the whole."""
    with counted_from(batch.first_row):
        is_kept = complete_rows(batch.X, batch.y, options) if options.missing == "drop" else None
        if is_kept is None or is_kept.all():
            yield batch, 0
            return
        fields = zip(batch[:-1], batch._fields, strict=False)
        kept = Batch(*(take_alongside(values, is_kept, name) for values, name in fields))
        with counted_among(np.flatnonzero(is_kept)):
            yield kept._replace(first_row=batch.first_row), int((~is_kept).sum())


def _labelled(batch: Batch) -> Labelled:
    n = len(as_array(batch.y, "y"))
    if batch.sample_weight is None or as_array(batch.sample_weight, "sample_weight").any():
        return Labelled.read(batch, n)
    # One batch may have no weight, though all together may not.
    return Labelled.read(batch._replace(sample_weight=None), n)._replace(sample_weights=np.zeros(n))


def _statistics(options: DesignOptions, whole: Batch) -> tuple[TableStatistics, Tally]:
    with usable_rows(options, whole) as (batch, n_dropped):
        labelled = _labelled(batch)
        statistics = statistics_table(batch.X, options, labelled.weights)
        return statistics, labelled.tally(batch, n_dropped)


def _checked(design: Design, batch: Batch) -> Matrix:
    rows = design.rows(batch.X, "the model")
    matrix = design.read(rows)
    check_finite(matrix, rows.place(), design.n_jobs)
    return matrix


def _knot_sample(design: Design, share: float, whole: Batch) -> tuple[Array, Array]:
    """The splines' arguments and the weights: in a share of the rows, and in those with the extremes."""
    assert design.formula is not None
    with usable_rows(design.options, whole) as (batch, _):
        arguments = design.formula.basis_arguments(design.rows(batch.X, "the model").read())
        weights = _labelled(batch).weights
    weights = np.ones(len(arguments)) if weights is None else weights
    arguments, weights = arguments[weights > 0], weights[weights > 0]
    is_taken = np.random.default_rng(whole.first_row).random(len(weights)) < share
    if len(weights):
        is_taken[arguments.argmin(axis=0)] = is_taken[arguments.argmax(axis=0)] = True
    return arguments[is_taken], weights[is_taken]


def _spread(design: Design, whole: Batch) -> tuple[Array, list[Array]]:
    """The moments of the terms before any expansion; and, for one, their least and greatest values."""
    with usable_rows(design.options, whole) as (batch, _):
        matrix, weights = _checked(design, batch), _labelled(batch).weights
    limits = []
    if design.options.degree > 1 and len(used := dense(matrix if weights is None else matrix[weights > 0])):
        limits = [used.min(axis=0), used.max(axis=0)]
    return partial_moments(matrix, weights), limits


def learn_design(map_batches: MapBlocks, options: DesignOptions, penalised: bool) -> tuple[Design, Tally]:
    """In one pass; with one more for splines, and one to standardize or expand."""
    tallies = []

    def parts() -> Iterator[TableStatistics]:
        for statistics, tally in map_batches(functools.partial(_statistics, options)):
            tallies.append(tally)
            yield statistics

    design = Design.from_statistics(TableStatistics.merged(parts()), options)
    whole = functools.reduce(Tally.plus, tallies)
    if design.formula is not None and design.formula.learned_factors:
        share = KNOT_SAMPLE_ROWS / whole.n_rows
        arguments, weights = zip(*map_batches(functools.partial(_knot_sample, design, share)), strict=True)
        design = design.with_bases(np.concatenate(arguments), np.concatenate(weights), min(1, share))
    if options.degree > 1:
        check_size(
            design.encoding, options.degree, BLOCK_ELEMENTS // design.encoding.n_terms // MIN_EXPANDED_ROWS
        )
    if options.standardize or options.degree > 1:
        moments, limits = zip(*map_batches(functools.partial(_spread, design)), strict=True)
        if options.standardize:
            design = design.with_moments(*merge_moments(np.concatenate(moments)))
        if options.degree > 1:
            extremes = np.array([limit for pair in limits for limit in pair])
            design = design.with_expansion(
                None if penalised else (extremes.min(axis=0), extremes.max(axis=0))
            )
    return design, whole


def as_block(design: Design, classes: Classes, whole: Batch) -> Block:
    with usable_rows(design.options, whole) as (batch, _):
        matrix = _checked(design, batch)
        if isinstance(matrix, Coded):
            matrix = with_small_categories_spread(matrix)
        return _labelled(batch).block(dense_if_sparse(matrix), batch, classes)
