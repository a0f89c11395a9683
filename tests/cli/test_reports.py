"""What `predict` says beside its scores, fits by group, and `export`."""

import io

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

import fastclf


def test_reasons_are_those_of_the_library(run, patients):
    found = pd.read_csv(io.StringIO(run("predict heart.fastclf patients.csv --reasons 2").out))
    expected = fastclf.with_predictions(fastclf.load("heart.fastclf"), patients, reasons=2)
    assert found.to_dict("list") == expected[["prediction", "reason_1", "reason_2"]].to_dict("list")


def test_cells_that_were_filled_in_are_counted(run, patients, small_batches):
    run("fit patients.csv --target chd --exclude id --set missing=impute --set unknown=average -o m.fastclf")
    assert run("predict m.fastclf patients.csv").err == ""
    patients.assign(ldl=np.nan, town=patients.town.mask(patients.index < 70, "Graz")).to_csv("feed.csv")
    status, _, err = run("predict m.fastclf feed.csv")
    lines = {line.split()[0]: line.split()[1:] for line in err.splitlines()}
    assert (status, lines["ldl"][:2], lines["town"][:2]) == (0, ["200", "0"], ["0", "70"])
    assert "Graz" in err


def test_a_fit_by_group_scores_its_groups_and_no_other(run, patients):
    assert run("fit patients.csv --target chd --exclude id --by town -o towns.fastclf").status == 0
    patients.assign(town=patients.town.mask(patients.index == 3, "Graz")).to_csv("feed.csv", index=False)
    assert "row 4, column 'town'" in run("predict towns.fastclf feed.csv").err
    scores = pd.read_csv(io.StringIO(run("predict towns.fastclf feed.csv --proba --on-error null").out))
    assert scores.index[scores.prediction.isna()].tolist() == [3]
    for _, rows in patients.groupby("town"):
        alone, known = fastclf.LogisticRegression().fit(rows[["age", "ldl"]], rows.chd), rows[rows.index != 3]
        assert_allclose(scores.proba_yes[known.index], alone.predict_proba(known)[:, 1], atol=1e-8)


def test_neighbours_by_group_keep_their_ids_through_python(run, patients):
    run("fit patients.csv --model neighbors --features age,ldl --id id --by town -o near.fastclf")
    fastclf.save(fastclf.load("near.fastclf"), "again.fastclf")
    out = run("neighbors again.fastclf patients.csv -k 3 --keep town").out
    pairs = pd.read_csv(io.StringIO(out), dtype={"neighbor": str})
    assert len(pairs) == 3 * len(patients)
    assert_array_equal(patients.set_index("id").town[pairs.neighbor], pairs.town)


def test_exports_give_the_models_scores(run, patients):
    expected = fastclf.load("heart.fastclf").predict_proba(patients)
    sql = run("export heart.fastclf --to sql --table patients --keep id --proba").out
    connection = duckdb.connect().register("patients", patients)
    assert_allclose(connection.sql(sql).df().sort_values("id").proba_yes, expected[:, 1], atol=1e-9)
    assert run("export heart.fastclf --to onnx -o heart.onnx").status == 0
    inputs = {name: patients[name].to_numpy(float) for name in ("age", "ldl")}
    session = onnxruntime.InferenceSession("heart.onnx")
    found = session.run(["probabilities"], inputs | {"town": patients.town.to_numpy(object)})[0]
    assert_allclose(found, expected, atol=1e-9)


def test_a_neighbours_model_is_not_exported(run, patients):
    run("fit patients.csv --model knn --target chd --exclude id -o knn.fastclf")
    status, out, err = run("export knn.fastclf --to sql")
    assert (status, out) == (1, "") and "KNeighborsClassifierCV" in err


def test_votes_by_group_need_no_k_and_a_column_has_one_role(run, patients):
    assert (
        run("fit patients.csv --model knn --target chd --features age,ldl --by town -o k.fastclf").status == 0
    )
    assert fastclf.load("k.fastclf").n_neighbors == 5
    result = run("fit patients.csv --model neighbors --features age --by town --id town -o n.fastclf")
    assert "--id and --by cannot both be 'town'" in result.err
