"""Iterative refinement: corrections from exact residuals win back the digits that a solver lost."""

from collections.abc import Callable

from fastclf.kernels._runtime.compile import Array

MAX_REFINEMENTS = 5  # each gains as many digits as the solver has
LAST_CORRECTION = 1e-14  # a correction this small, relative to the solution, is the last


def refine(solution: Array, correction: Callable[[], Array], norms: Array) -> None:
    """Add `correction()` to each row of `solution`, in place. `norms` put the entries in like units."""
    for _ in range(MAX_REFINEMENTS):
        step = correction()
        solution += step
        if (abs(step * norms).max(axis=-1) <= LAST_CORRECTION * abs(solution * norms).max(axis=-1)).all():
            break
