"""Seeded combinations of a fit's options. Every statistic equals a direct computation, or refuses."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln, softmax
from scipy.stats import chi2

import fastclf
from fastclf import LogisticRegression

N = 400
CLOSE = {"rtol": 2e-5, "atol": 2e-7}


class Case:
    """A fitted model, and its twin in NumPy: coefficients against the first class, on a matrix made here."""

    def __init__(self, seed, path):
        rng = np.random.default_rng(seed)

        def maybe(value, chance=0.3):
            return value if rng.random() < chance else None

        self.classes, self.missing = rng.choice([2, 2, 3]), rng.choice(["raise", "impute", "drop"])
        self.has_formula, self.C = rng.random() < 0.4, rng.choice([np.inf, np.inf, 20.0])
        is_binary = self.classes == 2
        X = pd.DataFrame(
            {"a": rng.normal(50, 10, N), "b": rng.normal(size=N), "g": rng.choice(list("uvw"), N)}
        )
        signal = np.outer((X.a - 50) / 20 - X.b / 2, np.arange(self.classes))
        offset = maybe(rng.normal(size=(N, self.classes)) / 3)
        y = (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
        trials = maybe(rng.integers(1, 6, N), 0.25 * is_binary)
        if trials is not None:
            y = rng.binomial(trials, softmax(signal, axis=1)[:, 1])
        if self.missing != "raise":
            X["a"] = X.a.mask(rng.random(N) < 0.15)
        clusters, weights = (
            maybe(rng.integers(40, size=(N, rng.choice([1, 2])))),
            maybe(rng.integers(1, 4, N), 0.4),
        )
        leveraged = ["HC2", "HC3"] * (bool(is_binary) and clusters is None)
        self.covariance = rng.choice(["hessian"] * 4 + ["HC0", "HC1", "sampling", *leveraged])
        self.class_weight = maybe({1: 2.5}, 0.25 * (trials is None))
        self.is_bounded, self.standardize = is_binary and rng.random() < 0.25, bool(rng.random() < 0.4)
        self.factor = maybe(0.0, 0.4 * np.isfinite(self.C))
        self.given = {"sample_weight": weights, "trials": trials}
        self.given["offset"] = None if offset is None else offset[:, 1] if is_binary else offset
        self.X, self.y = X, y
        model = LogisticRegression(
            C=self.C,
            covariance=self.covariance,
            class_weight=self.class_weight,
            missing=self.missing,
            standardize=self.standardize,
            formula="a + b + g + b:g" if self.has_formula else None,
            bounds={"b": (0.1, None)} if self.is_bounded else None,
            penalty_factor=None if self.factor is None else {"g": self.factor},
        ).fit(X, y, clusters=clusters, **self.given)
        if (how := rng.choice(["as it is", "file", "pickle"])) == "file":
            fastclf.save(model, path)
            model = fastclf.load(path)
        self.model = pickle.loads(pickle.dumps(model)) if how == "pickle" else model

        kept = X.a.notna().to_numpy() | (self.missing != "drop")
        self.rows, n = X[kept], kept.sum()
        self.w, self.t = (np.ones(n) if each is None else 1.0 * each[kept] for each in (weights, trials))
        self.Y = (
            np.eye(self.classes)[y[kept]]
            if trials is None
            else np.column_stack([1 - y / trials, y / trials])[kept]
        )
        self.f = self.t * (1 if self.class_weight is None else 1 + 1.5 * self.Y[:, 1])
        self.offset = 0 if offset is None else offset[kept] * ([0, 1] if is_binary else 1)
        self.clusters = None if clusters is None else clusters[kept]
        has_a = self.rows.a.notna()
        self.fill = np.average(self.rows.a[has_a], weights=(self.w * self.t)[has_a])
        self.Z = self.matrix(self.rows)
        self.solve()

    def matrix(self, rows):
        v, w = 1.0 * (rows.g == "v"), 1.0 * (rows.g == "w")
        columns = {
            "intercept": 1 + 0 * v,
            "a": rows.a.fillna(self.fill),
            "a[missing]": rows.a.isna(),
            "b": rows.b,
        }
        columns |= {"g[v]": v, "g[w]": w, "b:g[v]": rows.b * v, "b:g[w]": rows.b * w}
        return np.column_stack([columns[term] for term in ["intercept", *self.model.terms_]]).astype(float)

    def p(self, theta, rows=None):
        Z = self.Z if rows is None else self.matrix(rows)
        return softmax(
            np.pad(Z @ theta.reshape(self.classes - 1, -1).T, ((0, 0), (1, 0))) + self.offset, axis=1
        )

    def solve(self):
        Z, K, self.terms = self.Z, self.classes - 1, ["intercept", *self.model.terms_]
        mass = self.w * self.t
        scale = np.sqrt(np.average((Z - np.average(Z, 0, mass)) ** 2, 0, mass)) if self.standardize else 1
        is_indicator = np.array([term in ("a[missing]", "g[v]", "g[w]") for term in self.terms])
        ridge = np.where(is_indicator, 1, scale) ** 2 / self.C * (np.arange(Z.shape[1]) > 0)
        ridge[[term in ("g[v]", "g[w]") for term in self.terms]] *= 1 if self.factor is None else 0
        self.ridge = np.kron(np.eye(K) - (K > 1) / self.classes, np.diag(ridge))
        self.is_free, theta = np.ones(K * Z.shape[1], bool), np.zeros(K * Z.shape[1])
        if self.is_bounded:  # the true slope is far below it
            self.is_free[self.terms.index("b")], theta[self.terms.index("b")] = False, 0.1
        free = np.ix_(self.is_free, self.is_free)
        for _ in range(12):
            p = self.p(theta)[:, 1:]
            self.scores = ((p - self.Y[:, 1:])[:, :, None] * Z[:, None]).reshape(len(Z), -1)
            bend = p[:, :, None] * (np.eye(K) - p[:, None]) * (self.w * self.f)[:, None, None]
            hessian = np.einsum("ikl,ia,ib->kalb", bend, Z, Z).reshape(len(theta), -1) + self.ridge
            self.bread = np.zeros(hessian.shape)
            self.bread[free] = np.linalg.inv(hessian[free])
            theta = theta - self.bread @ ((self.w * self.f) @ self.scores + self.ridge @ theta)
        self.theta, self.cov = theta, self.bread
        self.unit_leverage = (
            p[:, 0]
            * (1 - p[:, 0])
            * self.f
            * np.einsum("ia,ab,ib->i", Z, self.bread[: Z.shape[1], : Z.shape[1]], Z)
        )
        self.n = len(Z) if self.covariance == "sampling" else self.w.sum()
        self.is_robust = (
            self.covariance != "hessian" or self.clusters is not None or self.class_weight is not None
        )
        if self.is_robust:
            self.cov = self.bread @ self.meat() @ self.bread
        self.shift = self.bread @ self.ridge @ theta

    def meat(self):
        scores = self.scores * self.f[:, None]
        if self.clusters is not None:
            ways = (
                [*self.clusters.T, self.clusters @ [100, 1]]
                if self.clusters.shape[1] == 2
                else self.clusters.T
            )
            sums = [pd.DataFrame(scores * self.w[:, None]).groupby(way).sum().to_numpy() for way in ways]
            return sum(
                sign * s.T @ s * len(s) / (len(s) - 1) for s, sign in zip(sums, [1, 1, -1], strict=False)
            )
        scores /= (1 - self.unit_leverage[:, None]) ** {"HC2": 0.5, "HC3": 1}.get(self.covariance, 0)
        lost = {"HC1": self.is_free.sum(), "sampling": 1, "hessian": 1}.get(self.covariance, 0)
        weights = self.w ** (2 if self.covariance == "sampling" else 1)
        return (scores.T * weights) @ scores * self.n / (self.n - lost)

    def delta(self, function):
        """A function of the coefficients, and its standard error."""
        steps = 1e-5 * np.eye(len(self.theta)) / np.tile(abs(self.Z).max(axis=0), self.classes - 1)
        slopes = np.array(
            [(function(self.theta + h) - function(self.theta - h)) / (2 * h.sum()) for h in steps]
        )
        with np.errstate(invalid="ignore"):
            return function(self.theta), np.sqrt(np.einsum("a...,ab,b...->...", slopes, self.cov, slopes))

    def mean(self, theta, **changes):
        return np.average(self.p(theta, self.rows.assign(**changes)), 0, self.w)[
            1 if self.classes == 2 else slice(None)
        ]

    @property
    def averaged_over(self):
        return {name: self.given[name] for name in ("sample_weight", "offset")}


@pytest.fixture(scope="module", params=range(60))
def case(request, tmp_path_factory):
    return Case(request.param, tmp_path_factory.mktemp("case") / "model.fastclf")


def test_the_summary(case):
    summary, std_err = case.model.summary(), np.where(case.is_free, np.sqrt(abs(case.cov.diagonal())), np.nan)
    assert_allclose(summary.coef.ravel(), case.theta, **CLOSE)
    assert_allclose(summary.std_err.ravel(), std_err, **CLOSE)
    assert_allclose(
        summary.covariance / np.outer(std_err, std_err), case.cov / np.outer(std_err, std_err), atol=1e-5
    )
    assert_allclose(
        summary.z.ravel(), np.where(abs(case.shift) > std_err / 2, np.nan, case.theta / std_err), **CLOSE
    )
    assert (summary.n, summary.n_dropped) == (case.n, N - len(case.Z))
    is_likelihood = np.isinf(case.C) and not case.is_robust and not case.is_bounded
    assert np.isnan(summary.lr_p_value) != is_likelihood
    if case.class_weight is not None or case.covariance == "sampling":
        assert np.isnan(summary.aic)
    elif np.isinf(case.C):
        counts = case.Y * case.t[:, None]
        by_row = (counts * np.log(case.p(case.theta)) - gammaln(1 + counts)).sum(axis=1) + gammaln(1 + case.t)
        assert_allclose(summary.aic, 2 * case.is_free.sum() - 2 * case.w @ by_row)


def test_whole_terms_and_contrasts(case):
    levels = np.flatnonzero(np.tile(np.isin(case.terms, ["g[v]", "g[w]"]), case.classes - 1))
    tests, among = case.model.term_tests(), case.cov[np.ix_(levels, levels)]
    statistic = case.theta[levels] @ np.linalg.solve(among, case.theta[levels])
    assert_allclose(tests.p_value[list(tests.terms).index("g")], chi2.sf(statistic, len(levels)), **CLOSE)
    contrast = case.model.contrast({"g[w]": 1, "g[v]": -1})
    estimate, std_err = case.delta(lambda theta: theta[levels[1::2]] - theta[levels[::2]])
    assert_allclose([np.ravel(contrast.estimate), np.ravel(contrast.std_err)], [estimate, std_err], **CLOSE)


def test_effects_and_adjusted_predictions(case):
    effects, a = case.model.marginal_effects(case.X, **case.averaged_over), case.rows.a
    expected = {
        "a": lambda theta: (case.mean(theta, a=a + 0.01) - case.mean(theta, a=a - 0.01)) / 0.02,
        "g[w]": lambda theta: case.mean(theta, g="w") - case.mean(theta, g="u"),
        "a[missing]": lambda theta: case.mean(theta, a=np.nan) - case.mean(theta, a=case.fill),
    }
    for term in expected.keys() & set(case.terms):
        at = list(effects.terms).index(term)
        assert_allclose(
            [effects.effect[..., at], effects.std_err[..., at]], case.delta(expected[term]), **CLOSE
        )
    ratio = case.model.average_predictions(case.X, {"g": ["u", "v"]}, compare="ratio", **case.averaged_over)
    wanted = case.delta(lambda theta: case.mean(theta, g="v") / case.mean(theta, g="u"))
    assert_allclose([ratio.estimate[..., 0], ratio.std_err[..., 0]], wanted, **CLOSE)


def test_figures_for_each_row(case):
    if case.classes > 2:
        with pytest.raises(ValueError, match="two classes"):
            case.model.predict_interval(case.rows)
        return
    offset = None if case.given["offset"] is None else case.offset[:, 1]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        limits = case.model.predict_interval(case.rows, offset=offset)
    log_odds, std_err = case.delta(lambda theta: np.diff(np.log(case.p(theta)))[:, 0])
    std_err[abs(case.Z @ case.shift) > std_err / 2] = np.nan
    assert_allclose(
        np.log(limits[:, 1] / (1 - limits[:, 1])), log_odds + 1.959964 * std_err, rtol=1e-4, atol=1e-5
    )
    diagnostics, p = case.model.diagnostics(case.X, case.y, **case.given), case.p(case.theta)[:, 1]
    assert_allclose(diagnostics.rows, case.rows.index)
    assert_allclose(diagnostics.leverage, case.unit_leverage * case.w, **CLOSE)
    assert_allclose(
        diagnostics.pearson_residual, (case.Y[:, 1] - p) * np.sqrt(case.w * case.f / p / (1 - p)), **CLOSE
    )


def test_what_is_refused(case):
    model = case.model
    if case.given["offset"] is not None:
        for call in (model.predict, model.predict_proba, model.decision_function, model.marginal_effects):
            with pytest.raises(ValueError, match=r"offset=0|sample_weight="):
                call(case.rows)
    if case.is_robust or case.is_bounded or np.isfinite(case.C):
        with pytest.raises(ValueError, match=r"[pP]rofile interval"):
            model.profile_intervals(case.X, case.y, **case.given)
    elif case.classes == 2:
        wald, profile = model.summary(), model.profile_intervals(case.X, case.y, **case.given)
        assert (abs(profile - wald.conf_int) < 0.3 * wald.std_err[:, None]).all()
    if case.covariance == "sampling" and case.given["sample_weight"] is not None:
        with pytest.raises(ValueError, match="sample_weight="):
            model.marginal_effects(case.X, offset=case.given["offset"])
