"""SavedModels and checkpoints: signatures, targets, variables and strings."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from text_graphs import constant, dimensions, identity, node, placeholder, save


@pytest.fixture(scope="module")
def models(root):
    return root / "tests/models"


@pytest.fixture
def expected(treadle, models):
    arrays = dict(np.load(models / "expected.npz"))
    for name in "x", "y", "wide":
        np.save(f"{name}.npy", arrays[name])
    return arrays


def test_a_saved_model_serves_its_default_signature(treadle, models, expected):
    for words in [], ["--batch-size", "3"]:
        results = treadle.results(models / "module", "--input", "x=x.npy", *words)
        assert list(results) == ["y"]
        assert_allclose(results["y"], expected["module/0/y"], 1e-5)


def test_another_signature_is_chosen_by_its_key(treadle, models, expected):
    words = ["--signature", "train", "--input", "x=x.npy", "--input", "y=y.npy"]
    results = treadle.results(models / "module", *words)
    assert_allclose(results["loss"], expected["module/1/loss"], 1e-5)
    assert results["steps"] == 1


def test_an_unknown_signature_or_input_lists_the_known_ones(treadle, models):
    assert "serving_default" in treadle.fault(models / "module", "--signature", "serve")
    message = treadle.fault(models / "module", "--signature", "train", "--input", "labels=1")
    assert "the inputs are 'x', 'y'" in message
    assert "the inputs are 'x'" in treadle.fault(identity(), "--input", "image=1")


def test_a_target_runs_for_its_effect_and_changes_no_file(treadle, models, expected):
    model = Path(shutil.copytree(models / "checkpoint", "model"))
    before = {file: file.read_bytes() for file in model.iterdir()}
    words = [model, "--input", "x=wide.npy", "--target", "train"]
    results = treadle.results(*words, "--fetch", "loss", "--trace", "trace.json")
    assert_allclose(results["loss"], expected["checkpoint/losses"][0], 1e-5)
    assert "ApplyAdam" in Path("trace.json").read_text()
    assert treadle.results(*words) == {}
    assert {file: file.read_bytes() for file in model.iterdir()} == before


def test_inspect_lists_signatures_and_variables(treadle, models):
    found = treadle.json("inspect", models / "module")
    assert found["signature"] == "serving_default"
    assert found["signatures"]["train"] == {"inputs": ["x", "y"], "outputs": ["loss", "steps"]}
    variables = {each["name"]: (each["dtype"], each["shape"]) for each in found["variables"]}
    assert variables["dense/kernel"] == ("float32", [3, 2])
    text = treadle("inspect", models / "module").stdout
    assert "rename" in text
    assert "dense/kernel" in text
    found = treadle.json("inspect", models / "checkpoint")
    assert (found["signature"], found["signatures"]) == (None, {})
    assert "kernel/part_0" in [each["name"] for each in found["variables"]]


@pytest.mark.parametrize(
    ("value", "fed"),
    [
        ('"größe, 1"', "größe, 1".encode()),
        ("photo.jpg", b"\xff\0\r\n"),
        ("bytes.npy", b"ab"),
        ("text.npy", "é".encode()),
    ],
)
def test_a_string_is_text_in_quotes_a_files_bytes_or_an_array(treadle, models, value, fed):
    Path("photo.jpg").write_bytes(b"\xff\0\r\n")
    np.save("bytes.npy", [b"ab", b"cde"])
    np.save("text.npy", ["é", "other"])
    results = treadle.results(models / "module", "--signature=rename", "--input", f"words={value}")
    assert results["words"].tolist() == [fed, b"one", b""]


def test_text_needs_quotes_and_an_input_of_strings(treadle, models):
    message = treadle.fault(models / "module", "--signature=rename", "--input", "words=hello")
    assert """'"hello"'""" in message
    np.save("x.npy", ["a"])
    assert "takes float32, but the array holds strings" in treadle.fault(
        identity(), "--input", "x=x.npy"
    )


def test_variables_tell_their_state_and_shape_and_give_their_elements(treadle):
    declared = {"dtype": "type: DT_FLOAT", "shape": f"shape {{ {dimensions([2, 3])} }}"}
    graph = save(
        node("old", "Variable", **declared),
        node("new", "VarHandleOp", **declared),
        constant("sevens", 7, [2, 3]),
        placeholder("at", "int32"),
        node("set", "AssignVariableOp", "new", "sevens", dtype="type: DT_FLOAT"),
        node("old_is_set", "IsVariableInitialized", "old", dtype="type: DT_FLOAT"),
        node("new_is_set", "VarIsInitializedOp", "new", "^set"),
        node("shape", "VariableShape", "new", "^set"),
        node("row", "ResourceGatherNd", "new", "at", "^set", dtype="type: DT_FLOAT"),
    )
    wanted = {"old_is_set": False, "new_is_set": True, "shape": [2, 3], "row": [[7, 7, 7]]}
    results = treadle.results(graph, "--input=at=[[1]]", *(f"--fetch={name}" for name in wanted))
    assert {name: each.tolist() for name, each in results.items()} == wanted
