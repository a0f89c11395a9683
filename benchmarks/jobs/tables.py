"""Logistic regression on a data frame with categories: the fit, and predictions for all rows or for one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import machine
from ..data import Data, count_text, scaled_rows
from . import Job, Run
from .linear import CHECKED_PREDICTIONS, PEER_TOLERANCE, differences, fit_faults, theta_of

LEVEL_DECAY = 0.7  # a level's share of the rows falls as its rank to this power
FITTED_ROWS = 50_000  # of a model whose predictions are timed


@dataclass(frozen=True)
class Table:
    """A pandas frame of normal numbers and categories, with y from a logistic model. Every level occurs."""

    rows: int
    numbers: int
    levels: tuple[int, ...]

    def load(self, scale: float) -> Data:
        import pandas as pd

        rng, rows = np.random.default_rng(0), scaled_rows(self.rows, scale)
        numbers = rng.standard_normal((self.numbers, rows))
        columns: dict[str, Any] = {f"x{j}": column for j, column in enumerate(numbers)}
        scores = rng.normal(0, 0.3, self.numbers) @ numbers - 0.5
        for c, count in enumerate(self.levels):
            count = max(2, round(count * min(1, scale)))  # so that rare levels keep their number of rows
            shares = np.arange(1, count + 1) ** -LEVEL_DECAY
            codes = np.append(np.arange(count), rng.choice(count, rows - count, p=shares / shares.sum()))
            columns[f"c{c}"] = pd.Categorical.from_codes(codes, [f"level {k:05}" for k in range(count)])
            scores += rng.normal(0, 0.4, count)[codes]
        return Data(pd.DataFrame(columns), (rng.logistic(size=rows) < scores).astype(np.int64))

    def __str__(self) -> str:
        levels = ", ".join(map(str, self.levels))
        return f"frame of {count_text(self.rows)} rows, {self.numbers} numbers, categories of {levels} levels"


def _split(frame: Any) -> tuple[list[str], list[str]]:
    """The names of the numeric columns, which come first, and of the categories."""
    categories = list(frame.select_dtypes("category"))
    return [name for name in frame if name not in categories], categories


def _one_hot(frame: Any) -> Any:
    from scipy import sparse

    numeric, categories = _split(frame)
    indicators = [
        sparse.eye_array(len(column.categories), format="csr")[column.codes.to_numpy()][:, 1:]
        for column in (frame[name].cat for name in categories)
    ]
    return sparse.hstack([sparse.csr_array(frame[numeric].to_numpy()), *indicators], format="csr")


def _peer_model(name: str, frame: Any, alpha: float) -> Any:
    """`alpha` is the L2 penalty for each row."""
    if name == "glum":
        from glum import GeneralizedLinearRegressor

        return GeneralizedLinearRegressor(
            family="binomial", alpha=alpha, l1_ratio=0, drop_first=True, gradient_tol=PEER_TOLERANCE
        )
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    (numeric, categories), C = _split(frame), 1 / (alpha * len(frame)) if alpha else np.inf
    return make_pipeline(
        make_column_transformer(("passthrough", numeric), (OneHotEncoder(drop="first"), categories)),
        LogisticRegression(C=C, solver="newton-cholesky", tol=PEER_TOLERANCE),
    )


def _peer_theta(name: str, model: Any) -> np.ndarray:
    return theta_of(model if name == "glum" else model[-1])


@dataclass(frozen=True)
class _TableJob(Job):
    def limit(self, data: Data) -> machine.Limit | None:
        return machine.one_read(np.ones(sum(data.X[name].array.nbytes for name in data.X) // 8))


@dataclass(frozen=True)
class TableFit(_TableJob):
    """One fit without a penalty. Our time includes `summary()`."""

    leaner_than = "glum"

    def __str__(self) -> str:
        return str(self.source)

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression

        def run() -> list[np.ndarray]:
            model = LogisticRegression(penalty=None, **options).fit(data.X, data.y)
            model.summary()
            return [theta_of(model)]

        return run

    def peer(self, name: str, data: Data) -> Run:
        model = _peer_model(name, data.X, 0)
        return lambda: [_peer_theta(name, model.fit(data.X, data.y))]

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        return fit_faults(Data(_one_hot(data.X), data.y), digests, [(0, 0)])


@dataclass(frozen=True)
class TableProbabilities(_TableJob):
    """`predict_proba` with its checks of the input, by a model fitted beforehand on the first rows.

    `form` is "frame" for all rows. For the first row alone it is "row", a frame; or "record", which is a
    dict for fastclf and still a frame for the peers, which take no dict.
    """

    form: str = "frame"

    def __str__(self) -> str:
        what = {"frame": "", "row": " of one row as a frame", "record": " of one row as a dict"}[self.form]
        return f"{self.source}, predict_proba{what}"

    def _rows(self, data: Data) -> Any:
        return data.X if self.form == "frame" else data.X[:1].copy()

    def ours(self, data: Data, **options: Any) -> Run:
        from fastclf import LogisticRegression

        model = LogisticRegression(**options).fit(data.X[:FITTED_ROWS], data.y[:FITTED_ROWS])
        rows = data.X[:1].to_dict("records")[0] if self.form == "record" else self._rows(data)
        theta = theta_of(model)[0]
        return lambda: (theta, model.predict_proba(rows))

    def peer(self, name: str, data: Data) -> Run:
        X, y, rows = data.X[:FITTED_ROWS], data.y[:FITTED_ROWS], self._rows(data)
        model = _peer_model(name, X, 1 / len(y)).fit(X, y)
        theta, predict = _peer_theta(name, model)[0], model.predict if name == "glum" else model.predict_proba
        return lambda: (theta, predict(rows))

    def digest(self, answer: Any) -> Any:
        theta, probabilities = answer
        return theta, probabilities.reshape(len(probabilities), -1)[CHECKED_PREDICTIONS, -1]

    def faults(self, data: Data, digests: dict[str, Any]) -> dict[str, str]:
        X = _one_hot(self._rows(data)[CHECKED_PREDICTIONS])
        expected = {name: 1 / (1 + np.exp(-theta[0] - X @ theta[1:])) for name, (theta, _) in digests.items()}
        return differences({name: found for name, (_, found) in digests.items()}, expected, "probabilities")

    def limit(self, data: Data) -> machine.Limit | None:
        return super().limit(Data(self._rows(data)))
