"""Gaps, new levels, rejects, thresholds, weights and lists: the command line gives what the library gives."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastclf

FEATURES = ["age", "ldl", "town"]
FIT = "fit --target chd --exclude id -o m"


def table_of(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out), converters={"proba_yes": lambda cell: float(cell or "nan")})


@pytest.fixture
def gappy(patients):
    """Also in gappy.csv and gappy.parquet. The first batches have no gap, and Riga has two rows."""
    table = patients.astype({"age": float})
    table.loc[[70, 130], "age"], table.loc[[130, 180], "town"], table.loc[[5, 190], "town"] = (
        None,
        None,
        "Riga",
    )
    table.to_csv("gappy.csv", index=False)
    table.to_parquet("gappy.parquet")
    return table


@pytest.mark.parametrize("data", ["gappy.csv", "gappy.parquet"])
@pytest.mark.parametrize("stream", ["", "--stream"])
@pytest.mark.parametrize(
    "settings", [{"missing": "impute", "unknown": "average", "min_level_count": 3}, {"missing": "drop"}]
)
def test_a_fit_follows_the_model_s_policies(run, gappy, small_batches, data, stream, settings):
    options = " ".join(f"--set {name}={value}" for name, value in settings.items())
    assert run(f"{FIT} {data} {stream} {options}") == (0, "", "")
    model, expected = (
        fastclf.load("m"),
        fastclf.LogisticRegression(**settings).fit(gappy[FEATURES], gappy.chd),
    )
    assert (model.terms_, model.summary().n) == (expected.terms_, expected.summary().n)
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-7)


@pytest.mark.parametrize("stream", ["", "--stream"])
@pytest.mark.parametrize("labels", [[3, 7], [False, True], ["no", "yes"]])
def test_dropping_leaves_out_rows_without_a_target(run, patients, small_batches, stream, labels):
    y = pa.array([labels[chd == "yes"] for chd in patients.chd], mask=np.arange(200) % 50 == 9)
    pq.write_table(pa.table({"age": patients.age, "y": y}), "t")
    assert run(f"fit t --target y --set missing=drop -o m {stream}") == (0, "", "")
    assert repr(fastclf.load("m").classes_.tolist()) == repr(labels)
    assert fastclf.load("m").summary().n == 196
    assert "--on-error skip" in run(f"fit t --target y --set missing=impute -o m {stream}").err


@pytest.mark.parametrize("kind", [fastclf.LogisticRegression, fastclf.KNeighborsClassifier])
def test_scoring_fills_gaps_and_averages_new_levels_but_refuses_bad_cells(run, gappy, small_batches, kind):
    model = kind(missing="impute", unknown="average").fit(gappy[FEATURES], gappy.chd)
    fastclf.save(model, "m")
    gappy.loc[9, "town"], gappy.loc[10, "ldl"] = "Rome", None
    gappy.to_csv("new.csv", index=False)
    np.testing.assert_array_equal(
        table_of(run("predict m new.csv --proba")).proba_yes, model.predict_proba(gappy)[:, 1]
    )
    assert run("evaluate m new.csv --target chd").out == f"{fastclf.evaluate(model, gappy, gappy.chd)}\n"
    for cell in ("high", "4,5", "inf", "9007199254740993"):
        spoiled = gappy.astype({"ldl": object})
        spoiled.loc[11, "ldl"] = cell
        spoiled.to_csv("bad.csv", index=False)
        assert "row 12, column 'ldl'" in run("predict m bad.csv").err
        assert table_of(run("predict m bad.csv --on-error null")).prediction.isna().sum() == 1


@pytest.mark.parametrize("levels", [[True, False], [1, 2], [0.5, 1.5]])
def test_a_new_level_among_numbers_is_averaged(run, levels):
    X = pd.DataFrame({"code": pd.Categorical(levels * 2)})
    fastclf.save(fastclf.LinearRegression(unknown="average").fit(X, [1, 3, 1, 3]), "m")
    Path("t.csv").write_text(f"code\n{levels[1]}\n9\nword\n")
    np.testing.assert_allclose(table_of(run("predict m t.csv")).prediction, [3, 2, 2])


def test_a_declared_level_without_rows_is_scored(run, patients):
    patients.assign(town=pd.Categorical(patients.town, ["Oslo", "Rome", "Évry", "Köln"])).to_parquet("t")
    assert run(f"{FIT} t").status == 0
    patients.assign(town="Rome").to_csv("new.csv")
    assert len(table_of(run("predict m new.csv"))) == 200


def test_each_refusal_names_its_hint(run, gappy):
    assert "--set missing=impute" in run(f"{FIT} gappy.csv").err
    assert "--set unknown=average" in run("predict heart.fastclf gappy.csv").err
    gappy.replace("Riga", "Oslo").to_csv("gappy.csv", index=False)
    assert "--set missing=impute" in run("predict heart.fastclf gappy.csv").err
    names = [f"p{row}" if row < 1500 else "common" for row in range(2000)]
    pd.DataFrame({"name": names, "y": np.arange(2000) % 2}).to_csv("names.csv", index=False)
    assert "--set min_level_count" in run("fit names.csv --target y -o m").err
    assert run("fit names.csv --target y -o m --set min_level_count=5") == (0, "", "")
    assert fastclf.load("m").terms_ == ["name[other]"]


@pytest.mark.parametrize("data", ["marked.csv", "marked.parquet"])
def test_marks_for_gaps(run, gappy, data):
    gappy.loc[20, "chd"] = None
    marked = gappy.fillna({"age": -999, "town": " unknown", "chd": "?"})
    marked.to_csv("marked.csv", index=False)
    marked.to_parquet("marked.parquet")
    assert run(f"{FIT} {data} --na -999 --na unknown --na ? --set missing=impute --on-error skip").status == 0
    known = gappy.drop(index=20)
    expected = fastclf.LogisticRegression(missing="impute").fit(known[FEATURES], known.chd)
    scores = table_of(run(f"predict m {data} --na -999 --na unknown --proba --keep age"))
    np.testing.assert_allclose(scores.proba_yes, expected.predict_proba(gappy)[:, 1])
    assert scores.age[70] == -999


@pytest.mark.parametrize(
    "command",
    [
        "predict heart.fastclf --on-error null",
        "evaluate heart.fastclf --target chd --on-error skip",
        f"{FIT} --on-error skip",
        f"{FIT} --on-error skip --stream",
    ],
)
def test_rejects_list_each_bad_cell_once(run, patients, small_batches, command):
    spoiled = patients.astype(str)
    spoiled.loc[3, ["age", "ldl"]], spoiled.loc[170, "town"] = ["=1+1", "4,5"], ""
    spoiled[:100].to_csv("a.csv", index=False)
    spoiled[100:].to_csv("b.csv", index=False)
    assert "2 of 200 rows" in run(f"{command} a.csv b.csv --rejects bad.csv").err
    rejects = pd.read_csv("bad.csv", keep_default_na=False)
    assert list(rejects) == ["file", "row", "column", "value", "reason"]
    assert rejects.to_numpy()[:, :4].tolist() == [
        ["a.csv", 4, "age", "'=1+1"],
        ["a.csv", 4, "ldl", "4,5"],
        ["b.csv", 71, "town", ""],
    ]
    for reason, words in zip(rejects.reason, ["not a number", "--decimal", "missing"], strict=True):
        assert words in reason

    Path("b.csv").write_text("id,age\n1,2\n")
    earlier = Path("bad.csv").read_bytes()
    assert run(f"{command} a.csv b.csv --rejects bad.csv").status == 1
    assert Path("bad.csv").read_bytes() == earlier
    assert run(f"{command} patients.csv --rejects bad.parquet").status == 0
    assert pd.read_parquet("bad.parquet").shape == (0, 5)


def test_rejects_include_what_only_the_model_refuses(run):
    fastclf.save(fastclf.LinearRegression(degree=4).fit(np.arange(9.0)[:, None], np.arange(9.0)), "m")
    np.save("x.npy", [1e100, 2, np.nan, 1e100, 3, 1e100])
    scores = table_of(run("predict m x.npy --on-error null --rejects bad.csv")).prediction
    np.testing.assert_allclose(scores, [np.nan, 2, np.nan, np.nan, 3, np.nan])
    assert pd.read_csv("bad.csv").row.tolist() == [1, 3, 4, 6]


@pytest.mark.parametrize("kind", [fastclf.LogisticRegression, fastclf.KNeighborsClassifier])
@pytest.mark.parametrize("proba", ["", "--proba"])
def test_a_threshold_is_the_option_s_or_else_the_model_s(run, patients, kind, proba):
    model = kind(threshold=0.8).fit(patients[FEATURES], patients.chd)
    fastclf.save(model, "m")
    for option, threshold in (("", 0.8), ("--threshold 0.2", 0.2)):
        expected = np.where(model.predict_proba(patients)[:, 1] > threshold, "yes", "no")
        assert (
            table_of(run(f"predict m patients.csv {proba} {option}")).prediction.tolist() == expected.tolist()
        )
        report = fastclf.evaluate(model.set_params(threshold=threshold), patients, patients.chd)
        assert run(f"evaluate m patients.csv --target chd {option}").out == f"{report}\n"


@pytest.mark.parametrize("options", ["", "--stream", "--model linear --target ldl"])
def test_weights_are_repeated_rows(run, patients, small_batches, options):
    weights = np.arange(200) % 3
    patients.assign(w=weights).to_csv("weighted.csv", index=False)
    patients.loc[patients.index.repeat(weights)].to_csv("repeated.csv", index=False)
    assert run(f"{FIT} weighted.csv --weights w {options}") == (0, "", "")
    weighted = fastclf.load("m").summary()
    assert run(f"{FIT} repeated.csv {options}") == (0, "", "")
    np.testing.assert_allclose(weighted.std_err, fastclf.load("m").summary().std_err, rtol=1e-7)
    patients.assign(w=1 - weights).to_csv("weighted.csv", index=False)
    assert "row 3, column 'w', holds '-1'" in run(f"{FIT} weighted.csv --weights w {options}").err


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.list_(pa.float64(), 3), pa.large_list(pa.int8()), None]
)
@pytest.mark.parametrize("stream", ["", "--stream"])
def test_lists_are_columns(run, patients, small_batches, kind, stream):
    X = np.random.default_rng(0).integers(-9, 9, (200, 3))
    if kind is None:
        pd.DataFrame({"emb": X.tolist(), "chd": patients.chd}).to_csv("t", index=False)
    else:
        pq.write_table(pa.table({"emb": pa.array(X.tolist(), kind), "chd": patients.chd}), "t")
    assert run(f"fit t --target chd -o m {stream}") == (0, "", "")
    assert fastclf.load("m").terms_ == ["emb[0]", "emb[1]", "emb[2]"]
    expected = fastclf.LogisticRegression().fit(X, patients.chd).predict_proba(X)[:, 1]
    np.testing.assert_allclose(table_of(run("predict m t --proba")).proba_yes, expected, rtol=1e-7)

    pq.write_table(pa.table({"emb": [[1.0, 2], None, X[0].tolist(), [1, None, 3], [1, np.inf, 3]]}), "bad")
    scores = table_of(run("predict m bad --proba --on-error null --rejects bad.csv")).proba_yes
    np.testing.assert_allclose(scores, [np.nan, np.nan, expected[0], np.nan, np.nan], rtol=1e-7)
    for reason, words in zip(
        pd.read_csv("bad.csv").reason, ["has 2", "missing", "missing", "large"], strict=True
    ):
        assert words in reason
