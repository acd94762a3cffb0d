"""A frozen graph has the model's inputs and outputs, by its names and in its order."""

import collections

import numpy as np
import pytest

import treadle
from treadle.freeze import freeze

tf = pytest.importorskip("tensorflow", reason="freezing needs TensorFlow")
keras = pytest.importorskip("keras", minversion="3")
v1 = tf.compat.v1

UNSORTED = ["z", "B", "x10", "a", "x2", "m", "Y", "c", "k", "x1", "e", "d"]


def frozen(model, **options):
    """The session, and the names of its inputs and outputs."""
    summary = freeze(model, "model.pb", **options)
    session = treadle.Session("model.pb")
    ends = [[tensor.name for tensor in end] for end in (session.inputs, session.outputs)]
    assert ends == [[tensor.name for tensor in end] for end in summary[:2]]
    return session, *ends


@pytest.mark.parametrize("form", ["model", "exported"])
def test_a_positional_call_follows_the_models_order(form):
    ins = [keras.Input((1,), name=name) for name in UNSORTED]
    model = keras.Model(ins, [(index + 1.0) * x for index, x in enumerate(ins)])
    if form == "exported":
        model.export("exported")
    session, inputs, _ = frozen(model if form == "model" else "exported")
    assert inputs == UNSORTED
    results = session.prepare()(*([[100 + index]] for index in range(12)))
    assert [y.item() for y in results] == [(index + 1) * (100 + index) for index in range(12)]


def test_the_numbered_keys_of_a_keras_model_are_in_order():
    x = keras.Input((1,))
    assert frozen(keras.Model(x, {"y10": x + 10, "y2": x + 2}))[2] == ["y2", "y10"]


Results = collections.namedtuple("Results", ["sum", "difference"])


@pytest.mark.parametrize(
    ("pack", "names"),
    [
        (Results, ["sum", "difference"]),
        (lambda first, second: {"y10": second, "y2": first}, ["y2", "y10"]),
    ],
)
def test_a_saved_function_keeps_its_order(pack, names):
    module = tf.Module()
    module.function = tf.function(lambda b, a: pack(b + a, b - a))
    signature = module.function.get_concrete_function(tf.TensorSpec([]), tf.TensorSpec([]))
    tf.saved_model.save(module, "saved", signature)
    session, inputs, outputs = frozen("saved")
    assert (inputs, outputs) == (["b", "a"], names)
    assert session.prepare()(5, 1) == [6, 4]


def test_the_models_own_names_work():
    names = ["温度", "湿度", "_wind speed"]
    a, b, c = (keras.Input((1,), name=name) for name in names)
    model = keras.Model([a, b, c], {"差": a - b, "größe: m": a * c})
    session, inputs, outputs = frozen(model, shapes={"温度": [1, 1]})
    assert (inputs, outputs) == (names, ["größe: m", "差"])
    feeds = dict(zip(names, [[[5]], [[3]], [[2]]], strict=True))
    assert session.run(outputs, feeds) == [10, 2]

    session, inputs, outputs = frozen(model, fetches=["差"])
    assert (inputs, outputs) == (names[:2], ["差"])
    assert session.run("差", feeds) == 2


@pytest.fixture
def tensorflow_1():
    with tf.Graph().as_default(), v1.Session() as session:
        b, a = (v1.placeholder(tf.float32, [2], name) for name in "ba")
        w = v1.get_variable("w", initializer=[2.0, 3.0], use_resource=False)
        hidden = tf.multiply(b - a, w, name="hidden")
        y = tf.negative(hidden, name="y")
        low, high = tf.unstack(y, name="parts")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, "first/model")
        outputs = {f"出力{index}": hidden * index for index in range(11)}
        v1.saved_model.simple_save(session, "saved", {"甲": b, "乙": a}, outputs)
        v1.saved_model.simple_save(session, "cut", {"l": low, "h": high}, {"d": high - low})


@pytest.mark.usefixtures("tensorflow_1")
def test_each_fetch_is_an_output_though_another_uses_it():
    session, inputs, outputs = frozen("first", fetches=["y", "w", "hidden:0", "parts:1", "a"])
    assert (inputs, outputs) == (["b", "a"], ["y", "w", "hidden", "parts_1", "a_"])
    results = session.prepare()([5, 5], [1, 2])
    assert [y.tolist() for y in results] == [[-8, -9], [2, 3], [8, 9], -9, [1, 2]]
    assert session.run("parts:1", {"b": [5, 5], "a": [1, 2]}) == -9
    assert session.run("y", {"hidden": [1, 2]}).tolist() == [-1, -2]


@pytest.mark.usefixtures("tensorflow_1")
def test_a_signature_of_tensorflow_1_keeps_its_names_and_order():
    session, inputs, outputs = frozen("saved")
    assert (inputs, outputs) == (["甲", "乙"], [f"出力{index}" for index in range(11)])
    np.testing.assert_array_equal(session.prepare()([5, 5], [1, 2]), np.outer(range(11), [8, 9]))
    session, inputs, _ = frozen("cut")
    assert (inputs, session.prepare("d")(1, 5)) == (["l", "h"], 4)


def test_the_check_keeps_both_engines_at_one_place_in_a_seeded_stream():
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        w = v1.get_variable("w", initializer=2.0)
        tf.add(x * w, v1.random_uniform(tf.shape(x), seed=3), name="y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, "noisy/model")
    assert freeze("noisy", "model.pb", fetches=["y"]).error < 1e-6
