"""Freezes the models that the tests train, and keeps Keras's figures. This needs TensorFlow.

PYTHONPATH=build/python .deps/compare/bin/python tests/models/trainable/make.py [NAME]...
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import keras
from keras import layers, ops, optimizers

from treadle.freeze import freeze

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
sys.path += [str(ROOT / "tests/support"), str(ROOT / "examples/train3d")]

import network  # noqa: E402
import training_data as data  # noqa: E402
from split import SplitConv3D  # noqa: E402

SPARSE = "sparse_categorical_crossentropy"


def chain(name, stack, optimizer, loss, **options):
    shape = data.KINDS[name][0]
    is_tokens = isinstance(shape, int)
    x = keras.Input(
        (shape,) if is_tokens else shape, dtype="int32" if is_tokens else None, name="x"
    )
    y = x
    for layer in stack:
        y = layer(y)
    model = keras.Model(x, y)
    model.compile(optimizer, loss, **options)
    return model


def dense():
    limited = {"kernel_regularizer": "l2", "kernel_constraint": keras.constraints.MaxNorm(1)}
    stack = [layers.Dense(8, "relu", **limited), layers.Dense(3, "softmax")]
    schedule = optimizers.schedules.ExponentialDecay(0.1, 5, 0.7)
    optimizer = optimizers.SGD(schedule, momentum=0.9, global_clipnorm=0.5)
    return chain("dense", stack, optimizer, SPARSE, weighted_metrics=["accuracy"])


def convolution():
    stack = [
        layers.Conv2D(4, 3, padding="same", use_bias=False),
        layers.BatchNormalization(momentum=0.8),
        layers.ReLU(),
        layers.MaxPooling2D(),
        layers.Conv2D(4, 3, strides=2, activation="tanh"),
        layers.Flatten(),
        layers.Dense(3),
    ]
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    return chain("convolution", stack, optimizers.Adam(0.01), loss, metrics=["accuracy"])


def separable():
    stack = [
        layers.SeparableConv2D(4, 3, depth_multiplier=2, activation="swish"),
        layers.GroupNormalization(2),
        layers.AveragePooling2D(2),
        layers.DepthwiseConv2D(2, activation="gelu"),
        layers.GlobalMaxPooling2D(),
        layers.Dense(3, "softmax"),
    ]
    optimizer = optimizers.AdamW(0.01, weight_decay=0.1, use_ema=True, ema_momentum=0.5)
    return chain("separable", stack, optimizer, "categorical_crossentropy")


def embedding():
    stack = [layers.Embedding(20, 4), layers.Conv1D(4, 2), layers.GlobalAveragePooling1D()]
    stack.append(layers.Dense(1, "sigmoid"))
    metrics = ["accuracy", keras.metrics.AUC(name="auc")]
    return chain("embedding", stack, optimizers.SGD(0.5), "binary_crossentropy", metrics=metrics)


def table():
    """Large enough for its rows to be updated in place. Zeros take no room in the archive."""
    stack = [layers.Embedding(20_000, 4, "zeros"), layers.Flatten(), layers.Dense(1, "sigmoid")]
    return chain("table", stack, optimizers.SGD(2.0), "binary_crossentropy")


def attention():
    def attend(x):
        return x + layers.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True)

    stack = [attend, layers.LayerNormalization(), layers.Flatten(), layers.Dense(1)]
    return chain("attention", stack, optimizers.Nadam(0.01), "mse", metrics=["mae"])


def lstm():
    stack = [layers.LSTM(4, return_sequences=True), layers.LSTM(4), layers.Dense(3, "softmax")]
    return chain("lstm", stack, optimizers.RMSprop(0.01, clipvalue=0.1), SPARSE)


def gru():
    stack = [layers.Embedding(20, 3, mask_zero=True), layers.Bidirectional(layers.GRU(3))]
    stack.append(layers.Dense(1, "sigmoid"))
    return chain("gru", stack, optimizers.Adam(0.02, clipnorm=1), "binary_crossentropy")


def dropout():
    stack = [layers.GaussianNoise(0.1), layers.GRU(4, dropout=0.2, recurrent_dropout=0.2)]
    stack += [layers.Dropout(0.3), layers.Dense(3, "softmax")]
    return chain("dropout", stack, optimizers.Adam(0.02), SPARSE, metrics=["accuracy"])


def named():
    age, town = keras.Input((1,), name="Age"), keras.Input((1,), dtype="int32", name="town")
    x = layers.Concatenate()([age, layers.Flatten()(layers.Embedding(4, 2)(town))])
    outputs = {
        "price": layers.Dense(1, name="price"),
        "sold": layers.Dense(1, "sigmoid", name="sold"),
    }
    model = keras.Model({"Age": age, "home town": town}, {k: f(x) for k, f in outputs.items()})
    model.compile(optimizers.RMSprop(0.02), {"price": "huber", "sold": "binary_crossentropy"})
    return model


def any_width(outputs, activation, loss):
    """scikit-learn's checks use many widths, and compare results to more digits than float32's."""
    keras.config.set_floatx("float64")
    keras.config.set_dtype_policy("float64")
    x = keras.Input((None,), name="x")
    padded = layers.Lambda(lambda x: ops.pad(x, [(0, 0), (0, 32)])[:, :32], output_shape=(32,))
    model = keras.Model(x, layers.Dense(outputs, activation)(layers.Reshape((32,))(padded(x))))
    model.compile(optimizers.Adam(0.1), loss)
    return model


MODELS = {
    each.__name__: each
    for each in [dense, convolution, separable, embedding, table, attention, lstm, gru, dropout]
} | {
    "named": named,
    "eeg": network.build,
    "classifier": lambda: any_width(8, "softmax", SPARSE),
    "regressor": lambda: any_width(1, None, "mse"),
}


def figures(name, model):
    """Keras's, by the name of the way in which the model was trained."""
    options = {"epochs": 3, "batch_size": data.BATCH, "shuffle": False, "verbose": 0}
    if name == "named":
        x, y = data.draw_named()
        x = {key: value[:, None] for key, value in x.items()}
        # In one batch, as Keras gives a retraced, shorter one the weight 1 in each output's loss.
        options |= {"validation_split": 0.25, "validation_batch_size": data.ROWS}
        return {name: model.fit(x, y, **options).history}
    if name == "dropout" or name not in data.KINDS:
        return {}
    if name == "eeg":
        weights, model = model.get_weights(), network.build(SplitConv3D)
        model.set_weights(weights)
    x, y, held_out = data.draw(name)
    found = {name: model.fit(x, y, validation_data=held_out, **options).history}
    found[f"{name} afterwards"] = model.evaluate(*held_out, verbose=0, return_dict=True)
    if name == "dense":
        found["sample_weight"] = model.fit(
            x, y, sample_weight=data.SAMPLE_WEIGHT, **options
        ).history
        found["class_weight"] = model.fit(x, y, class_weight=data.CLASS_WEIGHT, **options).history
    return found


def main():
    file = HERE / "keras.json"
    kept = json.loads(file.read_text()) if file.exists() else {}
    for name in sys.argv[1:] or MODELS:
        keras.backend.clear_session()
        keras.config.set_floatx("float32")
        keras.config.set_dtype_policy("float32")
        keras.utils.set_random_seed(1)
        model = MODELS[name]()
        with tempfile.TemporaryDirectory() as folder:
            print(name, freeze(model, folder, trainable=True).error, flush=True)
            if name == "eeg":  # `treadle repro` trains it too
                shutil.make_archive(str(ROOT / "tools/repro/eeg_model"), "gztar", folder)
            else:
                shutil.make_archive(str(HERE / name), "xztar", folder)
        kept |= figures(name, model)
        lines = (f"{json.dumps(key)}: {json.dumps(kept[key])}" for key in sorted(kept))
        file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
