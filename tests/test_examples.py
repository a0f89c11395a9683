"""Each example runs, and shows what it says that it shows."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from . import reference

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")

    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield run_example
    plt.close("all")


def test_demo(run, capsys):
    run("demo")
    printed = capsys.readouterr().out
    assert "versicolor" in printed and "left_to_right" in printed
    assert printed.count("rows a second") == 2


def test_messy_table(run):
    shown = run("messy_table")
    assert "bracket 24" in set(shown["X"].income[750:]) - set(shown["X"].income[:750])
    assert shown["report"].accuracy > 0.85


def test_paper_table(run):
    odds = run("paper_table")["odds"]
    assert odds.odds_ratio_low["conservatism"] > 2
    assert "conservatism:graduate" in odds.index
    assert Path("paper_table.png").exists()


def test_iris(run):
    report = run("iris")["report"]
    assert report.support.tolist() == [10, 10, 10]
    assert report.accuracy >= 0.9
    assert Path("iris.png").exists()


def test_hours_studied(run):
    shown = run("hours_studied")
    assert shown["summary"].p_value[1] < 0.001
    assert -shown["intercept"] / shown["slope"] == pytest.approx(4 / 1.5, abs=0.2)


@reference.needs_reference
def test_heart_disease(run):
    summary = run("heart_disease", reference.FOLDER / "saheart.csv")["model"].summary()
    assert summary.terms[4] == "famhist[Present]"
    assert summary.coef[[0, 4]].round(3).tolist() == [-4.130, 0.939]
    assert summary.std_err[[0, 4]].round(3).tolist() == [0.964, 0.225]


def test_scaling_and_noise(run):
    shown = run("scaling_and_noise")
    measured, stretched, standardized, noisy = shown["errors"].values()
    assert max(measured, standardized, shown["selection"].validation_error) < 0.07
    assert min(stretched, noisy) > 0.15
    assert not any(name.startswith("noise") for name in shown["selection"].features)


def test_outliers(run):
    least_squares, logistic = run("outliers")["errors"].values()
    assert least_squares[1] > 1.5 * least_squares[0]
    assert logistic[1] == logistic[0]


def test_polynomial_overfitting(run):
    selection = run("polynomial_overfitting")["selection"]
    assert selection.model.degree in (3, 5)
    assert selection.table["train_error"] == sorted(selection.table["train_error"], reverse=True)
    assert selection.table["validation_error"][-1] > 10 * selection.validation_error


def test_curse_of_dimensionality(run):
    edges = run("curse_of_dimensionality")["edges"]
    assert edges == pytest.approx({dimensions: 0.01 ** (1 / dimensions) for dimensions in edges}, abs=0.02)


def test_backend(run):
    one_fit, local_fits = run("backend")["losses"].values()
    assert local_fits < 0.8 * one_fit


def test_scorecard(run):
    shown = run("scorecard")
    slopes = dict(zip(shown["model"].terms_, shown["model"].coef_[0], strict=True))
    assert slopes["income"] < slopes["cards"] == 0 < slopes["late_payments"]
    assert shown["from_sql"].proba_True.tolist() == pytest.approx(
        shown["scored"].proba_True.tolist(), abs=1e-9
    )
    assert shown["scored"].query("prediction").reason_1.mode()[0] == "late_payments"


def test_service(run):
    shown = run("service")
    assert shown["own"][0] == {"row": 20_000, "name": "the new contract"}
    assert {shown["customers"][found["row"]] for found in shown["other"]} == {"globex"}
    assert shown["later"][:2] == shown["own"][1:]
