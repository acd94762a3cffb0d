"""Rewrites what the peers' converters would refuse, or would convert to something slow."""

import math
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.grappler.tf_optimizer import OptimizeGraph

from ..rows import Job
from .graphdef import feed_names, fetch_names, node_name, read_graph


def optimized(graph: Any, job: Job, optimizers: list[str]) -> Any:
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers[:] = optimizers
    meta_graph = tf.compat.v1.MetaGraphDef(graph_def=graph)
    meta_graph.collection_def["train_op"].node_list.value.extend(feed_names(job) + fetch_names(job))
    return OptimizeGraph(config, meta_graph)


def without_dead_branches(graph: Any, job: Job) -> Any:
    """Converters fail on many a TensorFlow 1 conditional, even where its predicate is constant."""
    if any(node.op == "Switch" for node in graph.node):
        return optimized(graph, job, ["constfold", "loop", "constfold"])
    return graph


def inline_calls(graph: Any, job: Job) -> Any:
    """Keras puts a grouped convolution in a function for XLA, which hides it from any fusion."""
    calls = [node for node in graph.node if node.op.endswith("PartitionedCall")]
    for holder in *calls, *graph.library.function:
        for mark in {"_XlaMustCompile", "_noinline"} & set(holder.attr):
            del holder.attr[mark]
    return optimized(graph, job, ["function"]) if calls else graph


def respell_gelu(graph: Any) -> None:
    """Keras writes erfc(-x * sqrt(1/2)), but the peers find a GELU by 1 + erf(x / sqrt(2))."""
    nodes = {node.name: node for node in graph.node}
    for erfc in [node for node in graph.node if node.op == "Erfc"]:
        product = nodes[node_name(erfc.input[0])]
        factors = [nodes[node_name(name)] for name in product.input]
        if product.op != "Mul" or [factor.op for factor in factors] != ["Neg", "Const"]:
            continue
        scale = tf.make_ndarray(factors[1].attr["value"].tensor)
        if scale.shape or not math.isclose(scale, math.sqrt(0.5), rel_tol=1e-6):
            continue
        with tf.Graph().as_default() as part, tf.name_scope(f"{erfc.name}_as_erf"):
            x = tf.compat.v1.placeholder(scale.dtype)
            result = 1 + tf.math.erf(x / math.sqrt(2))
        splice(graph, part, x, factors[0].input[0], {erfc.name: result})


def splice(graph: Any, part: Any, entry: Any, source: str, results: dict[str, Any]) -> None:
    """Adds `part`, with `source` for its placeholder `entry`. The nodes that `results` names then
    pass on tensors of the part."""
    added = part.as_graph_def()
    for node in added.node:
        node.input[:] = [source if name == entry.op.name else name for name in node.input]
    for node in graph.node:
        if (result := results.get(node.name)) is not None:
            node.op, node.input[:] = "Identity", [result.name]
            node.attr.clear()
            node.attr["T"].type = result.dtype.as_datatype_enum
    graph.node.extend(node for node in added.node if node.name != entry.op.name)
    graph.library.MergeFrom(added.library)


def pruned(graph: Any, job: Job) -> Any:
    return tf.compat.v1.graph_util.extract_sub_graph(graph, feed_names(job) + fetch_names(job))


def write_plain(job: Job, source: Path, target: Path) -> None:
    graph = inline_calls(read_graph(source), job)
    respell_gelu(graph)
    target.write_bytes(pruned(graph, job).SerializeToString())
