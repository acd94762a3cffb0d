"""The GraphDef that the peers start from, and TensorFlow's results on it."""

import gzip
import pickle
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import message, text_format

from ..engines import Setup
from ..engines.tensorflow import ON_THE_CALLER, load
from ..expected import Expected, sample
from ..rows import Job, feed_name, fetch_name


def read_graph(path: Path) -> Any:
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.decompress(content)
    try:
        return tf.compat.v1.GraphDef.FromString(content)
    except message.DecodeError:
        return text_format.Parse(content, tf.compat.v1.GraphDef())


def tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"


def node_name(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def feed_names(job: Job) -> list[str]:
    return [feed_name(index) for index in range(len(job.calls[0]))]


def fetch_names(job: Job) -> list[str]:
    return [fetch_name(index) for index in range(len(job.fetches))]


def write_specialized(job: Job, source: Path, target: Path) -> None:
    """Does what one would before deploying: prunes the graph, fixes every size that the calls
    agree on, and makes constants of flags such as `training`."""
    graph = read_graph(source)
    fed = {}
    with tf.Graph().as_default() as feeding:
        for index, (name, array) in enumerate(job.calls[0].items()):
            sizes = zip(*(feeds[name].shape for feeds in job.calls), strict=True)
            shape = [size[0] if len(set(size)) == 1 else None for size in sizes]
            tensor = tf.compat.v1.placeholder(array.dtype, shape, feed_name(index))
            if array.dtype == bool and not shape:
                tensor = tf.constant(array, name=f"{feed_name(index)}_fixed")
            fed[tensor_name(name)] = tensor.op.name
    for node in graph.node:
        node.device = ""
        node.input[:] = [fed.get(tensor_name(name), name) for name in node.input]
        for stale in {"_class", "_output_shapes"} & set(node.attr):
            del node.attr[stale]
    graph.node.extend(feeding.as_graph_def().node)

    fetches = [tensor_name(name) for name in job.fetches]
    kept = [*map(node_name, fetches), *feed_names(job)]
    graph = tf.compat.v1.graph_util.extract_sub_graph(graph, kept)
    with tf.Graph().as_default() as whole:
        for index, tensor in enumerate(tf.import_graph_def(graph, None, fetches, name="")):
            tf.identity(tensor, fetch_name(index))
    target.write_bytes(whole.as_graph_def().SerializeToString())


def write_reference(job: Job, source: Path, target: Path) -> None:
    bind = load(Setup(job, "graphdef", source, 1), ON_THE_CALLER)
    expected = [
        [Expected(sample(result), result.shape) for result in bind(feeds).run()]
        for feeds in job.calls
    ]
    target.write_bytes(pickle.dumps(expected))
