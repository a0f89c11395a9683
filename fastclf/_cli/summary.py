"""`fastclf summary`."""

import argparse
import textwrap
from typing import Any

import numpy as np

from fastclf._core.printing import Table
from fastclf._data.design.design import design_of
from fastclf._io.model_file import read_model


def _description(model: Any, target: str | None) -> str:
    """For a model without a table of statistics."""
    facts = {
        "Target": target,
        "Classes": ", ".join(map(str, getattr(model, "classes_", ()))),
        "Features": textwrap.shorten(", ".join(design_of(model).encoding.terms), 500, placeholder=" ..."),
        "Training rows": getattr(model, "n_samples_fit_", None),
        "Chosen k": getattr(model, "n_neighbors_", None),
    }
    parts = ["\n".join([repr(model), *(f"{name}: {value}" for name, value in facts.items() if value)])]
    if hasattr(model, "candidates_"):
        errors = {"validation error": model.cv_errors_, "training error": model.train_errors_}
        parts.append(repr(Table({"k": model.candidates_, **errors})))
    if hasattr(model, "coef_"):
        rows = model.coef_.reshape(-1, len(model.terms_))
        intercepts = np.broadcast_to(model.intercept_, len(rows))
        columns = {
            "coef" if len(rows) == 1 else f"coef {output}": [intercept, *row]
            for output, (intercept, row) in enumerate(zip(intercepts, rows, strict=True))
        }
        parts.append(repr(Table({"term": ["intercept", *model.terms_], **columns})))
    return "\n\n".join(parts)


def run(options: argparse.Namespace) -> None:
    model, target = read_model(options.model)
    try:
        print(model.summary())
    except (AttributeError, ValueError):  # it has no statistics
        print(_description(model, target))
        return
    try:
        tests = model.term_tests()
    except (AttributeError, ValueError):  # it has many fits, or no standard errors
        return
    if len(tests.terms):
        print(f"\n{tests}")
