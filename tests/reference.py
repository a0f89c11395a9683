"""Public data sets with values from R, statsmodels and NIST, from the folder that FASTCLF_DATA names."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(os.environ["FASTCLF_DATA"], "reference").resolve() if os.environ.get("FASTCLF_DATA") else None
needs_reference = pytest.mark.skipif(FOLDER is None, reason="FASTCLF_DATA does not name the reference data")


def cases(*models):
    """pytest parameters: the cases of these kinds, or one skip when the data is not there."""
    if FOLDER is None:
        return [pytest.param(None, marks=needs_reference)]
    listed = json.loads((FOLDER / "reference.json").read_text())["cases"]
    return [pytest.param(case, id=case["name"]) for case in listed if case["model"] in models]


def table(file):
    return pd.read_csv(FOLDER / file)
