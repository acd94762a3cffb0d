"""freeze --trainable, on what the stored models of tests/python cannot show."""

import os
import pickle

import numpy as np
import pytest

import treadle
from treadle.callbacks import EarlyStopping
from treadle.freeze import freeze

keras = pytest.importorskip("keras")

X = np.random.default_rng(0).normal(size=(20, 3)).astype("float32")
Y = X.sum(axis=1)
OPTIONS = {"epochs": 2, "batch_size": 8, "shuffle": False, "verbose": 0}


def line():
    model = keras.Sequential([keras.Input((3,), name="x"), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.1), "mse")
    return model


def test_a_file_keeps_its_optimizers_state_and_the_weights_go_back_to_keras(command):
    original = line()
    original.fit(X, Y, **OPTIONS)
    original.save("model.keras")
    assert "x  " in command("model.keras", "model", "--trainable").stdout
    model = treadle.Model("model")
    expected = original.fit(X, Y, **OPTIONS).history["loss"]
    np.testing.assert_allclose(model.fit(X, Y, **OPTIONS)["loss"], expected, rtol=1e-4)
    fresh = line()
    fresh.set_weights(model.get_weights())
    np.testing.assert_allclose(fresh(X), model.predict(X), atol=1e-5)


def test_tensorflow_loads_what_treadle_has_trained():
    freeze(line(), "model", trainable=True)
    model = treadle.Model("model")
    model.fit(X, Y, **OPTIONS)
    model.save("run")
    loaded = pytest.importorskip("tensorflow").saved_model.load("run")
    (outputs,) = loaded.signatures["serving_default"](x=X).values()
    np.testing.assert_allclose(outputs, model.predict(X), atol=1e-5)


def test_a_step_of_the_users_own_is_traced_even_if_it_takes_no_weights():
    class Doubling(keras.Model):
        def train_step(self, data):
            x, y = data
            return super().train_step((x, 2 * y))

    x = keras.Input((3,))
    original = Doubling(x, keras.layers.Dense(1)(x))
    original.compile("sgd", "mse")
    freeze(original, "model", trainable=True)
    model = treadle.Model("model")
    expected = original.fit(X, Y, **OPTIONS).history["loss"]
    np.testing.assert_allclose(model.fit(X, Y, **OPTIONS)["loss"], expected, rtol=1e-4)
    with pytest.raises(treadle.Error, match="takes no sample or class weights"):
        model.fit(X, Y, sample_weight=np.ones(len(X)))


def test_a_model_that_is_not_compiled_is_refused_and_nothing_is_written():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    with pytest.raises(treadle.Error, match=r"call model\.compile"):
        freeze(model, "model", trainable=True)
    assert os.listdir() == []


def assert_trains_as_keras(original, x, y, tolerance=1e-4):
    freeze(original, "model", trainable=True)
    model = treadle.Model("model")
    found, expected = model.fit(x, y, **OPTIONS), original.fit(x, y, **OPTIONS).history
    assert found.keys() == expected.keys()
    np.testing.assert_allclose(found["loss"], expected["loss"], rtol=tolerance)
    return model, found, expected


def test_lookup_tables_and_a_string_input_are_trained_saved_and_pickled():
    layers = keras.layers
    inputs = {name: keras.Input((1,), dtype=name, name=name) for name in ("int64", "string")}
    numbers = layers.IntegerLookup(vocabulary=[5, 7])(inputs["int64"])
    words = layers.StringLookup(vocabulary=["a", "b"])(inputs["string"])
    vectors = layers.Embedding(3, 2)(layers.Concatenate()([numbers, words]))
    original = keras.Model(inputs, layers.Dense(1)(layers.Flatten()(vectors)))
    original.compile(keras.optimizers.SGD(0.1), "mse")
    columns = {"int64": np.arange(20) % 8, "string": [*"abzb" * 5]}
    constant = pytest.importorskip("tensorflow").constant  # Keras takes no array of strings
    x = {name: constant(column, name, (20, 1)) for name, column in columns.items()}
    model, _, _ = assert_trains_as_keras(original, x, Y)
    model.save("run")
    for other in treadle.Model("run"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(other.predict(x), original.predict(x, verbose=0), atol=1e-5)


def test_an_output_without_a_loss_needs_no_labels_and_ignores_any():
    x = keras.Input((3,))
    hidden = keras.layers.Dense(2, name="hidden")(x)
    original = keras.Model(x, {"hidden": hidden, "y": keras.layers.Dense(1, name="y")(hidden)})
    original.compile("sgd", {"y": "mse"})
    model, _, _ = assert_trains_as_keras(original, X, {"hidden": X[:, :2], "y": Y})
    assert model.evaluate(X, {"hidden": None, "y": Y}) == model.evaluate(X, {"y": Y})
    assert model.predict(X)["hidden"].shape == (20, 2)


def test_top_k_accuracy_follows_keras_and_a_metric_that_does_not_tell_needs_a_mode():
    original = keras.Sequential([keras.Input((3,)), keras.layers.Dense(4, "softmax")])
    metric = keras.metrics.TopKCategoricalAccuracy(2, name="top")
    original.compile("sgd", "categorical_crossentropy", metrics=[metric])
    y = np.eye(4)[np.arange(20) % 4]
    model, found, expected = assert_trains_as_keras(original, X, y)
    np.testing.assert_allclose(found["top"], expected["top"])
    with pytest.raises(treadle.Error, match="cannot tell whether 'top' should rise or fall"):
        model.fit(X, y, callbacks=[EarlyStopping("top")])


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
def test_a_model_of_16_bit_floats_is_checked_to_their_precision(policy):
    keras.utils.set_random_seed(0)
    dense = [keras.layers.Dense(8, "relu", dtype=policy), keras.layers.Dense(1, dtype=policy)]
    original = keras.Sequential([keras.Input((3,)), *dense])
    original.compile("sgd", "mse")
    assert freeze(original, "model.pb").error < 0.02
    assert_trains_as_keras(original, X, Y, tolerance=0.02)


def test_a_model_that_gives_strings_is_checked():
    words = keras.layers.StringLookup(vocabulary=["a", "b"], invert=True)
    x = keras.Input((3,))
    scores = keras.layers.Dense(3, "softmax")(x)
    original = keras.Model(x, {"scores": scores, "word": words(keras.ops.argmax(scores, 1))})
    original.compile("sgd", {"scores": "sparse_categorical_crossentropy"})
    assert freeze(original, "model", trainable=True).error < 1e-5
    assert set(treadle.Model("model").predict(X)["word"]) <= {b"[UNK]", b"a", b"b"}
