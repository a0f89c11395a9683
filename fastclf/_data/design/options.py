"""What an estimator's parameters ask of its design."""

from typing import Any, NamedTuple, Self

from fastclf._core.parameters import check_choice, check_flag, check_integer

MAX_DEGREE = 100
# Those of a linear model, which the model of each fold must share.
DESIGN_PARAMETERS = (
    "fit_intercept",
    "standardize",
    "degree",
    "formula",
    "missing",
    "unknown",
    "min_level_count",
    "n_jobs",
)


class DesignOptions(NamedTuple):
    missing: str = "raise"
    unknown: str = "raise"
    min_level_count: int = 1
    standardize: bool = False
    is_linear: bool = False  # a linear model has reference levels, and terms that mark missing values
    intercept: bool = False
    degree: int = 1
    formula: str | None = None
    weights_count_rows: bool = True  # sampling weights do not
    n_jobs: int | None = None

    @classmethod
    def of(cls, model: Any) -> Self:
        """Checks the parameters."""
        is_linear = hasattr(model, "fit_intercept")
        degree, formula = (
            check_integer("degree", getattr(model, "degree", 1)),
            getattr(model, "formula", None),
        )
        if degree > MAX_DEGREE:
            raise ValueError(f"degree={degree} is more than the limit of {MAX_DEGREE}. Lower the degree.")
        if formula is not None and not isinstance(formula, str):
            raise ValueError(f"The 'formula' parameter must be text or None. Got {formula!r} instead.")
        if formula is not None and degree > 1:
            raise ValueError("A formula cannot be combined with degree above 1. Write I(x^2) or a:b in it.")
        return cls(
            check_choice("missing", model.missing, ("raise", "impute", "drop")),
            check_choice("unknown", model.unknown, ("raise", "average")),
            check_integer("min_level_count", model.min_level_count),
            check_flag("standardize", model.standardize),
            is_linear,
            is_linear and check_flag("fit_intercept", model.fit_intercept),
            degree,
            formula,
            getattr(model, "covariance", None) != "sampling",
            model.n_jobs,
        )
