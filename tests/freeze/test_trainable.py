"""freeze --trainable, on what the stored models of tests/python cannot show."""

import os

import numpy as np
import pytest

import treadle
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
