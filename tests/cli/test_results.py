"""Which results a run gives, and in which format."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from text_graphs import identity, node, placeholder, save


def top_k():
    return save(placeholder("x"), placeholder("k", "int32"), node("top", "TopKV2", "x", "k"))


def test_a_graph_that_ends_in_top_k_gives_values_and_indices(treadle):
    results = treadle.results(top_k(), "--input", "x=1,5,3", "--input", "k=2")
    assert {name: each.tolist() for name, each in results.items()} == {
        "top": [5, 3],
        "top:1": [1, 2],
    }


PAIR = """library { function {
    signature { name: "pair" input_arg { name: "x" } output_arg [{ name: "a" }, { name: "b" }] }
    ret [{ key: "a" value: "x" }, { key: "b" value: "x" }] } }"""


@pytest.mark.parametrize(
    ("last", "names"),
    [
        (node("y", "Unpack", "x", num="i: 3"), ["y", "y:1", "y:2"]),
        (node("y", "pair", "x") + PAIR, ["y", "y:1"]),
        (node("y", "IdentityN", "x", "x", T="list { type: [DT_FLOAT, DT_VARIANT] }"), ["y"]),
        (node("y", "FusedBatchNormV3", *"xxxxx"), ["y"]),
        (node("y", "Merge", "x", "x"), ["y"]),
    ],
    ids=["list", "function", "unfetchable", "batch norm", "merge"],
)
def test_the_outputs_are_a_last_nodes_tensors_without_the_auxiliary_ones(treadle, last, names):
    outputs = treadle.json("inspect", save(placeholder("x"), last))["outputs"]
    assert [output["name"] for output in outputs] == names


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64", "bool"])
@pytest.mark.parametrize("shape", [(), (3,), (3, 4), (2, 3, 4)])
def test_one_fetch_is_saved_exactly_as_npy_or_csv(treadle, dtype, shape):
    x = np.asarray(np.random.default_rng(1).normal(size=shape) * 1000).astype(dtype)
    np.save("x.npy", x)
    for path in "y.npy", "y.CSV":
        treadle("run", identity(dtype), "--input", "x=x.npy", "--output", path)
    assert_array_equal(np.load("y.npy"), x, strict=True)
    table = np.loadtxt("y.CSV", delimiter=",", ndmin=2).astype(dtype)
    assert_array_equal(table, x.reshape(shape[0] if shape else 1, -1), strict=True)


@pytest.mark.parametrize("path", ["y.npy", "y.csv"])
def test_a_format_of_one_array_refuses_several(treadle, path):
    done = treadle("run", top_k(), "--input", "x=1,5", "--input", "k=1", "--output", path, status=1)
    assert "('top', 'top:1'); choose one with --fetch" in done.stderr
    assert not Path(path).exists()


@pytest.mark.parametrize("path", ["y.json", "y.txt", "y.h5"])
def test_another_format_is_wrong_usage(treadle, path):
    assert ".npz, .npy or .csv" in treadle("run", "missing.pb", "--output", path, status=2).stderr
