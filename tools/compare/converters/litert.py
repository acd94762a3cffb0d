"""LiteRT models in float32, by TensorFlow's converter."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from ..rows import Job
from .graphdef import feed_names, fetch_names, read_graph, tensor_name
from .plain import without_dead_branches
from .recurrence import Cell, Layer, find_layers, rewritten, unrolled, with_open_loops


def fused(cell: Cell, sequence: Any) -> list[Any]:
    """The converter replaces the body of a function that has the mark and the signature of Keras's
    LSTM with UnidirectionalSequenceLSTM, so the body here only gives the results their shapes."""

    def lstm(sequence: Any, h: Any, c: Any, *_: Any) -> list[Any]:
        return [h, tf.tile(h[tf.newaxis], [sequence.shape[0], 1, 1]), h, c, tf.constant(0.0)]

    marks = {"api_implements": "lstm_", "time_major": True, "go_backwards": False}
    zeros = tf.zeros([sequence.shape[1], cell.units])
    weights = map(tf.constant, (cell.kernel, cell.recurrent, cell.bias))
    call = tf.function(lstm, autograph=False, experimental_attributes=marks)
    last, outputs, *_ = call(sequence, zeros, zeros, *weights)
    return [outputs, last]


def convert(graph: Any, job: Job, target: Path) -> None:
    with tf.Graph().as_default() as whole, tf.compat.v1.Session() as session:
        tf.import_graph_def(without_dead_branches(graph, job), name="")
        feeds, fetches = (
            [whole.get_tensor_by_name(tensor_name(name)) for name in names(job)]
            for names in (feed_names, fetch_names)
        )
        converter = tf.compat.v1.lite.TFLiteConverter(session.graph_def, feeds, fetches)
    target.write_bytes(converter.convert())


def write_litert(job: Job, source: Path, target: Path) -> None:
    convert(read_graph(source), job, target)


def can_fuse(layer: Layer) -> bool:
    """LiteRT has no fused GRU, and its LSTM has no hard sigmoid and gives no cell state."""
    gives_state = any(index == 2 for index, _ in layer.results.values())
    return layer.cell.kind == "LSTM" and layer.cell.slope is None and not gives_state


def write_fused(job: Job, source: Path, target: Path) -> None:
    graph = with_open_loops(read_graph(source), job)
    layers = find_layers(graph, job)
    if any(map(can_fuse, layers)):
        writers = [(layer, fused if can_fuse(layer) else unrolled) for layer in layers]
        convert(rewritten(graph, job, writers), job, target)
