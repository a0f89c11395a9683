import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest

import fastclf
from fastclf import LogisticRegression
from tests.engines.export import cases


def scored(model, columns):
    graph = fastclf.to_onnx(model)
    onnx.checker.check_model(graph, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    feed = {
        each.name: np.array([cell or "" for cell in columns[each.name]], object)
        if each.type == "tensor(string)"
        else np.array(columns[each.name], np.float64)
        for each in session.get_inputs()
    }
    return session.run(None, feed)


@pytest.mark.parametrize("name", cases.MODELS)
def test_onnx_gives_the_models_own_scores(name):
    table = cases.later_rows()
    outputs = [each.astype(object) for each in scored(cases.fitted(name), table.to_pydict())]
    rows = np.column_stack([table["id"].to_pylist(), *outputs]).tolist()
    cases.assert_agrees(
        name, [[None if cell == "" or cell != cell else cell for cell in row] for row in rows]
    )


@pytest.mark.parametrize("labels", [[3, 7], [False, True], [0.0, 2.0]])
@pytest.mark.parametrize("n_rows", [0, 1, 30])
def test_a_model_without_names_takes_one_matrix(labels, n_rows):
    X = np.random.default_rng(0).normal(size=(30, 4))
    model = LogisticRegression().fit(X, np.take(labels, X[:, 0] > 0))
    prediction, probabilities = scored(model, {"X": X[:n_rows]})
    np.testing.assert_array_equal(prediction, model.predict(X[:n_rows]))
    np.testing.assert_allclose(probabilities, model.predict_proba(X[:n_rows]), atol=1e-12)


def test_each_of_many_levels_is_known_in_another_case():
    shops = [f"Shop {k}" for k in range(300)]
    model = fastclf.Ridge().fit(pa.table({"v1": shops}), np.arange(300.0))
    for cells in (shops, [shop.upper() for shop in shops]):
        np.testing.assert_allclose(scored(model, {"v1": cells})[0], model.predict({"v1": shops}))


def test_a_column_cannot_take_an_outputs_name():
    with pytest.raises(ValueError, match="'prediction'"):
        fastclf.to_onnx(fastclf.Ridge().fit({"prediction": [1, 2]}, [1, 2]))
