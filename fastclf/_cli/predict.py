"""`fastclf predict`."""

import argparse
import functools
from typing import Any

import numpy as np
import pyarrow as pa

from fastclf._io.model_file import SavedModel, read_model
from fastclf.kernels._runtime.compile import Array

from .pipeline import ScoringTask, score_table


def has_probabilities(model: Any) -> bool:
    return hasattr(model, "predict_proba") and isinstance(model.classes_, np.ndarray)


def read_predictor(options: argparse.Namespace) -> SavedModel:
    """With `--threshold` in the place of the model's own."""
    saved = read_model(options.model)
    model = saved.model
    if not hasattr(model, "predict"):
        hint = " Use 'fastclf neighbors'." if hasattr(model, "kneighbors") else ""
        raise ValueError(f"{options.model} holds a {type(model).__name__}, which makes no predictions.{hint}")
    if options.threshold is not None:
        if not (has_probabilities(model) and len(model.classes_) == 2):
            raise ValueError(
                f"--threshold needs a classifier of two classes with probabilities, not {model!r}."
            )
        model.threshold = options.threshold
    return saved


def codes_and_probabilities(model: Any, X: Any) -> tuple[Array, Array]:
    """`predict`, as positions in `classes_`, and `predict_proba`, for the price of one."""
    probabilities = model.predict_proba(X)
    if getattr(model, "threshold", None) is not None:
        return (probabilities[:, 1] > model.threshold).view(np.int8), probabilities
    if probabilities.shape[1] == 2:
        first, second = probabilities.T
        best, is_tied = (second > first).view(np.int8), second == first
    else:
        best = probabilities.argmax(axis=1)
        is_tied = best != probabilities.shape[1] - 1 - probabilities[:, ::-1].argmax(axis=1)
    if is_tied.any():  # only ties need the model's own rule
        best[is_tied] = (model.predict(X.filter(is_tied))[:, None] == model.classes_).argmax(axis=1)
    return best, probabilities


def _classified(model: Any, with_probabilities: bool, X: Any) -> dict[str, Any]:
    codes, probabilities = codes_and_probabilities(model, X)
    answers = {"prediction": pa.array(model.classes_).take(codes)}
    if with_probabilities:
        answers |= {
            f"proba_{label}": pa.array(column)
            for label, column in zip(model.classes_, probabilities.T, strict=True)
        }
    return answers


def _predicted(model: Any, X: Any) -> dict[str, Any]:
    predicted = model.predict(X)
    if predicted.shape[1:] in ((), (1,)):
        return {"prediction": _as_arrow(predicted.reshape(-1))}
    return {f"prediction_{output}": _as_arrow(column) for output, column in enumerate(predicted.T)}


def _as_arrow(column: Array) -> Any:
    """Of the same type for every batch, even an empty one."""
    return pa.array(column, pa.string() if column.dtype.kind in "OT" and len(column) == 0 else None)


def run(options: argparse.Namespace) -> None:
    model = read_predictor(options).model
    if options.proba and not has_probabilities(model):
        raise ValueError(f"--proba needs a classifier with probabilities and one output, not {model!r}.")
    if options.proba or options.threshold is not None:
        answer, width = functools.partial(_classified, model, options.proba), len(model.classes_)
    else:
        answer, width = functools.partial(_predicted, model), 1
    score_table(options, model, ScoringTask(answer, "have no prediction", width))
