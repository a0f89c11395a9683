"""`fastclf predict`."""

import argparse

from fastclf._engines.arrow import arrays
from fastclf._engines.scoring import Scorer, Scores, has_probabilities
from fastclf._io.model_file import SavedModel, read_model
from fastclf._linear.linear_model import refuse_offset

from .pipeline import ScoringTask, score_table


def read_predictor(options: argparse.Namespace) -> SavedModel:
    """With `--threshold` in the place of the model's own."""
    saved = read_model(options.model)
    model = saved.model
    if not hasattr(model, "predict"):
        hint = " Use 'fastclf neighbors'." if hasattr(model, "kneighbors") else ""
        raise ValueError(f"{options.model} holds a {type(model).__name__}, which makes no predictions.{hint}")
    refuse_offset(model, "a file of features")
    if options.threshold is not None:
        if not (has_probabilities(model) and len(model.classes_) == 2):
            raise ValueError(
                f"--threshold needs a classifier of two classes with probabilities, not {model!r}."
            )
        model.threshold = options.threshold
    return saved


def run(options: argparse.Namespace) -> None:
    model = read_predictor(options).model
    if options.proba and not has_probabilities(model):
        raise ValueError(f"--proba needs a classifier with probabilities and one output, not {model!r}.")
    scorer = Scorer(model, proba=options.proba, reasons=options.reasons)
    task = ScoringTask(
        lambda X: arrays(Scores(scorer.answer(X), None)), "have no prediction", len(scorer.names)
    )
    score_table(options, scorer.model, task)
