"""Freezes a model that has been restored into a TensorFlow 1 session."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from . import _graph
from ._graph import Tensors
from ._names import free_names
from ._request import Arrays, Frozen, Request, blaming

PLACEHOLDERS = "Placeholder", "PlaceholderV2", "PlaceholderWithDefault"


def tensor(graph: Any, name: str) -> Any:
    return graph.get_tensor_by_name(name if ":" in name else f"{name}:0")


def node_for(graph: Any, output: str, fetch: Any) -> str:
    """The tensor's own node if it has the output's name, so that feeding it still has effect."""
    if fetch.name == f"{output}:0" and fetch.op.type not in PLACEHOLDERS:
        return output
    (name,) = free_names([f"{fetch.op.name}/output"], {node.name for node in graph.node})
    node = graph.node.add(name=name, op="Identity", input=[fetch.name])
    node.attr["T"].type = fetch.dtype.base_dtype.as_datatype_enum
    return name


def placeholder_for(graph: Any, feed: Any) -> str:
    """A signature may feed any tensor, such as one that is otherwise parsed from a string."""
    if feed.op.type in PLACEHOLDERS:
        return str(feed.op.name)
    (name,) = free_names([f"{feed.op.name}/fed"], {node.name for node in graph.node})
    for node in graph.node:
        for index, edge in enumerate(node.input):
            if feed.name in (edge, f"{edge}:0"):
                node.input[index] = name
    node = graph.node.add(name=name, op="Placeholder")
    node.attr["dtype"].type = feed.dtype.base_dtype.as_datatype_enum
    return name


def freeze(session: Any, inputs: Tensors, outputs: Tensors, request: Request) -> Frozen:
    """Both are keyed by their names in the frozen graph. Other placeholders keep their own."""
    graph = session.graph_def
    fetch_nodes = {name: node_for(graph, name, fetch) for name, fetch in outputs.items()}
    feed_nodes = {name: placeholder_for(graph, feed) for name, feed in inputs.items()}
    ends = [*feed_nodes.values(), *fetch_nodes.values()]
    with blaming("TensorFlow cannot turn the model's variables into constants"):
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(session, graph, ends)
    frozen = _graph.pruned(frozen, ends)

    for node in frozen.node:
        if node.name in fetch_nodes.values():
            node.attr["_is_output"].b = True  # even if another node uses it

    placeholders = {node.name: node for node in frozen.node if node.op in PLACEHOLDERS}
    unnamed = placeholders.keys() - ends
    others = [node.name for node in graph.node if node.name in unnamed]
    other_nodes = dict(zip(free_names(others, [*inputs, *outputs]), others, strict=True))
    feeds = inputs | {name: tensor(session.graph, node) for name, node in other_nodes.items()}
    feed_nodes |= other_nodes
    for name, node in feed_nodes.items():
        shape = _graph.spec(name, feeds[name], request).shape
        placeholders[node].attr["shape"].shape.CopyFrom(shape.as_proto())
    _graph.name_ends(frozen, feed_nodes, fetch_nodes)

    def run(arrays: Arrays) -> Any:
        return session.run([*outputs.values()], {feeds[name]: arrays[name] for name in arrays})

    shapes = {name: _graph.sizes(fetch) for name, fetch in outputs.items()}
    return Frozen(_graph.serialize(frozen), [*feeds], shapes, run, _graph.default_tolerance(frozen))
