"""Traces a function to a GraphDef without variables, whose ends have the model's own names."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from .. import Error
from ._check import TOLERANCE
from ._names import free_names, node_name
from ._request import Arrays, Frozen, Request, blaming

Tensors = dict[str, Any]
Function = Callable[[Tensors], Tensors]


def sizes(tensor: Any) -> tuple[int | None, ...] | None:
    return None if tensor.shape.rank is None else tuple(tensor.shape.as_list())


def chosen_outputs(names: Collection[str], request: Request) -> list[str]:
    known = {node_name(name): name for name in names} | {name: name for name in names}
    if unknown := set(request.fetches) - known.keys():
        raise Error(f"the model has no output '{min(unknown)}', only {', '.join(names)}")
    return list(dict.fromkeys(known[name] for name in request.fetches or names))


def spec(name: str, declared: Any, request: Request) -> Any:
    """The type and shape of an input, with the sizes that the request fixes."""
    shape = tf.TensorShape(declared.shape)
    if name in request.shapes:
        wanted = tf.TensorShape(request.shapes[name])
        if not shape.is_compatible_with(wanted):
            raise Error(f"the shape {wanted} does not fit '{name}', which is {shape}")
        shape = shape.merge_with(wanted)
    return tf.TensorSpec(shape, declared.dtype)


def trace(function: Function, specs: Tensors) -> tuple[Any, list[str]]:
    """The concrete function, whose arguments and results are flat, and its results' names."""
    names: list[str] = []

    def flat(*arguments: Any) -> list[Any]:
        results = function(dict(zip(specs, arguments, strict=True)))
        names[:] = results
        return list(results.values())

    with blaming("TensorFlow cannot trace the model"):
        return tf.function(flat).get_concrete_function(*specs.values()), names


def feeds_used(function: Function, specs: Tensors, wanted: Callable[[str], bool]) -> set[str]:
    """Those that the wanted results depend on."""
    concrete, names = trace(function, specs)
    pending = [each.op for name, each in zip(names, concrete.outputs, strict=True) if wanted(name)]
    needed = set()
    while pending:
        if (op := pending.pop()) not in needed:
            needed.add(op)
            pending += [tensor.op for tensor in op.inputs]
    return {name for name, each in zip(specs, concrete.inputs, strict=False) if each.op in needed}


def freeze(
    function: Function, specs: Tensors, defaults: Arrays, reference: Function, request: Request
) -> Frozen:
    """`specs` describes the feeds; those in `defaults` need not be fed."""
    concrete, names = trace(function, specs)
    chosen = chosen_outputs(names, request)
    with blaming("TensorFlow cannot turn the model's variables into constants"):
        frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=False)
    outputs = dict(zip(names, frozen.outputs, strict=True))

    fetches = free_names(chosen, specs)
    feed_nodes = {name: each.op.name for name, each in zip(specs, frozen.inputs, strict=False)}
    fetch_nodes = {
        fetch: outputs[name].op.name for name, fetch in zip(chosen, fetches, strict=True)
    }
    # An input that no fetch needs stays, so that it can be fed.
    kept = [node for name, node in feed_nodes.items() if name not in defaults]
    graph = pruned(frozen.graph.as_graph_def(), [*kept, *fetch_nodes.values()])
    name_ends(graph, feed_nodes, fetch_nodes)
    give_defaults(graph, defaults)

    def run(arrays: Arrays) -> list[Any]:
        # An input that no fetch needs is not drawn, but the model still wants it.
        unused = {
            name: tf.zeros([size or 1 for size in each.shape], each.dtype)
            for name, each in specs.items()
            if name not in arrays and name not in defaults
        }
        results = reference(tf.nest.map_structure(tf.constant, defaults | arrays) | unused)
        return [results[name] for name in chosen]

    shapes = {fetch: sizes(outputs[name]) for name, fetch in zip(chosen, fetches, strict=True)}
    return Frozen(serialize(graph), list(specs), shapes, run, default_tolerance(graph))


def name_ends(graph: Any, feeds: dict[str, str], fetches: dict[str, str]) -> None:
    """Gives each node its key as a name, and puts the feeds first and the fetches last.

    Treadle lists a graph's inputs and outputs in the order of its nodes.
    """
    rank = {node: index - len(feeds) for index, node in enumerate(feeds.values())}
    rank |= {node: index + 1 for index, node in enumerate(fetches.values())}
    graph.node.sort(key=lambda node: rank.get(node.name, 0))
    rename(graph, {node: name for name, node in (feeds | fetches).items()})


def rename(graph: Any, names: dict[str, str]) -> None:
    """A node that is in the way of a new name gets another."""
    wanted = set(names.values())
    taken = wanted | {node.name for node in graph.node}
    in_the_way = [node.name for node in graph.node if node.name in wanted]
    names = dict(zip(in_the_way, free_names(in_the_way, taken), strict=True)) | names
    for node in graph.node:
        node.name = names.get(node.name, node.name)
        for index, edge in enumerate(node.input):
            source = edge.lstrip("^").partition(":")[0]
            node.input[index] = edge.replace(source, names.get(source, source), 1)
        node.attr.pop("_class", None)  # it names nodes, to place them on one device


def give_defaults(graph: Any, defaults: Arrays) -> None:
    nodes = [node for node in graph.node if node.name in defaults]
    names = free_names((f"{node.name}/saved" for node in nodes), {each.name for each in graph.node})
    for node, name in zip(nodes, names, strict=True):
        saved = graph.node.add(name=name, op="Const")
        saved.attr["dtype"].CopyFrom(node.attr["dtype"])
        saved.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(defaults[node.name]))
        node.op = "PlaceholderWithDefault"
        node.input.append(saved.name)


def called_by(nodes: Iterable[Any]) -> set[str]:
    values = [value for node in nodes for value in node.attr.values()]
    functions = [function for value in values for function in (value.func, *value.list.func)]
    return {node.op for node in nodes} | {function.name for function in functions}


def pruned(graph: Any, nodes: list[str]) -> Any:
    """With only the nodes and functions that `nodes` need."""
    graph = tf.compat.v1.graph_util.extract_sub_graph(graph, nodes)
    unused = {function.signature.name: function for function in graph.library.function}
    used = []
    pending = called_by(graph.node)
    while pending:
        if function := unused.pop(pending.pop(), None):
            used.append(function)
            pending |= called_by(function.node_def)
    used.sort(key=lambda function: function.signature.name)
    graph.library.CopyFrom(type(graph.library)(function=used))
    return graph


def default_tolerance(graph: Any) -> float:
    """TensorFlow fuses ops on 16-bit floats and so rounds otherwise, by a few last bits."""
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    types = {node.attr["T"].type for node in nodes if "T" in node.attr and node.op != "Identity"}
    last_bits = {tf.bfloat16.as_datatype_enum: 2.0**-7, tf.float16.as_datatype_enum: 2.0**-10}
    return max([TOLERANCE, *(4 * last_bits[each] for each in types & last_bits.keys())])


def serialize(graph: Any) -> bytes:
    with blaming("the frozen graph cannot be written, as one of over 2 GiB cannot"):
        return bytes(graph.SerializeToString(deterministic=True))
