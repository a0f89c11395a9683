"""Which methods a fit uses. `plan` is the only place that chooses, and it reads no rows."""

import enum
import math
from typing import NamedTuple

from .costs import CHEAP_WORK, FitCosts
from .penalty import Penalty

# The most coefficients, outside the largest category, that get standard errors. Without a penalty, more
# depends on having a Hessian.
MAX_PENALISED_SIZE, MAX_UNPENALISED_SIZE = 2000, 5000

# What other methods spend in all, in passes: a Hessian that costs less than this is formed from the start.
WORKING_SET_PASSES, FEW_ROWS_SET_PASSES, PRODUCT_PASSES = 10, 3, 15
PATH_REUSE = 4  # the fits of a path that one Hessian serves
FEW_ROWS_HESSIANS = 4  # with few rows no sample can stand in, so a fit forms about so many, and inverts one
# A Hessian-free fit that needs more than the first repays Hessians, unless they cost more than it has spent.
MIN_HESSIAN_FREE_ITERATIONS, MAX_HESSIAN_FREE_ITERATIONS = 25, 75
ITERATION_PASSES = 10  # of one step by conjugate gradients
SECANT_PASSES = 2  # L-BFGS saves about a third of the passes, so its own work must be less
COORDINATE_ITERATIONS = 40  # a lasso that needs more has correlated columns, and is left to working sets

MIN_COLUMNS_PER_ROW = 2  # with fewer, the passes in the row space cost nearly as much as those over X
SAVED_PASSES = 80  # a fit on such rows takes about 20 passes under a strong penalty, and over 100 under C=1
MAX_ROW_SPACE = 4000  # rows: their products and its factor then take 256 MB


class Method(enum.Enum):
    """`Problem` says which function carries out each."""

    COMPILED_NEWTON = "Newton's method in one compiled call, which gives up at any difficulty"
    NEWTON = "Newton's method with a Hessian in memory; proximal Newton under L1"
    BOUNDED_NEWTON = "Proximal Newton within bounds; then Newton's method on the terms that are inside them"
    LBFGS = "Preconditioned L-BFGS, going on by Newton-CG if it is slow"
    NEWTON_CG = "Newton's method with steps by conjugate gradients"
    SPARSE_NEWTON_CG = "The same for several classes, with passes by rows and by columns"
    ROW_SPACE = "A fit within the span of the rows, which the next stage confirms"
    COORDINATE_DESCENT = "Proximal Newton with steps by coordinate descent"
    WORKING_SETS = "A lasso on growing sets of coefficients, each by a Hessian, FISTA or interior points"


class Stage(NamedTuple):
    """Each starts where the last ended, with what is left of `max_iter`, until one converges."""

    method: Method
    patience: float = math.inf  # the iterations after which the next stage takes over
    defers_hessian: bool = False  # whether that of all the rows is left until standard errors are wanted


class Request(NamedTuple):
    """What is asked of a fit, beside its penalty."""

    hessian_is_too_large: bool = False  # see `has_too_many_coefficients`
    wants_standard_errors: bool = True  # which the fits of a path do not
    has_intercept: bool = True
    is_warm: bool = False
    has_bounds: bool = False
    has_penalty_factors: bool = False


def plan(costs: FitCosts, penalty: Penalty, request: Request) -> list[Stage]:
    """The stages of one fit, from the shape and storage of its rows, and its penalty."""
    is_binary, storage = costs.outputs == 1, costs.storage
    if request.has_bounds:
        return [Stage(Method.BOUNDED_NEWTON)]
    if penalty.has_lasso:
        if not _suits_working_sets(costs):
            return [Stage(Method.NEWTON)]
        if is_binary and storage == "sparse":
            return [Stage(Method.COORDINATE_DESCENT, COORDINATE_ITERATIONS), Stage(Method.WORKING_SETS)]
        return [Stage(Method.WORKING_SETS)]

    if penalty.is_ridge and not is_binary and storage == "sparse":
        hessian_free = Method.SPARSE_NEWTON_CG
    elif costs.of_pass() > SECANT_PASSES * costs.of_secants:
        hessian_free = Method.LBFGS
    else:
        hessian_free = Method.NEWTON_CG
    is_plain_ridge = penalty.is_ridge and not request.has_penalty_factors
    first = [Stage(Method.ROW_SPACE)] if is_plain_ridge and _suits_row_space(costs) else []
    if request.hessian_is_too_large:
        return [*first, Stage(hessian_free)]

    if penalty.shrinks and _has_expensive_hessian(costs, request.wants_standard_errors):
        if costs.sample_stride and not costs.data_is_small:  # steps use the Hessian of a sample
            return [Stage(Method.NEWTON, defers_hessian=request.wants_standard_errors)]
        return [*first, Stage(hessian_free, _patience(costs), defers_hessian=True), Stage(Method.NEWTON)]

    is_plain = is_binary and request.has_intercept and not request.is_warm
    if is_plain and (penalty.is_none or penalty.is_ridge) and storage == "dense" and costs.is_cheap:
        return [Stage(Method.COMPILED_NEWTON), Stage(Method.NEWTON)]
    return [*first, Stage(Method.NEWTON)]


def has_too_many_coefficients(costs: FitCosts, is_penalised: bool) -> bool:
    """For a Hessian, and so for standard errors."""
    return costs.n_factored_slopes > (MAX_PENALISED_SIZE if is_penalised else MAX_UNPENALISED_SIZE)


def _suits_working_sets(costs: FitCosts) -> bool:
    if costs.n_slopes > MAX_PENALISED_SIZE:
        return True
    if not costs.in_memory:  # each step on a few columns would still read them all
        return False
    # With more coefficients than rows the whole Hessian is singular, and each step with it is slow.
    passes = FEW_ROWS_SET_PASSES if costs.outputs * costs.size > costs.n_rows else WORKING_SET_PASSES
    return costs.of_hessian > passes * (costs.of_pass() + CHEAP_WORK)


def _suits_row_space(costs: FitCosts) -> bool:
    n = costs.n_rows
    if costs.storage != "dense" or n > min(MAX_ROW_SPACE, costs.size / MIN_COLUMNS_PER_ROW):
        return False
    work = n * n * costs.size / 2 + n**3 / 2 + 20 * CHEAP_WORK
    return work < SAVED_PASSES * costs.of_pass() * (1 - n / costs.size)


def _has_expensive_hessian(costs: FitCosts, wants_standard_errors: bool) -> bool:
    """Beside a whole fit without one. Of streamed rows, reading them is what costs."""
    hessians = FEW_ROWS_HESSIANS if costs.data_is_small else 1
    work = costs.of_hessian * (hessians if wants_standard_errors else 1 / PATH_REUSE)
    return costs.in_memory and work >= PRODUCT_PASSES * (costs.of_pass() + 2 * CHEAP_WORK)


def _patience(costs: FitCosts) -> int:
    """The Hessian-free iterations that cost as much as a fit by Hessians."""
    passes = FEW_ROWS_HESSIANS * costs.of_hessian / (costs.of_pass() + CHEAP_WORK)
    return min(max(MIN_HESSIAN_FREE_ITERATIONS, int(passes / ITERATION_PASSES)), MAX_HESSIAN_FREE_ITERATIONS)
