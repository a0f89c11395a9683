"""Solves a positive definite system that is known only by its products with vectors."""

from collections.abc import Callable

import numpy as np

from fastclf.kernels._runtime.compile import Array

from .products import dot

LinearMap = Callable[[Array], Array]


def conjugate_gradients(
    times: LinearMap,
    precondition: LinearMap,
    side: Array,
    target_for: Callable[[float], float],
    max_steps: int,
) -> tuple[Array, bool]:
    """An x with times(x) near `side`, and whether it is near enough. If not, it still leads downhill.

    `target_for` maps the first squared residual to the one that will do.
    """
    x, residual = np.zeros(side.shape), side.copy()
    direction = precondition(residual)
    size = dot(residual, direction)
    target = target_for(size)
    for _ in range(max_steps):
        if not size > target:
            return x, bool(np.isfinite(size))
        product = times(direction)
        curvature = dot(direction, product)
        if not curvature > 0:
            return x if x.any() else direction, False
        x += size / curvature * direction
        residual -= size / curvature * product
        solved = precondition(residual)
        size, last_size = dot(residual, solved), size
        direction = solved + size / last_size * direction
    return x, False
