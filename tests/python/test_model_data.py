"""The forms of data that Model takes, and those that it refuses."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import training_data as data
from trainable import ROOT, bits, unpack

import treadle
from treadle import Model

X, Y, _ = data.draw("dense")
X[:, 4] = X[:, 4] > 0
FRAME = pd.DataFrame(X, columns=[*"abcde"], index=range(500, 500 - len(X), -1))
FRAME = FRAME.astype({"a": "Float32", "e": bool})
BATCHES = [(X[at : at + 8], Y[at : at + 8]) for at in range(0, len(X), 8)]


def trained(name, *arrays, **options):
    model = Model(unpack(name))
    model.fit(*arrays, batch_size=8, epochs=2, verbose=0, **options)
    return bits(model)


def mapped(array):
    np.save("x.npy", array)
    return np.load("x.npy", mmap_mode="r")


FORMS = {
    "float64": lambda: (X.astype(float), Y.astype(float)),
    "lists": lambda: (X.tolist(), Y.tolist()),
    "a list of one input": lambda: ([X], Y[:, None]),
    "dictionary": lambda: ({"x": X}, Y),
    "rows as tuples": lambda: ([tuple(row) for row in X], tuple(Y)),
    "a mixed frame's values": lambda: (FRAME.values, Y.astype(object)),
    "memory map": lambda: (mapped(X), Y),
    "frame": lambda: (FRAME, pd.Series(Y, dtype="Int64")),
    "structured": lambda: (FRAME.astype({"a": "float32"}).to_records(index=False), Y),
    "sparse": lambda: (scipy.sparse.coo_matrix(X), pd.DataFrame({"label": Y})),
    "dask": lambda: (pytest.importorskip("dask.array").from_array(X, chunks=10), Y),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_bits_of_plain_arrays(form):
    x, y = FORMS[form]()
    assert trained("dense", x, y) == trained("dense", X, Y)
    np.testing.assert_array_equal(Model("dense").predict(x, 7), Model("dense").predict(X, 7))


def test_batches_may_come_from_a_list_a_dataset_or_a_generator():
    class Dataset:
        def __len__(self):
            return len(BATCHES)

        def __getitem__(self, index):
            return BATCHES[index % len(BATCHES)]

    def forever():
        while True:
            yield from BATCHES

    expected = trained("dense", X, Y, shuffle=False)
    assert trained("dense", BATCHES, validation_data=BATCHES[:2]) == expected
    assert trained("dense", [list(batch) for batch in BATCHES]) == expected
    assert trained("dense", Dataset()) == expected
    assert trained("dense", forever(), steps_per_epoch=6) == expected
    with pytest.raises(treadle.Error, match=r"only once.*steps_per_epoch"):
        trained("dense", iter(BATCHES))
    model = Model("dense")
    assert model.evaluate(iter(BATCHES)) == model.evaluate(X, Y, 8)
    for batches in BATCHES, (x for x, _ in BATCHES), [x for x, _ in BATCHES]:
        np.testing.assert_array_equal(model.predict(batches), model.predict(X, 8))


@pytest.mark.parametrize("kind", [float, np.float32, bool, np.bool_, np.int64])
def test_a_class_may_be_named_by_any_type_of_label(kind):
    labels = Y > 0
    expected = trained("dense", X, labels, sample_weight=np.where(labels, 3, 0.5))
    assert trained("dense", X, labels, class_weight={kind(0): 0.5, kind(1): 3}) == expected
    with pytest.raises(treadle.Error, match="must map class numbers"):
        trained("dense", X, labels, class_weight={0.5: 1})


def test_columns_feed_the_inputs_of_their_names():
    x, y = data.draw_named()
    frame = pd.DataFrame({"note": "unused", **y, **x}).astype({"home town": float})
    expected = trained("named", x, y)
    assert trained("named", frame, frame) == expected
    assert trained("named", [frame["Age"], frame["home town"]], [*y.values()]) == expected
    assert trained("named", x, y, sample_weight={"sold": np.ones(len(frame))}) == expected
    outputs = Model("named").predict(frame)
    assert {name: output.shape for name, output in outputs.items()} == dict.fromkeys(y, (44, 1))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (FRAME.assign(c="text"), Y, "column 'c'"),
        (FRAME.assign(c="text").values, Y, "column 2: it holds text"),
        (FRAME.assign(d=None).values, Y, "column 3: it has masked or missing"),
        (FRAME.assign(b=FRAME.b.mask(FRAME.index == 470)), Y, "'b' has a missing value in row 470"),
        (FRAME.assign(a=FRAME.a.mask(FRAME.index == 470)), Y, "'a' has a missing value in row 470"),
        (X, Y[:1], "'x' has 44 rows, and 'y' has 1"),
        (X, Y + 0.5, r"'y' takes whole numbers \(int32\), but it has \d.5"),
        (X, np.eye(3)[Y], r"'y' must have the shape \[\?\], but has \[44,3\]"),
        (X, None, "needs labels"),
        (X, 1, "is a single value"),
        (X[:0], Y[:0], "no examples"),
        ({"z": X}, Y, "no input 'z', only 'x'"),
        (iter(BATCHES), Y, "must be in those"),
    ],
)
def test_unfit_data_is_an_error_that_names_the_cause(x, y, message):
    with pytest.raises(treadle.Error, match=message):
        trained("dense", x, y)


def test_a_missing_input_is_an_error_that_lists_them():
    with pytest.raises(treadle.Error, match="input 'home town'; the model has 'Age', 'home town'"):
        Model(unpack("named")).predict(pd.DataFrame({"Age": [1.0]}))


def test_no_rows_give_no_predictions():
    assert Model(unpack("dense")).predict(X[:0]).shape == (0, 3)


def test_a_frozen_graph_can_predict_but_not_train():
    model = Model(ROOT / "examples/demo/shapes.pb")
    images = np.load(ROOT / "examples/demo/images.npy")
    assert model.predict(images, batch_size=3).tolist() == [0, 1, 2, 3]
    with pytest.raises(treadle.Error, match="--trainable"):
        model.fit(images, [0, 1, 2, 3])


@pytest.mark.usefixtures("native")
def test_a_mapped_file_is_scored_without_being_held(python):
    unpack("regressor")
    script = """
        import re, numpy as np, treadle

        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10

        x = np.lib.format.open_memmap("x.npy", "w+", "float64", (1 << 15, 1 << 10))
        model, before = treadle.Model("regressor"), peak()
        assert model.predict(x).shape == (len(x), 1)
        print((peak() - before) / x.nbytes)
    """
    assert float(python(script)) < 0.2
