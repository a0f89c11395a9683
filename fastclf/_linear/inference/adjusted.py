"""Mean predictions with some columns set to given values, and comparisons between them."""

import itertools
import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastclf._core.arrays import MAX_MAGNITUDE
from fastclf._core.coded import AVERAGED
from fastclf._core.parameters import check_choice
from fastclf._core.targets import as_labels
from fastclf._data.design.encoding import Encoding
from fastclf._data.input.frames import Frame
from fastclf._data.input.tables import open_table
from fastclf.kernels._runtime.compile import Array

from .averages import Averager, EncodedBlock, Setting, Sums
from .estimates import wald
from .results import Result, flat, limits

MAX_AVERAGES = 100_000
COMPARISONS = {"difference": "Differences", "ratio": "Ratios", "odds_ratio": "Odds ratios"}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class AveragePredictions(Result):
    """An entry for each of `labels`. With several classes or outputs, the arrays have a row for each.

    `p_value` tests a comparison against no change, and is NaN for a plain mean.
    """

    labels: Array
    estimate: Array
    std_err: Array
    p_value: Array
    conf_int: Array
    level: float
    _is_compared: bool

    def _columns(self, rows: slice) -> dict[str, list[Any]]:
        labels = np.tile(self.labels, len(self._equations.labels))
        columns = flat(label=labels, estimate=self.estimate, std_err=self.std_err)
        tests = flat(p_value=self.p_value) if self._is_compared else {}
        return self._equations.column(len(self.labels)) | columns | tests | limits(self.conf_int)


def group_labels(X: Any, by: Any) -> Any:
    """`by` itself, or the column of X that it names. That need not be one of the model's."""
    if not isinstance(by, str):
        return by
    table = open_table(X, names=[by])
    if not isinstance(table, Frame) or by not in (table.names() or ()):
        raise ValueError(f"by={by!r} is not a column of X. Name one, or pass a label for each row.")
    values, positions = table.named([by], "by", "X").column(0).factorize()
    return np.array([*values, None], object)[positions]


def _setting(encoding: Encoding, j: int, value: Any) -> Setting:
    name = encoding.labels[j]
    is_missing = value is None or value != value
    if category := encoding.categories.get(j):
        code = int(category.lookup([None if is_missing else value])[0])
        # A misspelt level must not pass for a pooled one, as it would with unknown="average".
        if code <= AVERAGED or not (is_missing or category.knows(value)):
            raise ValueError(f"at gives {name!r} the level {value!r}, but it has {category.listed()}.")
        return Setting({}, {list(encoding.categories).index(j): code})
    if j in encoding.lists:
        raise ValueError(f"at cannot set {name!r}, which is a column of lists.")
    if is_missing and encoding.fills is not None:
        return Setting.of_number(encoding, j, encoding.fills[encoding.starts[j]], is_missing=True)
    if not isinstance(value, numbers.Real | np.bool_) or not abs(float(value)) <= MAX_MAGNITUDE:
        raise ValueError(f"at gives {name!r} the value {value!r}, but it must be a finite number.")
    return Setting.of_number(encoding, j, float(value))


def _settings(encoding: Encoding, at: Any) -> list[tuple[list[str], Setting]]:
    """Every combination of the values, with the parts of its label. The last column changes fastest."""
    if not isinstance(at, Mapping | None):
        raise TypeError(f"at is a dict from columns to values, such as {{'treated': [0, 1]}}. Got {at!r}.")
    listed = {
        column: values if hasattr(values, "__len__") and not isinstance(values, str) else [values]
        for column, values in (at or {}).items()
    }
    if not 0 < math.prod(map(len, listed.values())) <= MAX_AVERAGES:
        raise ValueError(f"at must give each column a value, and at most {MAX_AVERAGES:,} combinations.")
    by_column = []
    for column, values in listed.items():
        name = f"x{column}" if encoding.names is None and isinstance(column, numbers.Integral) else column
        if name not in encoding.position_of:
            raise ValueError(f"at names {column!r}, but the model's columns are {encoding.labels[:20]}.")
        by_column.append([(f"{name}={v}", _setting(encoding, encoding.position_of[name], v)) for v in values])
    combined = []
    for combination in itertools.product(*by_column):
        setting = Setting({}, {})
        for _, part in combination:
            setting |= part
        combined.append(([label for label, _ in combination], setting))
    return combined


def _compared(sums: Sums, compare: str, count: int) -> tuple[Sums, Array, Array]:
    """Within each run of `count` averages, the later against the first; ratios by their logarithms."""
    if compare != "difference":
        with np.errstate(divide="ignore", invalid="ignore"):
            mean, is_odds = sums.value, compare == "odds_ratio"
            value = np.log(mean / (1 - mean) if is_odds else mean)
            slope = 1 / (mean * (1 - mean) if is_odds else mean)
            sums = sums._replace(value=value, gradient=sums.gradient * slope[..., None, None])
    later = np.flatnonzero(np.arange(len(sums.value)) % count)
    first = later - later % count
    return Sums(*(part[later] for part in sums)).minus(Sums(*(part[first] for part in sums))), later, first


def average_predictions(
    averager: Averager,
    classes: Array | None,
    at: Any,
    by: tuple[str, Any],
    compare: str | None,
    level: float,
    notes: list[str],
) -> AveragePredictions:
    """`by` is a name for the groups, and the label of each row or None."""
    check_choice("compare", compare, (None, *COMPARISONS))
    if compare == "odds_ratio" and classes is None:
        raise ValueError("compare='odds_ratio' is for probabilities. Use 'difference' or 'ratio'.")
    settings, shares = _settings(averager.rows.encoding, at), averager.shares
    groups: list[list[str]] = [[]]
    if by[1] is not None:
        labels = as_labels(by[1], len(shares), "by")
        present = np.unique(labels[shares > 0])
        codes = np.searchsorted(present, labels).clip(max=len(present) - 1)
        groups = [[f"{by[0]}={label}"] for label in present.tolist()]
        shares = shares / np.bincount(codes, shares)[codes]
    names = [", ".join(group + parts) or "all rows" for group in groups for parts, _ in settings]
    if compare is not None and len(names) < 2:
        raise ValueError("compare needs two settings or groups, as at={'treated': [0, 1]} gives.")

    def of_block(block: EncodedBlock) -> Iterator[tuple[int, Sums]]:
        if by[1] is None:
            yield from enumerate(block.scored(setting).prediction() for _, setting in settings)
            return
        used = np.flatnonzero(shares[block.span])
        order = used[np.argsort(codes[block.span][used], kind="stable")]
        found, starts = np.unique(codes[block.span][order], return_index=True)
        for s, (_, setting) in enumerate(settings):
            matrix = block.matrix(setting)
            for g, rows in zip(found.tolist(), np.split(order, starts[1:]), strict=False):
                yield g * len(settings) + s, block.scored_among(matrix, rows, shares).prediction()

    sums = averager.sums(len(names), of_block)
    is_change = compare is not None and len(settings) > 1
    if compare is not None:
        sums, later, first = _compared(sums, compare, len(settings) if len(settings) > 1 else len(names))
        names = [f"{names[a]} vs {names[b]}" for a, b in zip(later, first, strict=True)]
    estimate, std_err, withheld, remarks = averager.delta_method(sums, names, are_changes=is_change)
    _, p_value, conf_int = wald(estimate, std_err, level, averager.estimates.df_resid, withheld)
    if compare in ("ratio", "odds_ratio"):
        remarks.insert(0, "Intervals and tests are made on the scale of logarithms, so need positive means.")
        estimate, conf_int = np.exp(estimate), np.exp(conf_int)
        std_err = std_err * estimate
    p_value = p_value if compare else np.full(p_value.shape, np.nan)
    figures = {"estimate": estimate, "std_err": std_err, "p_value": p_value, "conf_int": conf_int}
    equations = averager.equations(classes)
    about = "predictions"
    if classes is not None:
        about = f"probabilities of {'each class' if equations.several else repr(equations.labels[0])}"
    kind = f"{COMPARISONS[compare]} of mean" if compare else "Mean"
    return AveragePredictions(
        labels=np.array(names, object),
        **{name: equations.squeezed(values) for name, values in figures.items()},
        level=level,
        notes=[*notes, *remarks],
        _is_compared=compare is not None,
        _heading=f"{kind} {about}, with {100 * level:g}% intervals",
        _equations=equations,
    )
