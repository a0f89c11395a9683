"""`fit --model neighbors`, and `neighbors`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastclf
from tests import naive
from tests.cli.test_formats import write_ipc

FIT = "fit --model neighbors -o m"


@pytest.mark.parametrize("ids", [None, [f"{row:03}" for row in range(150)], list(range(2**60, 2**60 + 150))])
def test_each_row_gets_its_neighbours_in_order(run, small_batches, ids):
    stored, queries = np.random.default_rng(0).normal(size=(2, 150, 4))
    pq.write_table(pa.table({"emb": stored.tolist(), **({"sku": ids} if ids else {})}), "stored")
    offers = pa.array([f"q{row}" for row in range(150)], pa.string_view())
    write_ipc(pa.table({"offer": offers, "emb": queries.tolist()}), "queries")
    assert run(f"{FIT} stored {'--id sku' if ids else ''}") == (0, "", "")
    assert run("neighbors m queries -k 3 --keep offer -o pairs.parquet") == (0, "", "")
    distances, rows = naive.kneighbors(stored, queries, 3)
    assert pq.read_table("pairs.parquet").to_pydict() == {
        "offer": np.repeat(offers.to_pylist(), 3).tolist(),
        "rank": [1, 2, 3] * 150,
        "neighbor": [ids[row] if ids else row for row in rows.ravel().tolist()],
        "distance": distances.ravel().tolist(),
    }
    assert len(run("neighbors m queries").out.split()) == 1 + 5 * 150
    assert fastclf.load("m").n_samples_fit_ == 150


@pytest.mark.parametrize("policy", ["--on-error skip", "--set missing=drop"])
@pytest.mark.parametrize(("options", "names"), [("--id sku", ["'=b", "007"]), ("--exclude sku", ["2", "0"])])
def test_rows_keep_their_names_when_others_are_left_out(run, policy, options, names):
    Path("stored.csv").write_text("sku,x\n007,0\na,\n=b,10\n")
    Path("queries.csv").write_text("key,x\np,9\nq,far\nr,10\n")
    assert run(f"{FIT} stored.csv {options} {policy}").status == 0
    status, out, err = run("neighbors m queries.csv --keep key --on-error null --rejects bad.csv")
    near, far = names
    assert out.split() == [
        "key,rank,neighbor,distance",
        *(f"p,1,{near},1", f"p,2,{far},9", "q,,,", f"r,1,{near},0", f"r,2,{far},10"),
    ]
    assert (status, err.splitlines()[0]) == (0, "fastclf: 1 of 3 rows had a bad cell and have no neighbours.")
    assert pd.read_csv("bad.csv").value.tolist() == ["far"]


def test_a_classifier_shows_the_rows_that_voted(run, patients):
    assert run("fit patients.csv --target chd --model knn --id id -o m") == (0, "", "")
    assert run("neighbors m patients.csv -k 1 --keep id").out.split()[1:] == [
        f"{id},1,{id},0" for id in patients.id
    ]
    patients[:0].to_csv("none.csv", index=False)
    assert run("neighbors m none.csv") == (0, "rank,neighbor,distance\n", "")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("neighbors heart.fastclf patients.csv", 1, "fit --model neighbors"),
        ("neighbors m patients.csv -k 201", 1, "more than the 200 rows"),
        ("neighbors m patients.csv -k 0", 2, "at least 1"),
        ("neighbors m patients.csv --rejects bad.csv", 2, "needs --on-error null"),
        ("neighbors m patients.csv --on-error null --rejects a.csv -o a.csv", 1, "the same file"),
        ("predict m patients.csv", 1, "fastclf neighbors"),
        (f"{FIT} patients.csv --target chd", 2, "takes no --target"),
        (f"{FIT} patients.csv --weights age", 1, "--weights has no meaning"),
        ("fit patients.csv --target chd --id id -o m", 2, "--id is for"),
    ],
)
def test_a_mistake_gets_a_message(run, patients, line, status, message):
    assert run(f"{FIT} patients.csv --features age --id id").status == 0
    result = run(line)
    assert (result.status, result.out) == (status, "")
    assert message in result.err
