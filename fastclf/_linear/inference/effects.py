"""Average marginal effects on each class's probability."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastclf._core.matrices import dense_if_sparse, numeric_part
from fastclf._data.design.encoding import Encoding
from fastclf._data.design.rows import Rows
from fastclf._data.input.cells import Kind
from fastclf.kernels._runtime.compile import Array

from .averages import Averager, EncodedBlock, Setting, Sums
from .coefficient_table import list_terms
from .estimates import wald
from .results import Result, flat, limits

MAX_LEVELS = 5000  # of a category that gets effects: each level takes a pass over the rows


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class MarginalEffects(Result):
    """On the second class's probability. With more classes, the arrays have a row for each, the first too."""

    terms: Array
    effect: Array
    std_err: Array
    z: Array
    p_value: Array
    conf_int: Array
    level: float

    def _columns(self, rows: slice) -> dict[str, list[Any]]:
        terms = np.tile(self.terms, len(self._equations.labels))
        numbers = flat(term=terms, effect=self.effect, std_err=self.std_err, z=self.z, p_value=self.p_value)
        return self._equations.column(len(self.terms)) | numbers | limits(self.conf_int)


class _Variable(NamedTuple):
    """A number, whose effect is a derivative; or a column whose `settings` are set against the first."""

    names: list[str]  # of its effects
    term: int = -1  # of the encoding, for a number
    settings: list[Setting] | None = None


def _variables(encoding: Encoding, booleans: set[int]) -> Iterator[_Variable]:
    terms, position_among_codes = encoding.terms, {j: c for c, j in enumerate(encoding.categories)}
    for j, label in enumerate(encoding.labels):
        if category := encoding.categories.get(j):
            if category.width > MAX_LEVELS:
                continue
            codes = range(-category.has_reference, category.width)
            settings = [Setting({}, {position_among_codes[j]: code}) for code in codes]
            yield _Variable([f"{label}[{level}]" for level in category.labels[1:]], settings=settings)
            continue
        own = range(encoding.starts[j], encoding.starts[j] + encoding.lists.get(j, 1))
        if j in booleans:
            yield _Variable([terms[own[0]]], settings=[Setting.of_number(encoding, j, v) for v in (0, 1)])
        else:
            yield from (_Variable([terms[term]], term) for term in own)
        if j in encoding.marked:  # a missing value against the value that is imputed for it
            assert encoding.fills is not None
            pair = [Setting.of_number(encoding, j, encoding.fills[own], is_missing=m) for m in (False, True)]
            yield _Variable([terms[own.stop]], settings=pair)


def _is_imputed(rows: Rows, span: slice) -> dict[int, Array]:
    """For each numeric term of the encoding that has missing values in these rows, a mask of them."""
    encoding = rows.encoding
    if encoding.fills is None:
        return {}
    unfilled = Rows(rows.table, replace(encoding, fills=np.full(encoding.n_terms, np.nan)), rows.n_jobs)
    numbers, terms = numeric_part(dense_if_sparse(unfilled.read(span.start, span.stop, check=False)))
    is_missing = np.isnan(numbers)
    return {int(terms[c]): is_missing[:, c] for c in np.flatnonzero(is_missing.any(axis=0))}


def _block_sums(variables: list[_Variable], block: EncodedBlock) -> Iterator[Sums]:
    design = block.averager.model.design
    observed, is_imputed = block.scored(), _is_imputed(block.averager.rows, block.span)
    for variable in variables:
        if variable.settings is not None:
            reference = block.scored(variable.settings[0]).prediction()
            yield from (block.scored(other).prediction().minus(reference) for other in variable.settings[1:])
            continue
        terms, slopes = design.slopes(block.encoded, variable.term)
        if variable.term in is_imputed:  # a missing value has no slope
            slopes = np.where(is_imputed[variable.term][:, None], 0.0, 1.0 if slopes is None else slopes)
        yield observed.derivative(terms.astype(np.int64), slopes)


def _booleans(rows: Rows) -> set[int]:
    """A model file of format 1 does not list them, so the rows' own types count too."""
    encoding = rows.encoding
    if not rows.is_frame:
        return set(encoding.booleans)
    numeric = set(range(encoding.n_columns)) - {*encoding.categories, *encoding.lists}
    return {*encoding.booleans, *(j for j in numeric if rows.table.column(j).kind() is Kind.BOOLEAN)}


def marginal_effects(averager: Averager, classes: Array, level: float, notes: list[str]) -> MarginalEffects:
    encoding = averager.rows.encoding
    variables = list(_variables(encoding, _booleans(averager.rows)))
    names = [name for variable in variables for name in variable.names]
    sums = averager.sums(len(names), lambda block: enumerate(_block_sums(variables, block)))
    effect, std_err, withheld, remarks = averager.delta_method(sums, names, are_changes=True)
    is_flat = ~sums.terms_used.any(axis=1)
    effect[:, is_flat] = std_err[:, is_flat] = np.nan
    z, p_value, conf_int = wald(effect, std_err, level, withheld=withheld)
    figures = {"effect": effect, "std_err": std_err, "z": z, "p_value": p_value, "conf_int": conf_int}
    equations = averager.equations(classes)
    about = "each class" if equations.several else repr(equations.labels[0])
    meaning = "A number's effect is a derivative. A level's or a boolean's is the change from its reference."
    if is_flat.any():
        listed = list_terms(np.array(names, object)[is_flat])
        remarks.append(f"No slope in these rows: {listed}. For a step, use average_predictions(at=).")
    if long := [encoding.labels[j] for j, each in encoding.categories.items() if each.width > MAX_LEVELS]:
        remarks.append(f"Left out for having over {MAX_LEVELS:,} levels: {list_terms(long)}.")
    return MarginalEffects(
        terms=np.array(names, object),
        **{name: equations.squeezed(values) for name, values in figures.items()},
        level=level,
        notes=[meaning, *notes, *remarks],
        _heading=f"Average marginal effects on the probability of {about}, with {100 * level:g}% intervals",
        _equations=equations,
    )
