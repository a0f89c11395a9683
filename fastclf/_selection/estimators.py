"""What selection needs to know of a model, be it fastclf's or scikit-learn's."""

from typing import Any

from fastclf._core.targets import as_labels, as_numbers
from fastclf._data.model import Estimator
from fastclf.kernels._runtime.compile import Array


def is_classifier(model: Any) -> bool:
    """False for a regressor. Anything else is refused."""
    if isinstance(model, type):
        raise TypeError(f"Pass a model, not its class: {model.__name__}().")
    if isinstance(model, Estimator):
        kind = model._estimator_type
    else:
        kind = model.__sklearn_tags__().estimator_type if hasattr(model, "__sklearn_tags__") else None
    if kind not in ("classifier", "regressor"):
        raise TypeError(
            f"Expected a classifier or a regressor, fastclf's or scikit-learn's. Got {type(model).__name__}."
        )
    return kind == "classifier"


def require_classifier(model: Any) -> None:
    if not is_classifier(model):
        raise TypeError(f"Expected a classifier, but {type(model).__name__} is a regressor.")


def unfitted_copy(model: Any) -> Any:
    if isinstance(model, Estimator):
        return type(model)(**model.get_params())
    from sklearn.base import clone

    return clone(model)


def as_targets(y: Any, n: int, classify: bool) -> Array:
    """Checked labels or numbers: 1d for one output, else 2d."""
    targets = (as_labels if classify else as_numbers)(y, n, several=True)
    return targets[:, 0] if targets.shape[1:] == (1,) else targets
