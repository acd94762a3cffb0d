"""Feeds, fetches, options and faults of `treadle run`."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from text_graphs import constant, identity, node, placeholder, products, save


@pytest.fixture
def dense(treadle):
    return save(
        placeholder("x", shape=[-1, 3]),
        constant("weights", 2, [3, 2]),
        node("product", "MatMul", "x", "weights"),
        node("y", "Neg", "product"),
    )


def test_with_no_fetch_the_outputs_are_fetched(treadle, dense):
    results = treadle.results(dense, "--input", "x=[[1,2,3]]")
    assert {name: array.tolist() for name, array in results.items()} == {"y": [[-12, -12]]}


def test_results_are_keyed_as_typed_and_once(treadle, dense):
    fetches = ["--fetch", "product:0", "--fetch", "y", "--fetch", "y"]
    assert list(treadle.results(*fetches, dense, "--input", "x=[[1,2,3]]")) == ["product:0", "y"]


def test_any_tensor_can_be_fed(treadle, dense):
    assert treadle.results(dense, "--input", "product=[[4,5]]")["y"].tolist() == [[-4, -5]]


def test_without_an_output_file_results_are_summarised(treadle, dense):
    text = treadle("run", dense, "--input", "x=[[1,2,3],[0,0,1]]", "--threads", "3").stdout
    assert text.startswith("y: float32 [2,2]\n  -12 -12\n  -2 -2\n")
    assert "on 1 thread of a budget of 3 (decided by --threads)" in text


def test_a_long_result_is_summarised_by_its_ends_and_range(treadle):
    np.save("x.npy", [*range(100), np.nan])
    text = treadle("run", identity(), "--input", "x=x.npy").stdout
    assert "  0 1 2 3 ... 97 98 99 nan\n  min 0, max 99, mean 49.5, 1 NaN\n" in text


@pytest.mark.parametrize(
    ("literal", "dtype", "expected"),
    [
        ("-1.5e2", "float32", -150),
        ("16777217", "float32", 16777216),
        ("[nan, -inf, +.1]", "float64", [np.nan, -np.inf, 0.1]),
        ("9007199254740993", "int64", 9007199254740993),
        ("1,2,3", "int32", [1, 2, 3]),
        (" [ [1, 2], [3, 4], ] ", "uint8", [[1, 2], [3, 4]]),
        ("[[],[]]", "int32", [[], []]),
        ("False", "bool", False),
        ("[true,0,1]", "bool", [True, False, True]),
    ],
)
def test_a_literal_takes_the_type_of_its_input(treadle, literal, dtype, expected):
    result = treadle.results(identity(dtype), "--input", f"x={literal}")["y"]
    assert_array_equal(result, np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(
    ("literal", "cause"),
    [
        ("[[1,2],[3]]", "[2] and [1]"),
        ("[1,2", "ends too soon"),
        ("[1,two]", "two"),
        ("[1]]", "']'"),
        ("[" * 10_000, "deeper"),
        ("1.5", "int32"),
        ("3000000000", "3000000000"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_literal_is_refused_with_the_cause(treadle, literal, cause):
    assert cause in treadle.fault(identity("int32"), "--input", f"x={literal}")


def test_random_inputs_fill_what_is_not_given(treadle):
    graph = save(
        placeholder("batched", shape=[-1, 3]),
        placeholder("open", "int32"),
        placeholder("given", shape=[]),
        placeholder("training", "bool"),
        constant("seven", 7),
        placeholder("optional", shape=[], default="seven"),
    )
    words = [graph, "--random-inputs", "--batch", "5", "--shape", "open=2,4", "--input", "given=9"]
    results = treadle.results(*words)
    assert results["batched"].shape == (5, 3)
    assert len(np.unique(results["batched"])) == 15
    assert results["open"].shape == (2, 4)
    assert (results["given"], results["training"], results["optional"]) == (9, False, 7)
    assert_array_equal(treadle.results(*words)["batched"], results["batched"])


def test_random_inputs_ask_for_sizes_that_the_graph_leaves_open(treadle):
    assert "--shape x=" in treadle.fault(identity(shape=[-1, -1, 3]), "--random-inputs")


@pytest.mark.parametrize(
    ("words", "mentions"),
    [
        ([], ["'x'", "must be fed", "--input x="]),
        (["--input", "x=missing.npy"], ["missing.npy", "No such file"]),
        (["--inputs", "missing.npz"], ["missing.npz", "No such file"]),
        (["--input", "x=[[1,2]]"], ["'x'", "[1,2]", "[?,3]"]),
        (["--input", "wieghts=1"], ["wieghts", "weights"]),
        (["--input", "x=1", "--input", "x:0=2"], ["twice"]),
        (["--random-inputs", "--fetch", "prodcut"], ["prodcut", "product"]),
        (["--random-inputs", "--device", "cuda:999"], ["'cuda:999' is not available", "'cpu'"]),
    ],
)
def test_a_fault_exits_1_and_names_its_cause(treadle, dense, words, mentions):
    message = treadle.fault(dense, *words)
    assert all(word in message for word in mentions), message


def test_a_missing_graph_is_named(treadle):
    assert "missing.pb" in treadle.fault("missing.pb")


@pytest.mark.parametrize("device", ["cpu", "auto"])
def test_the_cpu_is_a_device(treadle, device):
    assert treadle.results(identity(), "--input", "x=1", "--device", device)["y"] == 1


def test_a_timeout_stops_a_long_run(treadle):
    assert "--timeout" in treadle.fault(products(1024, 500), "--random-inputs", "--timeout", "0.05")


def test_a_memory_limit_refuses_only_runs_that_need_more(treadle):
    words = [products(256, 3), "--random-inputs", "--memory-limit"]
    assert "limit" in treadle.fault(*words, "64K")
    assert "y" in treadle.results(*words, "1.5GiB")


def test_a_trace_has_an_event_per_step(treadle):
    treadle("run", products(8, 2), "--random-inputs", "--trace", "trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    steps = {event["name"]: event["args"]["op"] for event in events if event.get("cat") == "node"}
    assert steps.items() >= {"product1": "MatMul", "y": "MatMul"}.items()


def test_the_demo_gives_tensorflows_results(treadle, root):
    demo = root / "examples" / "demo"
    fetches = ["--fetch", "probabilities", "--fetch", "shape"]
    results = treadle.results(demo / "shapes.pb", "--input", f"images={demo}/images.npy", *fetches)
    assert_allclose(results["probabilities"], np.load(demo / "probabilities.npy"), rtol=1e-4)
    assert results["shape"].tolist() == [0, 1, 2, 3]
