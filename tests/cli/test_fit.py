"""`fit`, and the commands that report on its result."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastclf

FEATURES = ["age", "ldl", "town"]


@pytest.mark.parametrize(
    ("options", "name", "parameters", "target"),
    [
        ("--set penalty=none", "LogisticRegression", {"penalty": None}, "chd"),
        ("--set C=0.1 --set standardize=true", "LogisticRegression", {"C": 0.1, "standardize": True}, "town"),
        ("--model knn", "KNeighborsClassifierCV", {}, "chd"),
        ("--model knn --set n_neighbors=3", "KNeighborsClassifier", {"n_neighbors": 3}, "chd"),
        (
            "--model knn-regression --set n_neighbors=[1,9]",
            "KNeighborsRegressorCV",
            {"n_neighbors": [1, 9]},
            "ldl",
        ),
        ("--model linear --set degree=2", "LinearRegression", {"degree": 2}, "ldl"),
    ],
)
def test_the_commands_give_what_the_library_gives(
    run, patients, small_batches, options, name, parameters, target
):
    X, y = patients.drop(columns=["id", target]), patients[target]
    expected = getattr(fastclf, name)(**parameters).fit(X, y)
    assert run(f"fit patients.csv --target {target} --exclude id -o m {options}") == (0, "", "")
    model = fastclf.load("m")
    assert repr(model) == repr(expected)
    np.testing.assert_array_equal(model.predict(X), expected.predict(X))

    patients.to_parquet("test.parquet")
    assert run("evaluate m test.parquet") == (0, f"{fastclf.evaluate(expected, X, y)}\n", "")
    summary = run("summary m").out
    if hasattr(expected, "summary"):
        assert summary == f"{expected.summary()}\n\n{expected.term_tests()}\n"
    else:
        assert summary.startswith(f"{expected!r}\nTarget: {target}\n")
        assert ("validation error" in summary) == name.endswith("CV")


@pytest.mark.parametrize("settings", ["penalty=none", "standardize=true", "class_weight=balanced"])
@pytest.mark.parametrize("target", ["chd", "town"])
def test_a_streamed_fit_is_the_fit_in_memory(run, patients, small_batches, monkeypatch, target, settings):
    patients.sort_values(["town", "chd"]).to_csv("sorted.csv", index=False)  # a batch lacks some of each
    line = f"fit sorted.csv --target {target} --exclude id --set {settings}"
    assert run(f"{line} -o whole").status == 0
    monkeypatch.setattr("fastclf._cli.fit.STREAM_ABOVE_BYTES", 5000)
    monkeypatch.delattr("fastclf._cli.fit._fit_in_memory")
    assert run(f"{line} -o streamed") == (0, "", "")
    streamed, whole = fastclf.load("streamed").summary(), fastclf.load("whole").summary()
    assert list(streamed.terms) == list(whole.terms)
    np.testing.assert_allclose(streamed.coef, whole.coef, rtol=1e-8)
    np.testing.assert_allclose(streamed.std_err, whole.std_err, rtol=1e-8)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["-1", "+1"], [-1, 1]),
        (["2.0", "10"], [2, 10]),
        (["007", "7"], ["007", "7"]),
        (["False", "True"], ["False", "True"]),
        (["+", "-"], ["+", "-"]),
        (["<=50K", ">50K"], ["<=50K", ">50K"]),
    ],
)
def test_labels_keep_their_meaning(run, labels, classes):
    Path("t.csv").write_text("x,y\n" + "".join(f"{x},{labels[x % 2]}\n" for x in range(6)))
    assert run("fit t.csv --target y --model knn --set n_neighbors=1 -o m").status == 0
    assert fastclf.load("m").classes_.tolist() == classes
    assert run("predict m t.csv").out.split()[1:3] == [str(label) for label in classes]
    assert run("evaluate m t.csv").out.splitlines()[2].split() == ["error", "rate", "0.0000"]


def test_codes_are_numbers_unless_called_categories(run, patients):
    patients["ward"], patients["band"] = patients.age % 3, np.where(patients.age < 40, "18-39", "40+")
    patients.to_csv("wards.csv", index=False)
    patients.astype({"ward": str}).astype({"ward": "category"}).to_parquet("wards.parquet")

    def terms(arguments):
        assert run(f"fit {arguments} --target chd -o m").status == 0
        return fastclf.load("m").terms_

    assert terms("wards.csv --features ward") == ["ward"]
    assert terms("wards.csv --features ward --categorical ward") == ["ward[1]", "ward[2]"]
    assert terms("wards.parquet --features ward") == ["ward[1]", "ward[2]"]
    assert terms("wards.csv --features band --categorical band") == ["band[40+]"]


def test_an_array_s_columns_are_numbered(run, patients):
    X = patients[["age", "ldl"]].to_numpy()
    np.save("train.npy", np.column_stack([patients.chd == "yes", X]))
    np.save("new.npy", X)
    assert run("fit train.npy --target x0 -o m").status == 0
    expected = fastclf.LogisticRegression().fit(X, (patients.chd == "yes").astype(int)).predict(X)
    for data in ("train.npy", "new.npy"):
        assert run(f"predict m {data}").out.split()[1:] == list(map(str, expected))


@pytest.mark.parametrize("stream", ["", "--stream"])
def test_bad_rows_can_be_left_out(run, patients, stream):
    spoiled = patients.astype(str)
    spoiled.loc[3, ["ldl", "town"]], spoiled.loc[9, "chd"] = ["?", "Rome"], ""
    spoiled.to_csv("bad.csv", index=False)
    line = f"fit bad.csv --target chd --exclude id -o m {stream}"
    assert "row 4, column 'ldl', holds '?'" in run(line).err
    assert not Path("m").exists()
    assert run(f"{line} --on-error skip") == (
        0,
        "",
        "fastclf: 2 of 200 rows had a bad cell and were left out.\n",
    )
    good = patients.drop(index=[3, 9])
    expected = fastclf.LogisticRegression().fit(good[FEATURES], good.chd)
    np.testing.assert_allclose(fastclf.load("m").coef_, expected.coef_, rtol=1e-8)
    assert "on 198 rows" in run("evaluate m bad.csv --on-error skip").out


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_plain_line(run):
    Path("t.csv").write_text("x,y\n1,0\n2,0\n3,1\n4,1\n")
    status, _, err = run("fit t.csv --target y --set penalty=none -o m")
    assert status == 0
    assert err.startswith("fastclf: warning: ")
    assert err.count("\n") == 1


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("other", ["oslo", "Oslo.", "\N{FULLWIDTH LATIN CAPITAL LETTER O}slo"])
def test_levels_that_look_alike_are_pointed_out(run, other):
    Path("t.csv").write_text(f"town,y\nOslo,0\n{other},1\n", "utf-8")
    assert f"'town' holds both 'Oslo' and '{other}'" in run("fit t.csv --target y -o m").err


def test_labels_fitted_with_their_padding_are_still_recognised(run):
    Path("t.csv").write_text("x,y\n0, low\n1, high\n")
    table = pd.read_csv("t.csv")
    fastclf.save(fastclf.KNeighborsClassifier(1).fit(table[["x"]], table.y), "m")
    assert run("evaluate m t.csv --target y").out.splitlines()[2].split() == ["error", "rate", "0.0000"]


def test_a_model_saved_from_python_needs_its_target_named(run, patients):
    assert "Pass --target" in run("evaluate heart.fastclf patients.csv").err
    assert "error rate" in run("evaluate heart.fastclf patients.csv --target chd").out


def test_the_summary_of_a_model_without_statistics_lists_its_coefficients(run, patients):
    model = fastclf.RidgeClassifier().fit(patients[FEATURES], patients.chd)
    fastclf.save(model, "m")
    assert run("summary m").out.splitlines()[-1].split() == ["town[Évry]", f"{model.coef_.flat[-1]:.4g}"]
    expected = fastclf.evaluate(model, patients, patients.chd)
    assert run("evaluate m patients.csv --target chd").out == f"{expected}\n"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("patients.csv", 2, "required: --target"),
        ("patients.csv --target chd --set C", 2, "NAME=VALUE"),
        ("patients.csv --target chd --set c=1", 1, "Invalid parameter 'c'"),
        ("patients.csv --target chd --set C=high", 1, "'C' parameter"),
        ("patients.csv --target cdh", 1, "no column 'cdh'"),
        ("patients.csv --target chd --features age,chd", 1, "cannot also be"),
        ("patients.csv --target ldl", 1, "fit a regression model"),
        ("patients.csv --target chd --model linear", 1, "not a number"),
        ("patients.csv --target chd --model knn --stream", 1, "--stream is for"),
        ("names.csv --target y", 1, "more than 1,000 distinct values.* --exclude"),
        ("dates.parquet --target y", 1, "holds timestamp.* --exclude"),
        ("header.csv --target y", 1, "has no rows"),
    ],
)
def test_a_mistake_gets_a_message_and_loses_nothing(run, patients, arguments, status, message):
    pd.DataFrame({"name": [f"p{row}" for row in range(1200)], "y": 1}).to_csv("names.csv", index=False)
    pd.DataFrame({"day": pd.date_range("2020", periods=2), "y": [0, 1]}).to_parquet("dates.parquet")
    Path("header.csv").write_text("x,y\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(f"fit {arguments} -o heart.fastclf")
    assert result.status == status
    assert re.search(message, result.err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_true_and_false_are_the_same_classes_in_any_file(run, patients):
    table = patients.assign(chd=patients.chd == "yes").drop(columns="id")
    table.to_csv("flags.csv", index=False)
    table.to_parquet("flags.parquet")
    table.assign(chd=table.chd.map({True: "TRUE", False: "FALSE"})).to_csv("loud.csv", index=False)
    assert run("fit flags.csv --target chd -o m").status == 0
    reports = {run(f"evaluate m {name}") for name in ("flags.csv", "flags.parquet", "loud.csv")}
    assert [report.status for report in reports] == [0]


@pytest.mark.parametrize("column", ["town", "chd"])
def test_a_mark_for_missing_among_text_is_pointed_out(run, patients, column):
    patients.loc[7, column] = "NA"
    patients.to_csv("gaps.csv", index=False)
    with warnings.catch_warnings(action="default"):
        result = run("fit gaps.csv --target chd --exclude id -o m")
    assert result.status == 0
    assert f"Column '{column}' holds 'NA'" in result.err


def test_a_parquet_category_keeps_its_order(run, patients):
    towns = pd.Categorical(patients.town, ["Oslo", "unused", "Évry", "Köln"])
    patients.assign(town=towns).to_parquet("ordered.parquet")
    assert run("fit ordered.parquet --target chd --features town -o m").status == 0
    assert fastclf.load("m").terms_ == ["town[Évry]", "town[Köln]"]
