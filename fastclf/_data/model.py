"""What all estimators share: parameters, all-or-nothing fitting, saved state and scoring."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np

from fastclf._core.errors import NotFittedError, with_namesake
from fastclf._core.migrations import upgraded
from fastclf._core.scores.predictions import accuracy, r_squared
from fastclf._core.sklearn_hooks import SklearnProtocol
from fastclf._core.state import FORMAT_VERSION, State, check_version
from fastclf._core.targets import warn_if_misaligned
from fastclf.kernels._runtime.compile import Array
from fastclf.kernels._runtime.threads import thread_count

from .design.design import Design, design_of
from .design.rows import Rows

Method = TypeVar("Method", bound=Callable[..., Any])


def all_or_nothing(fit: Method) -> Method:
    """Run a method that fits on a draft of the model, and adopt the draft only if the method returns.

    The draft starts unfitted. A warm start finds the earlier fit in `self._previous`.
    """

    names = list(inspect.signature(fit).parameters)[1:]

    @functools.wraps(fit)
    def fit_draft(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        thread_count(1 if self.n_jobs is None else self.n_jobs)  # refuses a bad one before any work
        if self._estimator_type is not None:  # the others ignore y
            warn_if_misaligned(**dict(zip(names, args, strict=False)) | kwargs)
        given = {name: value for name, value in self._given().items() if not name.endswith("_")}
        draft = object.__new__(type(self))
        vars(draft).update(given, _previous=self)
        result = fit(draft, *args, **kwargs)
        vars(draft).pop("_previous", None)  # gone already if the method called another that fits
        draft._learned = frozenset(vars(draft).keys() - given.keys() | {"_learned"})
        self.__dict__ = vars(draft)
        return self if result is draft else result

    return cast(Method, fit_draft)


def _defaults(cls: type) -> dict[str, Any]:
    parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]  # type: ignore[misc]
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


class Estimator(SklearnProtocol):
    """`__init__` only stores parameters. `fit` calls `_adopt_design`, and is `all_or_nothing`.

    `_export` and `_restore` give and take what else was learned, as `_state` describes it.
    """

    standardize: bool
    missing: str
    unknown: str
    min_level_count: int
    n_jobs: int | None
    _n_dropped = 0  # the rows that missing="drop" left out
    _previous: Any
    _learned: frozenset[str] = frozenset()  # the names of the attributes that fitting set

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in sorted(_defaults(type(self)))}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments, and return the model."""
        known = _defaults(type(self))
        for name in params.keys() - known.keys():
            raise ValueError(
                f"Invalid parameter {name!r} for estimator {self!r}. Valid parameters are: {sorted(known)}."
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        given, defaults = self.get_params(deep=False), _defaults(type(self))
        changed = [
            f"{name}={given[name]!r}" for name in defaults if repr(given[name]) != repr(defaults[name])
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return "_design" in vars(self)

    def _require_fitted(self) -> None:
        if "_design" not in vars(self):
            message = f"This {type(self).__name__} instance is not fitted yet. Call 'fit' before using it."
            raise with_namesake(NotFittedError)(message)

    def _adopt_design(self, design: Design) -> None:
        self._design, encoding = design, design.encoding
        self.n_features_in_ = encoding.n_columns
        if encoding.names is not None:
            self.feature_names_in_ = np.array(encoding.names, dtype=object)
        if design.scaling is not None:
            self.mean_, self.scale_ = design.scaling

    @property
    def categories_(self) -> dict[Any, list[Any]]:
        """For each categorical column, by its name: its levels, the reference first."""
        Estimator._require_fitted(self)
        return self._design.categories

    def _rows(self, X: Any) -> Rows:
        """Input to predict from, checked against the fitted columns."""
        return design_of(self).rows(X, type(self).__name__)

    def _given(self) -> dict[str, Any]:
        """The parameters, and whatever else was set from outside."""
        return {name: value for name, value in vars(self).items() if name not in self._learned}

    def _export(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, state: State) -> None:
        raise NotImplementedError

    def _fitted_state(self) -> dict[str, Any] | None:
        if "_design" not in vars(self):
            return None
        return {**self._design.export(), "n_dropped": self._n_dropped, **self._export()}

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT_VERSION, "parameters": self._given(), "fitted": self._fitted_state()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        check_version(saved.get("format"))
        # A parameter added since the model was saved takes its default.
        given = _defaults(type(self)) | saved["parameters"]
        vars(self).update(given)
        if saved["fitted"] is not None:
            state = upgraded(saved["fitted"], saved["format"], given)
            self._adopt_design(Design.restore(state))
            self._n_dropped = state.integer("n_dropped")
            self._restore(state)
            self._learned = frozenset(vars(self).keys() - given.keys() | {"_learned"})


class Classifier(Estimator):
    _estimator_type = "classifier"
    classes_: Any
    predict: Callable[..., Array]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose labels are all predicted correctly."""
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        return accuracy(y, self.predict(X), sample_weight)


class Regressor(Estimator):
    _estimator_type = "regressor"
    predict: Callable[..., Array]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination R², averaged over the outputs."""
        warn_if_misaligned(X, y=y, sample_weight=sample_weight)
        return r_squared(y, self.predict(X), sample_weight)
