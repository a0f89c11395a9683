"""`--set formula=...`, in memory and streamed."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastclf

FIT = "fit --target chd -o m"


@pytest.fixture
def study(patients):
    """Also in study.csv and study.parquet. No model could take the column `note`."""
    table = patients.assign(ldl=patients.ldl.abs() + 0.5, ward=patients.age % 3 * 4 + 2)
    table["smoker"], table["note"] = np.arange(200) % 3 == 0, [None, "1", "2", "see above"] * 50
    table.to_csv("study.csv", index=False)
    table.to_parquet("study.parquet")
    return table


@pytest.mark.parametrize("data", ["study.csv", "study.parquet", "study.csv --stream"])
@pytest.mark.parametrize(
    "formula",
    [
        "log(ldl) * town + spline(age, df=3)",
        "C(ward, ref=6) + C(town, ref='Oslo') + smoker:age",
        ". - id - note - 1",
        "1",
    ],
)
def test_a_formula_gives_the_library_s_model(run, study, small_batches, data, formula):
    assert run(f"{FIT} {data} --set", f"formula={formula}") == (0, "", "")
    model = fastclf.load("m")
    expected = fastclf.LogisticRegression(formula=formula).fit(study.drop(columns="chd"), study.chd)
    assert model.terms_ == expected.terms_
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
    scores = pd.read_csv(io.StringIO(run("predict m study.csv --proba").out))
    np.testing.assert_allclose(scores.proba_yes, expected.predict_proba(study)[:, 1], rtol=1e-7)
    assert run("evaluate m study.parquet").out == f"{fastclf.evaluate(model, study, study.chd)}\n"
    assert run("summary m").status == 0


def test_a_formula_finds_its_columns_as_features_are_found(run, study):
    table = study.rename(columns=str.upper).rename_axis("visit")
    table.assign(DAY=pd.to_datetime(study.ward, unit="D")).to_parquet("t", index=True)
    assert run("fit t --target ldl --model linear -o m --set formula=age+visit+C(day)") == (0, "", "")
    assert fastclf.load("m").terms_ == [
        "age",
        "visit",
        "day[1970-01-07 00:00:00]",
        "day[1970-01-11 00:00:00]",
    ]


def test_a_column_of_true_and_false_may_go_on_with_other_numbers(run, study, small_batches):
    flags = study.smoker.astype(str).mask(study.index == 150, "2")
    study.assign(smoker=flags).to_csv("t.csv", index=False)
    assert run(f"{FIT} t.csv --set formula=smoker:age") == (0, "", "")
    assert fastclf.load("m").terms_ == ["smoker:age"]


def test_a_streamed_fit_says_when_its_knots_come_from_a_sample(run, study, monkeypatch):
    monkeypatch.setattr("fastclf._linear.logistic.streamed.KNOT_SAMPLE_ROWS", 100)
    assert run(f"{FIT} study.csv --stream --set formula=spline(age,3)").status == 0
    assert "a sample of the rows" in run("summary m").out


@pytest.mark.parametrize(
    ("command", "policy"),
    [(f"{FIT} --set formula=log(ldl)", "skip"), ("evaluate m", "skip"), ("predict m", "null")],
)
def test_a_cell_outside_a_function_s_domain_is_a_bad_cell(run, study, command, policy):
    assert run(f"{FIT} study.csv --set formula=log(ldl)").status == 0
    study.assign(ldl=study.ldl.mask(study.index == 7, 0)).to_csv("zero.csv", index=False)
    message = "zero.csv, row 8, column 'ldl', holds '0'. The formula's log(ldl) has no finite value"
    assert message in run(f"{command} study.csv zero.csv").err
    assert "1 of 400 rows" in run(f"{command} study.csv zero.csv --on-error {policy} --rejects bad.csv").err
    assert pd.read_csv("bad.csv").to_numpy()[:, :4].tolist() == [["zero.csv", 8, "ldl", 0]]


@pytest.mark.parametrize(
    "command", [f"{FIT} --set formula=age:ldl", f"{FIT} --set formula=age:ldl --stream", "evaluate m"]
)
def test_what_only_the_model_refuses_is_named_by_its_file_and_row(run, study, small_batches, command):
    assert run(f"{FIT} study.csv --set formula=age:ldl").status == 0
    Path("zoo.csv").write_text("age,ldl,chd\n1,,no\n1,1,no\n1e100,1e100,no\n")
    assert "zoo.csv, row 3, column 'age:ldl'" in run(f"{command} study.csv zoo.csv --on-error skip").err


@pytest.mark.parametrize(
    ("formula", "message"),
    [("age+lld", "Did you mean 'ldl'?"), ("age+chd", "cannot also be in the formula"), ("age+", "^")],
)
def test_a_mistake_in_a_formula_gets_a_message(run, study, formula, message):
    status, _, err = run(f"{FIT} study.csv --set formula={formula}")
    assert status == 1
    assert message in err
