"""Permutation importance on the real Keras, YDF and TensorFlow Decision Forests. Run by `make test-frameworks`."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow_decision_forests as tfdf
import tf_keras
import ydf
from numpy.testing import assert_allclose

from bayesselect import PermutationImportance

FEATURES = ["a", "b", "c"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 3)), columns=FEATURES)
    data["y"] = 2 * data.a + data.b + 0.3 * rng.normal(size=400)
    return data.assign(
        flag=(data.y > 0) * 1, band=np.select([data.y < -1, data.y < 1], ["low", "mid"], "top")
    )


def network(weights, activation=None, library=keras):
    model = library.Sequential(
        [library.Input((3,)), library.layers.Dense(len(weights[0]), activation, use_bias=False)]
    )
    model.set_weights([np.array(weights, "float32")])
    return model


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_keras_regression(data, library):
    metric = library.metrics.MeanSquaredError(name="mse")
    found = PermutationImportance(
        data, FEATURES, "y", network([[2], [1], [0]], library=library), [metric, "r2"]
    )
    plain = PermutationImportance(data, FEATURES, "y", lambda t: 2 * t.a + t.b, "neg_mean_squared_error")
    assert_allclose(found.to_frame("mse").importance, plain.to_frame().importance, rtol=1e-4)
    assert list(found.to_frame("r2").loc["c"]) == [0, 0, 1] and float(metric.result()) == 0


def test_keras_binary_metrics_from_one_prediction(data):
    metrics = [
        keras.metrics.BinaryAccuracy(),
        keras.metrics.AUC(name="auc"),
        keras.metrics.BinaryCrossentropy(),
    ]
    model = network([[6], [3], [0]], "sigmoid")
    data = data.assign(flag=np.where(data.flag, "yes", "no"))
    found = PermutationImportance(
        data, FEATURES, "flag", model, [*metrics, "accuracy", "roc_auc"], 3, n_jobs=2
    )
    assert_allclose(found.baseline["binary_accuracy"], found.baseline["accuracy"], rtol=1e-6)
    assert_allclose(found.baseline["auc"], found.baseline["roc_auc"], atol=0.002)
    for name in found.baseline:
        assert list(found.to_frame(name).index) == FEATURES and found.to_frame(name).p_value["b"] < 0.01


def test_keras_classes_and_named_inputs(data):
    inputs = {name: keras.Input((1,), name=name) for name in FEATURES}
    inner = network([[-8, 0, 8], [-4, 0, 4], [0, 0, 0]])
    model = keras.Model(
        inputs, keras.ops.softmax(inner(keras.ops.hstack(list(inputs.values()))) + np.float32([0, 4, 0]))
    )
    metrics = [keras.metrics.SparseCategoricalAccuracy(), keras.metrics.CategoricalAccuracy(), "accuracy"]
    found = PermutationImportance(data, FEATURES[::-1], "band", model, metrics, 3)
    assert found.baseline["accuracy"] > 0.85
    for name in found.baseline:
        assert_allclose(found.to_frame(name).importance, found.to_frame("accuracy").importance, atol=1e-6)


@pytest.mark.parametrize("target", ["flag", "band"])
@pytest.mark.parametrize("library", ["ydf", "tfdf"])
def test_forests(data, library, target):
    data = data.assign(b=np.where(data.b > 0, "up", "down"))[[*FEATURES, target]]
    data = data.astype(
        {"b": object} | ({target: object} if target == "band" else {})
    )  # TF-DF predates pandas' str
    train = data[:250]
    test = data[250:]
    if library == "ydf":
        model = ydf.RandomForestLearner(label=target, num_trees=30).train(train)
        accuracy = model.evaluate(test).accuracy
    else:
        model = tfdf.keras.RandomForestModel(num_trees=30, verbose=0)
        model.compile(metrics=["accuracy"])
        model.fit(tfdf.keras.pd_dataframe_to_tf_dataset(train, label=target))
        accuracy = model.evaluate(tfdf.keras.pd_dataframe_to_tf_dataset(test, label=target), verbose=0)[1]
    own = (
        keras.metrics.BinaryAccuracy(name="own")
        if target == "flag"
        else keras.metrics.SparseCategoricalAccuracy(name="own")
    )
    found = PermutationImportance(test, FEATURES, target, model, ["accuracy", own], tfdf=library == "tfdf")
    assert_allclose(list(found.baseline.values()), accuracy, atol=0.007)  # A tied vote may fall either way
    assert list(found.to_frame().index) == FEATURES and found.tfdf == (library == "tfdf")
