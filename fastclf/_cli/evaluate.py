"""`fastclf evaluate`. It holds the targets and the predictions in memory, but not the features."""

import argparse
from typing import Any

import numpy as np

from .._design.design import design_of
from .._estimator import Estimator
from .._selection.evaluation import evaluate
from .._tables.cells import Levels, Numbers, Reading, WholeNumbers, Words
from .._tables.columns import Column, Columns, model_columns
from ..kernels._compile import Array
from .predict import labels_and_probabilities, read_predictor
from .reading import good_tables, open_data, spelling


class _Answers(Estimator):
    """Stands in for a model, with the answers that it gave batch by batch."""

    def __init__(self, model: Any, answers: dict[str, Array]) -> None:
        vars(self).update(_estimator_type=model._estimator_type, classes_=getattr(model, "classes_", None))
        for method, answer in answers.items():
            setattr(self, method, lambda _, answer=answer: answer)


def _answers(model: Any, X: Any) -> dict[str, Array]:
    if hasattr(model, "predict_proba") and isinstance(model.classes_, np.ndarray):
        return dict(zip(("predict", "predict_proba"), labels_and_probabilities(model, X), strict=True))
    return {
        name: getattr(model, name)(X) for name in ("predict", "decision_function") if hasattr(model, name)
    }


def _target_reading(model: Any, numbers: Numbers) -> Reading:
    """One that gives labels of the model's own type."""
    if not isinstance(getattr(model, "classes_", None), np.ndarray):
        return numbers
    match model.classes_[:1].tolist():
        case [bool()]:
            return Levels([False, True])
        case [int()]:
            return WholeNumbers(numbers)
        case [float()]:
            return numbers
    return Words(model.classes_)


def run(options: argparse.Namespace) -> None:
    model, fitted_target = read_predictor(options.model)
    model.n_jobs, target = options.jobs, options.target or fitted_target
    if target is None:
        raise ValueError(f"{options.model} does not name the column that it predicts. Pass --target.")
    with open_data(options, [*(design_of(model).encoding.names or []), target]) as source:
        position, numbers = source.find(target), spelling(options)
        features = model_columns(source, design_of(model).encoding, numbers, [position])
        if position in [feature.position for feature in features]:
            raise ValueError(f"The target, {target!r}, is also one of the model's features.")
        columns = Columns(source, [*features, Column(target, position, _target_reading(model, numbers))])
        targets, parts = [], []
        for table in good_tables(columns, options, "Scoring"):
            targets.append(table.column(len(features)).to_numpy())
            parts.append(_answers(model, table.remove_column(len(features))))
    answers = {method: np.concatenate([part[method] for part in parts]) for method in parts[0]}
    print(evaluate(_Answers(model, answers), None, np.concatenate(targets)))
