"""Sharing a process with libraries that bring their own protobuf, TBB or thread pools."""

import ctypes.util
import importlib.util

import pytest

# It reads a text graph, and shared work takes TBB.
TREADLE = """
import treadle
from workloads import DEMO, check_demo, helpers, square, square_ones
check_demo(treadle.Session(DEMO / "shapes.pb"))
square_ones(square())
assert helpers() > 0
"""

NEIGHBOURS = {
    "tensorflow": """
import tensorflow as tf
from google.protobuf import text_format
from text_graphs import constant
graph = text_format.Parse(constant("c", 2, [64, 64]), tf.compat.v1.GraphDef())
load = lambda: tf.import_graph_def(graph, return_elements=["c:0"])[0]
x = tf.compat.v1.wrap_function(load, [])()
assert float(tf.matmul(x, x)[0, 0]) == 256
from workloads import identity
assert (identity().run("y", {"x": x}) == 2).all()
""",
    "torch": """
import torch
x = torch.ones(512, 512)
assert (x @ x == 512).all()
from workloads import identity
assert (torch.from_numpy(identity().run("y", {"x": x.T})) == 1).all()
""",
    "onnxruntime": """
import numpy as np, onnxruntime, onnxruntime.datasets
theirs = onnxruntime.InferenceSession(onnxruntime.datasets.get_example("sigmoid.onnx"))
assert np.allclose(theirs.run(None, {"x": np.zeros((3, 4, 5), "f")}), 0.5)
""",
    "openvino": """
import numpy as np, openvino, openvino.opset13 as ops
x = ops.parameter([256, 256], np.float32)
model = openvino.Model([ops.matmul(x, x, False, False)], [x])
assert (openvino.compile_model(model, "CPU")(np.ones((256, 256), "f"))[0] == 256).all()
""",
}


def take_turns(python, theirs, first):
    turns = [TREADLE, theirs] if first == "treadle" else [theirs, TREADLE]
    python("".join(turns * 2), TREADLE_NUM_THREADS="2")


@pytest.mark.parametrize("first", ["treadle", "neighbour"])
@pytest.mark.parametrize("package", NEIGHBOURS)
def test_both_work_in_either_order_of_import(python, package, first):
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed")
    take_turns(python, NEIGHBOURS[package], first)


@pytest.mark.parametrize("first", ["treadle", "neighbour"])
@pytest.mark.parametrize("library", ["protobuf", "tbb"])
def test_a_host_may_hold_the_systems_library_in_the_global_scope(python, library, first):
    name = ctypes.util.find_library(library)
    if name is None:
        pytest.skip(f"the system has no lib{library}")
    take_turns(python, f"import ctypes; ctypes.CDLL({name!r}, ctypes.RTLD_GLOBAL)\n", first)
