"""Pictures of fitted models. Each function draws on the Axes `ax`, or on a new one, and returns it.

Needs matplotlib, from the `plot` extra.
"""

from fastclf._core.errors import missing_extra

try:
    import matplotlib as _  # noqa: F401
except ImportError as error:
    raise missing_extra("fastclf.plot", "plot", error) from error

from ._fits import coefficients, error_against_k, path
from ._performance import calibration, confusion_matrix, precision_recall, roc_curve
from ._probability import probability_curve
from ._regions import decision_regions

__all__ = [
    "calibration",
    "coefficients",
    "confusion_matrix",
    "decision_regions",
    "error_against_k",
    "path",
    "precision_recall",
    "probability_curve",
    "roc_curve",
]
