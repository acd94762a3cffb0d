"""The seeded data of the models in tests/models/trainable, for Keras and Treadle alike."""

import numpy as np

ROWS, HELD_OUT, BATCH = 44, 12, 8  # so that each pass ends with a smaller batch

# The shape of an example, or the length of a sequence of tokens; and the kind of its label.
KINDS = {
    "dense": ((5,), "class"),
    "convolution": ((8, 8, 2), "class"),
    "separable": ((8, 8, 2), "one-hot"),
    "embedding": (6, "flag"),
    "table": (6, "flag"),
    "attention": ((6, 4), "number"),
    "lstm": ((6, 3), "class"),
    "gru": (6, "flag"),
    "dropout": ((6, 3), "class"),
    "eeg": ((7, 6, 240, 1), "class"),
}


def draw(name):
    """The examples to train on, their labels, and a pair to validate with."""
    random = np.random.RandomState(0)  # unlike a Generator, it never changes its stream
    shape, kind = KINDS[name]
    count = ROWS + HELD_OUT
    if isinstance(shape, int):
        x = random.randint(1, 20, (count, shape))
        x[np.arange(shape) >= random.randint(2, shape + 1, (count, 1))] = 0
    else:
        x = random.normal(size=(count, *shape)).astype("float32")
    features = x.reshape(count, -1)[:, :3]
    y = {
        "class": features.argmax(1),
        "one-hot": np.eye(3)[features.argmax(1)],
        "flag": features[:, 0] % 2,
        "number": features.sum(1),
    }[kind]
    return x[:ROWS], y[:ROWS], (x[ROWS:], y[ROWS:])


def draw_named():
    random = np.random.RandomState(0)
    x = {"Age": random.normal(size=ROWS), "home town": random.randint(0, 4, ROWS)}
    return x, {"price": 2 * x["Age"] + x["home town"], "sold": (x["Age"] > 0) * 1}


SAMPLE_WEIGHT = np.linspace(0.2, 2, ROWS)
CLASS_WEIGHT = {0: 3.0, 2: 0.5}
