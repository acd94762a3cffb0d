"""Finds the loops of a graph that are LSTM or GRU layers, and writes them in another way.

A peer's fused op comes from converting a Keras model, and freezing loses the marks that its
converter looks for. Each version of Keras also spells a cell differently. So a loop is known by
what it computes: it is a layer if a cell made of its constants gives its results.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from ..rows import Job
from .graphdef import feed_names, fetch_names, node_name, read_graph, tensor_name
from .plain import optimized, pruned, splice, without_dead_branches

GATES = {"LSTM": 4, "GRU": 3}
SLOPES = None, 0.2, 1 / 6  # the sigmoid, and the hard sigmoids of Keras 2 and Keras 3
PLACE_OF_SEQUENCE = {"TensorListFromTensor": 0, "TensorArrayScatterV3": 2}  # among the inputs
READERS = "TensorListStack", "TensorArrayGatherV3", "TensorArrayReadV3"


@dataclass
class Cell:
    """Its gates are in Keras's order, and its state starts as zeros."""

    kind: str  # a key of GATES
    kernel: NDArray[Any]
    recurrent: NDArray[Any]
    bias: NDArray[Any]
    recurrent_bias: NDArray[Any] | None  # only in a GRU that resets after its product
    slope: float | None  # of a hard sigmoid

    @property
    def units(self) -> int:
        return len(self.recurrent)


# From a cell and its inputs [time, batch, feature], makes tensors: all outputs, the last one, and
# an LSTM's last cell state.
Writer = Callable[[Cell, Any], list[Any]]


@dataclass
class Layer:
    cell: Cell
    sequence: str
    shape: list[int | None]  # of the sequence
    results: dict[str, tuple[int, list[int]]]  # by node: which of a Writer's tensors, in what shape
    exits: list[str]


def unrolled(cell: Cell, sequence: Any) -> list[Any]:
    """A Writer that takes the inputs' products of all passes at once."""

    def gate(x: Any) -> Any:
        if cell.slope is None:
            return tf.sigmoid(x)
        return tf.nn.relu6(x * (6 * cell.slope) + 3) * (1 / 6)

    inputs = tf.nn.bias_add(tf.reshape(sequence, [-1, len(cell.kernel)]) @ cell.kernel, cell.bias)
    passes = tf.split(inputs, sequence.shape[0]) if sequence.shape[0] > 1 else [inputs]
    recurrent, two = tf.constant(cell.recurrent), 2 * cell.units
    h = c = tf.zeros_like(passes[0][:, : cell.units])
    outputs = []
    for x in passes:
        if cell.kind == "LSTM":
            i, f, g, o = tf.split(x + h @ recurrent, 4, 1)
            c = gate(f) * c + gate(i) * tf.tanh(g)
            h = gate(o) * tf.tanh(c)
        else:
            if cell.recurrent_bias is None:
                z, r = tf.split(gate(x[:, :two] + h @ recurrent[:, :two]), 2, 1)
                reset = (r * h) @ recurrent[:, two:]
            else:
                inner = tf.nn.bias_add(h @ recurrent, cell.recurrent_bias)
                z, r = tf.split(gate(x[:, :two] + inner[:, :two]), 2, 1)
                reset = r * inner[:, two:]
            h = z * h + (1 - z) * tf.tanh(x[:, two:] + reset)
        outputs.append(h)
    return [tf.concat(outputs, 0), h, c]


def possible_cells(constants: list[NDArray[Any]], features: int) -> Iterator[Cell]:
    matrices = [array for array in constants if array.ndim == 2]
    for (kernel, recurrent), (kind, gates) in product(permutations(matrices, 2), GATES.items()):
        width = gates * len(recurrent)
        if kernel.shape != (features, width) or recurrent.shape[1] != width:
            continue
        zeros = np.zeros(width, np.float32)
        vectors = [array for array in constants if array.shape == (width,)]
        pairs = [(bias, None) for bias in vectors or [zeros]]
        if kind == "GRU":
            pairs += [tuple(array) for array in matrices if array.shape == (2, width)]
            pairs += [*permutations(vectors, 2), (zeros, zeros)]  # type: ignore[list-item]
        for slope, (bias, recurrent_bias) in product(SLOPES, pairs):
            yield Cell(kind, kernel, recurrent, bias, recurrent_bias, slope)


def matches(cell: Cell, sequence: NDArray[Any], results: dict[str, Any]) -> dict[str, int] | None:
    """Which of the cell's tensors each result is, if each is one."""
    made = [np.ravel(tensor) for tensor in unrolled(cell, tf.constant(sequence))]
    found = {}
    for name, want in results.items():
        for index, got in enumerate(made):
            if got.size == want.size and abs(got - want.ravel()).max() < 1e-4 * abs(want).max():
                found[name] = index
                break
        else:
            return None
    return found


class Edges:
    """A graph's edges that carry data."""

    def __init__(self, graph: Any) -> None:
        self.nodes = {node.name: node for node in graph.node}
        self.inputs = {
            node.name: [node_name(name) for name in node.input if name[0] != "^"]
            for node in graph.node
        }
        self.users: dict[str, list[str]] = {name: [] for name in self.nodes}
        for user, names in self.inputs.items():
            for name in names:
                self.users[name].append(user)

    def reach(
        self,
        start: Iterable[str],
        edges: dict[str, list[str]],
        passes: Callable[[str], bool] = lambda _: True,
    ) -> list[Any]:
        """The nodes that are reached along `edges`, through the ops that `passes` accepts."""
        found = dict.fromkeys(start)
        pending = list(found)
        while pending:
            if passes(self.nodes[name := pending.pop()].op):
                pending += (new := [other for other in edges[name] if other not in found])
                found.update(dict.fromkeys(new))
        return [self.nodes[name] for name in found]


@dataclass
class Loop:
    sequence: str
    constants: list[NDArray[Any]]
    exits: list[str]
    results: list[str]  # the nodes that may give its outputs and states


def loops_over_one_sequence(edges: Edges, fetches: list[str]) -> Iterator[Loop]:
    needed = {node.name for node in edges.reach(fetches, edges.inputs)}
    for condition in (name for name, node in edges.nodes.items() if node.op == "LoopCond"):
        switches = edges.users[condition]
        body = edges.reach(switches, edges.inputs, lambda op: op != "Enter")
        constants, sequences = [node for node in body if node.op == "Const"], set()
        for enter in (node for node in body if node.op == "Enter"):
            outside = edges.inputs[enter.name]
            source = edges.reach(outside, edges.inputs, lambda op: op == "Identity")[-1]
            ancestors = edges.reach(outside, edges.inputs)
            if source.op in PLACE_OF_SEQUENCE:
                sequences.add(source.input[PLACE_OF_SEQUENCE[source.op]])
            elif all(node.op != "Placeholder" for node in ancestors):
                constants += [node for node in ancestors if node.op == "Const"]
        users = [edges.nodes[user] for switch in switches for user in edges.users[switch]]
        exits = [node for node in users if node.op == "Exit"]
        after = edges.reach(
            (n.name for n in exits), edges.users, lambda op: op in ("Exit", "Identity")
        )
        results = [node.name for node in after if node.op in READERS]
        results += [node.name for node in exits if node.attr["T"].type == tf.float32]
        results = [name for name in results if name in needed]
        tensors = {node.name: node.attr["value"].tensor for node in constants}.values()
        arrays = [tf.make_ndarray(tensor) for tensor in tensors if tensor.dtype == tf.float32]
        if len(sequences) == 1:
            yield Loop(sequences.pop(), arrays, [node.name for node in exits], results)


def with_open_loops(graph: Any, job: Job) -> Any:
    """Turns each While into Switch and Merge nodes."""
    loops = [node for node in graph.node if node.op in ("While", "StatelessWhile")]
    for node in loops:
        node.attr["_lower_using_switch_merge"].b = True
    return optimized(graph, job, ["function"]) if loops else graph


def find_layers(graph: Any, job: Job) -> list[Layer]:
    """In a graph from with_open_loops()."""
    loops = list(loops_over_one_sequence(Edges(graph), fetch_names(job)))
    if not loops:
        return []
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        feeds = dict(zip(map(tensor_name, feed_names(job)), job.calls[0].values(), strict=True))
        names = {name for loop in loops for name in (loop.sequence, *loop.results)}
        values = session.run({name: tensor_name(name) for name in names}, feeds)
    layers = []
    for loop in loops:
        sequence = values[loop.sequence]
        # The scalars only order a TensorArray's ops.
        results = {name: values[name] for name in loop.results if values[name].ndim}
        if sequence.ndim != 3 or sequence.dtype != np.float32 or not results:
            continue
        time, batch, features = sequence.shape
        shape = [time, batch if len(job.calls) == 1 else None, features]
        for cell in possible_cells(loop.constants, features):
            if found := matches(cell, sequence, results):
                shaped = {
                    name: (index, [*results[name].shape[:-2], -1, cell.units])
                    for name, index in found.items()
                }
                layers.append(Layer(cell, loop.sequence, shape, shaped, loop.exits))
                break
    return layers


def rewritten(graph: Any, job: Job, layers: Sequence[tuple[Layer, Writer]]) -> Any:
    for number, (layer, write) in enumerate(layers):
        with tf.Graph().as_default() as part, tf.name_scope(f"compare_layer_{number}"):
            sequence = tf.compat.v1.placeholder(tf.float32, layer.shape)
            made = write(layer.cell, sequence)
            results = {
                name: tf.reshape(made[index], shape)
                for name, (index, shape) in layer.results.items()
            }
        splice(graph, part, sequence, layer.sequence, results)
    # A control edge would keep a loop alive whose results are no longer used.
    edges = Edges(graph)
    exits = [name for layer, _ in layers for name in layer.exits if name not in layer.results]
    stale = {f"^{node.name}" for node in edges.reach(exits, edges.users)}
    for node in graph.node:
        node.input[:] = [name for name in node.input if name not in stale]
    return pruned(graph, job)


def write_unrolled(job: Job, source: Path, target: Path) -> None:
    graph = with_open_loops(read_graph(source), job)
    if layers := find_layers(graph, job):
        graph = without_dead_branches(
            rewritten(graph, job, [(layer, unrolled) for layer in layers]), job
        )
        target.write_bytes(graph.SerializeToString())
