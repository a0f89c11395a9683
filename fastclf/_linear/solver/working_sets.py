"""An L1 penalty on many coefficients, most of which are zero.

A *working set* holds those that are nonzero, and those whose *KKT ratio* (the gradient over the penalty) is
near 1. They are fitted alone. Then one pass finds the ratio of all the others, and any above 1 join.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from fastclf.kernels._runtime.compile import Array

from .chosen_columns import ColumnObjective, Copies, hessian_work
from .continuation import Forecast, Solved, extrapolate, kkt_ratios, next_factor, room
from .costs import CHEAP_WORK
from .interior import minimise_from_within
from .newton import NewtonResult, Point, Progress, Stopping, minimise
from .objective import Objective, WideObjective
from .penalty import Penalty
from .screening import GradientScreen, null_gradient
from .shared_state import SharedState
from .source import InMemory
from .start import Warm, null_model

NEAR_RATIO = 0.97  # a zero under this much may yet move, so it joins
LIKELY_RATIO = 1.05  # one over this much will move others too, so an exact fit would be wasted
LOOSE_TOL = 3e-3  # enough to tell which coefficients will join
PRODUCTS_PER_HESSIAN = 100  # what proximal gradients spend to gain as much as a Hessian does
# Columns far from zero need Hessians in float64, whose active sets change far more often.
FAR_HESSIAN_COST = 20
MAX_HESSIAN_SIZE = 4000  # with its factor, 256 MB
INTERIOR_RATIO = 0.5  # they are expensive to start again, so a zero joins them from this far off

# A Hessian of the working coefficients, from copies of their columns, or of all those columns' own. Or only
# its products with vectors, for proximal gradients or for interior points.
_Method = Literal["copies", "hessian", "proximal", "interior"]


def _settled(point: Point) -> NewtonResult:
    """For a fit with no coefficient to move."""
    return NewtonResult(point, point.theta, Progress(0, 0, 0), 0, True)


def _ratios_outside(working: Array, gradient: Array, lasso: Array) -> Array:
    ratios = kkt_ratios(gradient, lasso)
    ratios.flat[working] = 0
    return ratios


class WorkingSets:
    """Fits one lasso after another, keeping the columns that it has copied."""

    def __init__(
        self, shared: SharedState, warm: Warm | None, n_fits: int = 1, *, after_slow_descent: bool = False
    ) -> None:
        """If another first-order method `after_slow_descent`, proximal gradients are not tried."""
        self.shared, likelihood = shared, shared.likelihood
        self._failed: set[_Method] = {"proximal"} if after_slow_descent else set()
        self._free = np.tile(shared.columns, (shared.outputs, 1))
        if shared.outputs > 1:  # only the differences of the intercepts matter
            self._free[0, 0] = False
        self._theta, null_loss = null_model(shared)
        theta = None if warm is None else warm.theta(shared.plain_basis, self._free)
        if theta is not None and (there := likelihood.derivatives(theta, False)).loss <= null_loss:
            self._theta, self._gradient = theta, there.gradient
        else:
            self._gradient = null_gradient(likelihood, self._theta)
        self._solved: list[Solved] = []  # the last two penalties
        self._copies = self._screen = None
        if isinstance(likelihood.source, InMemory):
            block = likelihood.source.block
            self._copies = Copies(likelihood, block)
            if isinstance(block.matrix, np.ndarray):
                self._screen = GradientScreen(likelihood, block.matrix, n_fits)

    def fit(self, penalty: Penalty, stopping: Stopping) -> tuple[Objective, NewtonResult]:
        """The gradient in the result may be an overestimate: see `GradientScreen`."""
        ridge, lasso = self.shared.strengths(penalty)
        assert lasso is not None
        factor, result = math.inf, None
        while factor > 1 or result is None:
            factor = next_factor(self._theta, self._centred_gradient, lasso, factor)
            result = self._fit_penalty(penalty._replace(C=penalty.C / factor), stopping, is_last=factor == 1)
            if result is None:  # interior points need no continuation
                factor, result = 1.0, self._fit_by_interior_points(penalty, stopping)
        gradient = self._gradient if ridge is None else self._gradient + ridge * self._theta
        point = Point(self._theta, result.point.loss, result.point.value, gradient)
        objective = Objective(self.shared.likelihood, self._free, ridge, lasso)
        return objective, result._replace(point=point, step=np.zeros(self._theta.shape))

    @property
    def _centred_gradient(self) -> Array:
        """Without an intercept, the gradient of a column far from zero mostly shows that the fit is loose."""
        if self.shared.columns[0]:
            return self._gradient
        return self._gradient - self._gradient[:, :1] * self.shared.likelihood.means

    def _fit_penalty(self, penalty: Penalty, stopping: Stopping, is_last: bool) -> NewtonResult | None:
        """Its iterations are those of its slowest set. None if it is time for interior points."""
        whole = Objective(self.shared.likelihood, self._free, *self.shared.strengths(penalty))
        lasso = whole.lasso
        assert lasso is not None
        working = np.flatnonzero(self._free & ((self._theta != 0) | (lasso == 0)))
        part = self._copies and ColumnObjective(self._copies, whole)
        forecast, is_loose, n_iter = extrapolate(self._solved, penalty, whole.ridge, lasso), True, 0
        ratios = _ratios_outside(working, forecast.gradient if forecast else self._gradient, lasso)
        while True:  # once fits are exact they stay so, and sets only grow: so the loop ends
            newcomers, limit = np.flatnonzero(ratios > NEAR_RATIO), 2 * room(self._theta)
            newcomers = newcomers[np.argsort(-ratios.flat[newcomers], kind="stable")]
            working = np.append(working, newcomers[:limit])
            columns = np.unique(np.append(0, working % len(lasso)))
            method, *others = self._methods(working, columns, bool(part), whole.is_far_from_zero)
            if method == "interior":
                return None
            leaves_some_out = np.count_nonzero(ratios > 1) > limit
            will_move_others = method != "copies" and ratios.max() > LIKELY_RATIO
            is_loose = not is_last or (is_loose and bool(leaves_some_out or will_move_others))
            rule = stopping._replace(tol=max(stopping.tol, LOOSE_TOL)) if is_loose else stopping
            if part and method == "copies":
                result = self._fit_copies(part, working, forecast, rule)
            else:
                may_give_up = method == "proximal" and bool(others)
                objective = self._objective_of(columns, penalty, method, rule, may_give_up)
                result, part = self._fit_columns(objective, columns, forecast, rule), None
                if may_give_up and (not result.converged or result.n_iter >= rule.max_iter):
                    self._failed.add(method)
                    self._solved = []  # so that the next method goes on from here
                    return self._fit_penalty(penalty, stopping, is_last)
                working = np.flatnonzero(self._free & np.isin(np.arange(len(lasso)), columns))
            ratios = _ratios_outside(working, self._gradient, lasso)
            forecast, n_iter = None, max(n_iter, result.n_iter)
            if not is_last or not (is_loose or ratios.max() > 1):
                solved = Solved(penalty, self._theta, self._gradient, result.point.loss)
                self._solved = [*self._solved[-1:], solved]
                return result._replace(n_iter=n_iter)

    def _start(self, at: Callable[[Array], Point], forecast: Forecast | None) -> Point:
        """A forecast can be far off, if a coefficient that it stops at zero was cancelling another."""
        if forecast and (point := at(forecast.theta)).value <= forecast.value_to_beat:
            return point
        return at(self._theta)

    def _fit_by_interior_points(self, penalty: Penalty, stopping: Stopping) -> NewtonResult | None:
        """None if interior points fail and a Hessian can take over. They then leave the fit as it was."""
        _, lasso = self.shared.strengths(penalty)
        assert lasso is not None
        before, is_working = (self._theta, self._gradient), self._theta.any(axis=0) | (lasso == 0)
        ratios = kkt_ratios(self._gradient, lasso).max(axis=0)
        while True:
            is_working |= ratios > INTERIOR_RATIO
            columns = np.flatnonzero(is_working)
            objective = self._objective_of(columns, penalty, "proximal", stopping, False)
            result = minimise_from_within(objective, self._theta[:, columns], stopping)
            if not result.converged and self.shared.outputs * len(columns) <= MAX_HESSIAN_SIZE:
                self._failed.add("interior")
                self._theta, self._gradient = before
                return None
            self._adopt(columns, result.theta)
            self._solved = []
            ratios = kkt_ratios(self._gradient, lasso).max(axis=0)
            if not result.converged or (ratios[~is_working] <= 1).all():
                return result

    def _methods(self, working: Array, columns: Array, may_copy: bool, is_far: bool) -> list[_Method]:
        """Those that have room, the quickest first."""
        costs = self.shared.costs.with_columns(columns[1:] - 1)
        by_products = PRODUCTS_PER_HESSIAN * (costs.of_pass() + 2 * CHEAP_WORK)
        by_products /= FAR_HESSIAN_COST if is_far else 1
        by_hessian = costs.of_hessian if costs.outputs * costs.size <= MAX_HESSIAN_SIZE else math.inf
        iterative: list[_Method] = [each for each in ("proximal", "interior") if each not in self._failed]
        if not costs.in_memory:
            return ["hessian"] if by_hessian < math.inf else iterative or ["proximal"]
        moving = min(len(working), 3 * room(self._theta) // 2)
        fits = (
            may_copy
            and self._copies
            and len(columns) <= len(self._copies.values)
            and moving <= MAX_HESSIAN_SIZE
        )
        by_copies = hessian_work(costs.n_rows, moving) if fits else math.inf
        work: dict[_Method, float] = {"copies": by_copies, "hessian": by_hessian + 10 * CHEAP_WORK}
        work = {method: cost for method, cost in work.items() if cost < math.inf}
        work |= dict.fromkeys(iterative, by_products)
        return sorted(work, key=work.__getitem__) or ["proximal"]

    def _fit_copies(
        self, part: ColumnObjective, working: Array, forecast: Forecast | None, rule: Stopping
    ) -> NewtonResult:
        part.choose(working)
        borrowed = part.latest_curvature
        point = self._start(lambda theta: part.at(theta.flat[working][None], borrowed is None), forecast)
        result = minimise(part, point, rule, borrowed) if len(working) else _settled(point)
        self._theta = np.zeros(self._theta.shape)
        self._theta.flat[working] = result.theta[0]
        if self._screen is None:
            self._gradient = self.shared.likelihood.derivatives(self._theta, False).gradient
        else:
            self._gradient = self._screen.gradient(part.residuals(result.point))
        return result

    def _objective_of(
        self, columns: Array, penalty: Penalty, method: _Method, rule: Stopping, may_give_up: bool
    ) -> Objective:
        """In every output's coefficient of these columns, of which the first is the constant."""
        likelihood, free = self.shared.likelihood.with_columns(columns[1:] - 1), self._free[:, columns]
        ridge, lasso = (None if part is None else part[columns] for part in self.shared.strengths(penalty))
        if method == "hessian":
            cost = self.shared.costs.with_columns(columns[1:] - 1).hessian_in_passes
            return Objective(likelihood, free, ridge, lasso, cost)
        giving_up = rule.max_iter if may_give_up else None
        return WideObjective(likelihood, free, ridge, lasso, tol=rule.tol, giving_up=giving_up)

    def _fit_columns(
        self, part: Objective, columns: Array, forecast: Forecast | None, rule: Stopping
    ) -> NewtonResult:
        point = self._start(lambda theta: part.at(theta[:, columns], bool(part.free.any())), forecast)
        result = minimise(part, point, rule) if part.free.any() else _settled(point)
        self._adopt(columns, result.theta)
        return result

    def _adopt(self, columns: Array, theta: Array) -> None:
        self._theta = np.zeros(self._theta.shape)
        self._theta[:, columns] = theta
        if len(theta) > 1:
            self._theta[:, 0] -= self._theta[0, 0]
        self._gradient = self.shared.likelihood.derivatives(self._theta, False).gradient
