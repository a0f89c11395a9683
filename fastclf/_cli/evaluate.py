"""`fastclf evaluate`. It holds the targets and the predictions in memory, but not the features."""

import argparse
from typing import Any

import numpy as np

from fastclf._data.design.design import design_of
from fastclf._data.model import Estimator
from fastclf._engines.bad_rows import group_column
from fastclf._engines.scoring import codes_and_probabilities, has_probabilities, input_columns
from fastclf._io.tables.cell_reading import Reading, plain
from fastclf._io.tables.levels import KnownClasses
from fastclf._io.tables.model_columns import (
    Column,
    columns_with_level_na,
    model_columns,
    model_expressions,
)
from fastclf._io.tables.numbers import Numbers, WholeNumbers
from fastclf._io.tables.sources import listed
from fastclf._selection.evaluation import evaluate
from fastclf.kernels._runtime.compile import Array

from .inputs import column_reader, open_data, spelling
from .outputs import replacing_together
from .predict import read_predictor
from .reading import good_rows, naming_files

SKIP_HINT = " To leave out such rows, pass --on-error skip."


class _Answers(Estimator):
    """Stands in for a model, with the answers that it gave batch by batch."""

    def __init__(self, model: Any, answers: dict[str, Array]) -> None:
        classes = getattr(model, "classes_", None)
        vars(self).update(_estimator_type="regressor" if classes is None else "classifier", classes_=classes)
        for method, answer in answers.items():
            setattr(self, method, lambda _, answer=answer: answer)


def _answers(model: Any, X: Any) -> dict[str, Array]:
    if has_probabilities(model):
        codes, probabilities = codes_and_probabilities(model, X)
        return {"predict": model.classes_[codes], "predict_proba": probabilities}
    return {
        name: getattr(model, name)(X) for name in ("predict", "decision_function") if hasattr(model, name)
    }


def _target_reading(classes: list[Any], numbers: Numbers) -> Reading:
    match classes[:1]:
        case [bool()]:
            return KnownClasses([False, True])
        case [int()]:
            return WholeNumbers(numbers)
        case [float()] | []:
            return numbers
    return KnownClasses(classes)


def run(options: argparse.Namespace) -> None:
    model, fitted_target = read_predictor(options)
    model.n_jobs, target = options.jobs, options.target or fitted_target
    if target is None:
        raise ValueError(f"{options.model} does not name the column that it predicts. Pass --target.")
    encoding, numbers = design_of(model).encoding, spelling(options)
    classes = model.classes_.tolist() if isinstance(getattr(model, "classes_", None), np.ndarray) else []
    with_level_na = columns_with_level_na(encoding) + ([target] if "NA" in classes else [])
    with (
        open_data(options, [*(input_columns(model) or []), target], with_level_na) as dataset,
        replacing_together(options.rejects) as (rejects_file,),
    ):
        position = dataset.find(target)
        features = model_columns(dataset, encoding, numbers, [position], group_column(model))
        if position in [feature.position for feature in features]:
            raise ValueError(f"The target, {target!r}, is also one of the model's features.")
        outcome = Column(target, position, _target_reading(classes, numbers), missing_hint=SKIP_HINT)
        columns = column_reader(dataset, [*features, outcome], options, model_expressions(design_of(model)))
        targets, parts = [], []
        for rows in good_rows(columns, options, "Scoring", rejects_file):
            actual = plain(rows.table.column(len(features)).combine_chunks())
            targets.append(actual.to_numpy(zero_copy_only=False))
            with naming_files([rows]):
                parts.append(_answers(model, rows.table.select(range(len(features)))))
        answers = {method: np.concatenate([part[method] for part in parts]) for method in parts[0]}
        y = np.concatenate(targets)
        if classes and isinstance(classes[0], bool):
            y = y.astype(bool)
        if classes and set(classes).isdisjoint(labels := np.unique(y).tolist()):
            raise ValueError(
                f"Column {target!r} holds {listed(labels)}, but the model's classes are {listed(classes)}. "
                "Give the labels as they were when it was fitted."
            )
        report = evaluate(_Answers(model, answers), None, y)
    print(report)
