"""Images of rows in float64, between which the Euclidean or Manhattan norm bounds another metric.

Each image comes with a bound on its own rounding error, which is infinite where it says nothing of its row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._data.column_checks import MAX_MAGNITUDE
from .._runtime.compile import Array, by_type, inlined, kernel
from .._runtime.prefetch import prefetch_ahead
from .._runtime.simd import Vector, element, fma, maximum, minimum, put, splat, store, total
from .._runtime.threads import run_tasks
from .angles import centred_chunk, row_mean
from .base import EPSILON, SUMS, UNDERFLOW, chunk, number
from .narrow import for_kernels

MAPPED_ELEMENTS = 1 << 15
MIN_LENGTH = 1e-100  # of a row that can be scaled to length 1 without regard to underflow
SPHERE_ERROR = 1e-12  # for each radian of longitude, and one more; far above that of `sin` and `cos`

Map = Any  # one of the types below


class Stretch(NamedTuple):
    scales: Array  # of each column


class Linear(NamedTuple):
    factor: Array  # (d, d); the image is `row @ factor`


class Unit(NamedTuple):
    """To length 1, after taking off the row's mean if it `centres`. Any further column is 0."""

    centres: bool


class Lift(NamedTuple):
    """Scales a row to at most length 1, and adds the column that brings it to just that."""

    scale: float


class Sphere(NamedTuple):
    """From latitude and longitude to three dimensions."""

    radius: float = 1.0


@by_type
def _map_row(map: Map, X: Array, row: int, image: Array) -> float:
    """Fill `image`, which has room for whole chunks, and return the error."""
    raise NotImplementedError


@inlined
def _clipped(values: Vector) -> Vector:
    """Clipping never lengthens a difference, and keeps its square finite."""
    return minimum(maximum(values, -MAX_MAGNITUDE), MAX_MAGNITUDE)


@_map_row.register(Stretch)
def _(map: Map, X: Array, row: int, image: Array) -> float:
    d, sizes = X.shape[1], splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        values = chunk(X, row * d + j, d - j) * chunk(map.scales, j, d - j)
        store(image, j, _clipped(values))
        sizes = sizes + abs(values)
    return EPSILON * total(sizes) + UNDERFLOW


@_map_row.register(Linear)
def _(map: Map, X: Array, row: int, image: Array) -> float:
    d, sizes = X.shape[1], splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        sums = splat(0.0, SUMS)
        for i in range(d):
            terms = chunk(map.factor, i * d + j, d - j) * np.float64(number(X, row * d + i))
            sums, sizes = sums + terms, sizes + abs(terms)
        store(image, j, _clipped(sums))
    return (d + 4) * EPSILON * total(sizes) + UNDERFLOW


@_map_row.register(Unit)
def _(map: Map, X: Array, row: int, image: Array) -> float:
    d, squares = X.shape[1], splat(0.0, SUMS)
    mean = row_mean(X, row * d, d) if map.centres else 0.0
    for j in range(0, d, SUMS):
        values = centred_chunk(X, row * d + j, d - j, mean)
        store(image, j, values)
        squares = fma(values, values, squares)
    length = math.sqrt(total(squares))
    for j in range(0, d, SUMS):
        store(image, j, chunk(image, j, SUMS) * (1 / max(length, MIN_LENGTH)))
    return (d + 8) * EPSILON if length >= MIN_LENGTH else math.inf


@_map_row.register(Lift)
def _(map: Map, X: Array, row: int, image: Array) -> float:
    d, squares = X.shape[1], splat(0.0, SUMS)
    for j in range(0, d, SUMS):
        values = chunk(X, row * d + j, d - j) * map.scale
        store(image, j, values)
        squares = fma(values, values, squares)
    put(image, d, math.sqrt(max(0.0, 1 - total(squares))))
    return 2 * EPSILON


@_map_row.register(Sphere)
def _(map: Map, X: Array, row: int, image: Array) -> float:
    latitude, longitude = np.float64(number(X, 2 * row)), np.float64(number(X, 2 * row + 1))
    put(image, 0, map.radius * math.cos(latitude) * math.cos(longitude))
    put(image, 1, map.radius * math.cos(latitude) * math.sin(longitude))
    put(image, 2, map.radius * math.sin(latitude))
    return SPHERE_ERROR * (1 + abs(longitude))


@kernel
def _map_block(task: int, height: int, map: Map, X: Array, rows: Array, images: Array, errors: Array) -> None:
    columns = images.shape[1]
    image = np.zeros(columns + SUMS)
    for i in range(task * height, min(len(rows), (task + 1) * height)):
        prefetch_ahead(X, rows, i)
        put(errors, i, _map_row(map, X, element(rows, i), image))
        for j in range(columns):
            put(images, i * columns + j, element(image, j))


def map_rows(map: Map, X: Array, rows: Array, columns: int, n_jobs: int | None) -> tuple[Array, Array]:
    """The images (rows, columns) of `X[rows]`, and their errors."""
    images, errors = np.empty((len(rows), columns)), np.empty(len(rows))
    height = max(1, MAPPED_ELEMENTS // (columns + SUMS))
    args = (height, map, for_kernels(X), rows, images, errors)
    run_tasks(_map_block, -(-len(rows) // height), args, work=len(rows) * (columns + 40), n_jobs=n_jobs)
    return images, errors


@kernel
def _length_block(task: int, height: int, X: Array, lengths: Array) -> None:
    n, d = X.shape
    for row in range(task * height, min(n, (task + 1) * height)):
        squares = splat(0.0, SUMS)
        for j in range(0, d, SUMS):
            values = chunk(X, row * d + j, d - j)
            squares = fma(values, values, squares)
        put(lengths, row, math.sqrt(total(squares)))


def row_lengths(X: Array, n_jobs: int | None) -> Array:
    """At least MIN_LENGTH."""
    lengths, height = np.empty(len(X)), max(1, MAPPED_ELEMENTS // X.shape[1])
    run_tasks(
        _length_block, -(-len(X) // height), (height, for_kernels(X), lengths), work=X.size, n_jobs=n_jobs
    )
    return np.maximum(lengths, MIN_LENGTH, out=lengths)
