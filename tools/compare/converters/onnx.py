"""ONNX models, by tf2onnx."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from onnx import numpy_helper  # type: ignore[import-not-found]
from tf2onnx.convert import from_graph_def
from tf2onnx.handler import tf_op

from ..rows import Job
from .graphdef import feed_names, fetch_names, read_graph, tensor_name
from .plain import without_dead_branches
from .recurrence import Cell, find_layers, rewritten, with_open_loops

GATE_ORDER = {"LSTM": [0, 3, 1, 2], "GRU": [0, 1, 2]}  # ONNX's, as places in Keras's


def spell_out(graph: Any, node: Any, **_: Any) -> None:
    """Writes an op that ONNX lacks with those that it has."""
    one = graph.make_const(f"{node.name}/one", np.ones((), np.float32)).output[0]
    if node.type == "Log1p":
        node.type, inputs = "Log", graph.make_node("Add", [node.input[0], one]).output
    else:
        node.type, inputs = "Sub", [one, *graph.make_node("Erf", node.input[:1]).output]
    graph.replace_inputs(node, inputs)


def fused(cell: Cell, sequence: Any) -> list[Any]:
    """TensorFlow has no such op, so a PyFunc carries its type and attributes to `unwrap`."""

    def reordered(weights: NDArray[Any]) -> NDArray[Any]:
        gates = np.split(weights.T, len(GATE_ORDER[cell.kind]))
        return np.expand_dims(np.concatenate([gates[n] for n in GATE_ORDER[cell.kind]]), 0)

    states = 2 if cell.kind == "LSTM" else 1
    attributes: dict[str, Any] = {"hidden_size": cell.units}
    if cell.slope is not None:
        attributes["activations"] = ["HardSigmoid", *["Tanh"] * states]
        attributes |= {"activation_alpha": [cell.slope], "activation_beta": [0.5]}
    recurrent_bias = np.zeros_like(cell.bias)
    if cell.recurrent_bias is not None:
        recurrent_bias, attributes["linear_before_reset"] = cell.recurrent_bias, 1
    biases = np.concatenate([reordered(cell.bias), reordered(recurrent_bias)], 1)
    outputs: list[Any] = tf.raw_ops.PyFunc(
        input=[sequence, reordered(cell.kernel), reordered(cell.recurrent), biases],
        token=json.dumps([cell.kind, attributes]),
        Tout=[tf.float32] * (1 + states),
    )
    return outputs


def unwrap(_: Any, node: Any, **__: Any) -> None:
    node.type, attributes = json.loads(node.get_attr_str("token"))
    node.attr.clear()
    for name, value in attributes.items():
        node.set_attr(name, value)


def divide_before_erf(graph: Any) -> None:
    """tf2onnx makes a product of GELU's division, by which ONNX Runtime would have found it."""
    makers = {node.output[0]: node for node in graph.node}
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in [makers.get(erf.input[0]) for erf in graph.node if erf.op_type == "Erf"]:
        if node and node.op_type == "Mul" and node.input[1] in constants:
            factor = numpy_helper.to_array(constants[node.input[1]])
            node.op_type, node.input[1] = "Div", f"{node.name}/divisor"
            graph.initializer.append(numpy_helper.from_array(np.asarray(1 / factor), node.input[1]))


def convert(graph: Any, job: Job, target: Path) -> None:
    feeds, fetches = (list(map(tensor_name, names(job))) for names in (feed_names, fetch_names))
    tf_op(["Log1p", "Erfc"]).register_compat_handler(spell_out, 1)
    tf_op(["PyFunc"]).register_compat_handler(unwrap, 1)
    graph = without_dead_branches(graph, job)
    model, _ = from_graph_def(graph, None, feeds, fetches, opset=18)
    divide_before_erf(model.graph)
    target.write_bytes(model.SerializeToString())


def write_onnx(job: Job, source: Path, target: Path) -> None:
    convert(read_graph(source), job, target)


def write_fused(job: Job, source: Path, target: Path) -> None:
    graph = with_open_loops(read_graph(source), job)
    if layers := find_layers(graph, job):
        convert(rewritten(graph, job, [(layer, fused) for layer in layers]), job, target)
