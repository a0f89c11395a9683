"""Follows each column of a table through scikit-learn's fitted transformers, without any data."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.arrays import is_missing
from fastclf._data.design.given import GivenCategory

UNKNOWN = {"error": "raise", "ignore": "zeros", "infrequent_if_exist": "infrequent", "warn": "infrequent"}


class Flow(NamedTuple):
    """One column after some steps: (value - shift) / scale.

    The value is a cell of the table's column `source`, or with a `category` one of that column's indicators.
    """

    source: int
    fill: Any = None
    shift: float = 0.0
    scale: float = 1.0
    category: GivenCategory | None = None
    indicator: int = 0

    @property
    def is_scaled(self) -> bool:
        return (self.shift, self.scale) != (0, 1)

    def scaled(self, shift: float, scale: float) -> "Flow":
        return self._replace(shift=self.shift + self.scale * float(shift), scale=self.scale * float(scale))


def kind_of(step: Any) -> str | None:
    """The name of one of scikit-learn's own classes. A subclass may do anything."""
    return type(step).__name__ if type(step).__module__.startswith("sklearn.") else None


def refuse(step: Any, what: str = "") -> ValueError:
    return ValueError(f"from_sklearn cannot convert {type(step).__name__}{what}.")


def _imputed(step: Any, flows: Sequence[Flow]) -> list[Flow]:
    if step.add_indicator:
        raise refuse(step, " with add_indicator=True")
    if not is_missing(step.missing_values):
        raise refuse(step, f" with missing_values={step.missing_values!r}")
    kept = []
    for flow, fill in zip(flows, step.statistics_.tolist(), strict=True):
        if fill is None:
            raise refuse(step, " whose most frequent value is None. Write missing values as NaN")
        if is_missing(fill):  # it drops a column that had no value
            continue
        is_open = flow.fill is None and flow.category is None
        kept.append(
            flow._replace(fill=flow.shift + flow.scale * fill if flow.is_scaled else fill)
            if is_open
            else flow
        )
    return kept


def _standardized(step: Any, flows: Sequence[Flow]) -> list[Flow]:
    means = step.mean_ if step.with_mean else np.zeros(len(flows))
    return list(map(Flow.scaled, flows, means, step.scale_ if step.with_std else np.ones(len(flows))))


def _ranged(step: Any, flows: Sequence[Flow]) -> list[Flow]:
    if step.clip:
        raise refuse(step, " with clip=True")
    return list(map(Flow.scaled, flows, -step.min_ / step.scale_, 1 / step.scale_))


def _one_hot(step: Any, flows: Sequence[Flow]) -> list[Flow]:
    indicators, infrequent = [], getattr(step, "infrequent_categories_", [None] * len(flows))
    for j, flow in enumerate(flows):
        if flow.is_scaled or flow.category is not None:
            raise refuse(step, " of a column that is scaled or encoded already")
        levels, dropped = step.categories_[j].tolist(), None if step.drop_idx_ is None else step.drop_idx_[j]
        if flow.fill is not None and None in levels:
            raise refuse(
                step, " with the level None, which the imputer let through. Write missing values as NaN"
            )
        # By text, since NaN is not equal to itself.
        rare = (
            []
            if infrequent[j] is None
            else [list(map(repr, levels)).index(repr(level)) for level in infrequent[j].tolist()]
        )
        unknown: Any = UNKNOWN[step.handle_unknown]
        category = GivenCategory(levels, dropped, rare, flow.fill, unknown)
        width = len(levels) - len(rare) + bool(rare) - (dropped is not None)
        indicators += [Flow(flow.source, category=category, indicator=k) for k in range(width)]
    return indicators


def _by_column(step: Any, flows: Sequence[Flow]) -> list[Flow]:
    names, outputs = list(getattr(step, "feature_names_in_", ())), []
    for name, transformer, chosen in step.transformers_:
        if isinstance(chosen, slice) and str in map(
            type, (chosen.start, chosen.stop)
        ):  # which includes its end
            chosen = slice(
                chosen.start and names.index(chosen.start), chosen.stop and names.index(chosen.stop) + 1
            )
        if not isinstance(chosen, slice):
            listed = np.atleast_1d(chosen).tolist()
            chosen = [names.index(each) if isinstance(each, str) else each for each in listed]
        if inputs := [flows[j] for j in np.arange(len(flows))[chosen]]:
            weight = (step.transformer_weights or {}).get(name, 1)
            if weight == 0:
                raise refuse(step, f" with a weight of 0 for {name!r}. Drop those columns instead")
            outputs += [flow.scaled(0, 1 / weight) for flow in followed(transformer, inputs)]
    return outputs


def _in_turn(step: Any, flows: Sequence[Flow]) -> list[Flow]:
    for _, each in step.steps:
        flows = followed(each, flows)
    return list(flows)


def _unchanged(step: Any, flows: Sequence[Flow]) -> list[Flow]:
    """A fitted ColumnTransformer holds "passthrough" in this form."""
    if step.func is not None:
        raise refuse(step, " with a function")
    return list(flows)


STEPS: dict[str | None, Callable[[Any, Sequence[Flow]], list[Flow]]] = {
    "SimpleImputer": _imputed,
    "StandardScaler": _standardized,
    "MinMaxScaler": _ranged,
    "OneHotEncoder": _one_hot,
    "ColumnTransformer": _by_column,
    "Pipeline": _in_turn,
    "FunctionTransformer": _unchanged,
}


def followed(step: Any, flows: Sequence[Flow]) -> list[Flow]:
    """The columns that a fitted step makes of these."""
    if step is None or isinstance(step, str):
        return [] if step == "drop" else list(flows)
    if kind_of(step) not in STEPS:
        known = "SimpleImputer, StandardScaler, MinMaxScaler, OneHotEncoder, ColumnTransformer and Pipeline"
        raise refuse(step, f". The steps that it takes are {known}")
    return STEPS[kind_of(step)](step, flows)
