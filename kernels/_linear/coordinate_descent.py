"""Coordinate descent on a quadratic with an L1 penalty."""

from .._compile import Array, kernel


@kernel
def descend(hessian: Array, lasso: Array, sweeps: int, x: Array, slope: Array) -> float:
    """Lower q(x) + sum(lasso * |x|), where q has this Hessian and, at x, the gradient `slope`.

    Both `x` and `slope` are updated. Returns the sum of hessian[j, j] * change**2 over the last sweep.
    """
    moved = 0.0
    for _ in range(sweeps):
        moved = 0.0
        for j in range(len(x)):
            curvature = hessian[j, j]
            pull = curvature * x[j] - slope[j]
            target = 0.0
            if abs(pull) > lasso[j]:
                target = (pull - lasso[j] if pull > 0 else pull + lasso[j]) / curvature
            change = target - x[j]
            if change != 0:
                x[j] = target
                moved += curvature * change * change
                for k in range(len(x)):
                    slope[k] += change * hessian[j, k]
    return moved
