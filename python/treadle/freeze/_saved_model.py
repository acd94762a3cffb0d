"""Freezes one signature of a SavedModel."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.saved_model.loader_impl import parse_saved_model

from .. import Error
from . import _graph, _tensorflow_1
from ._names import free_names, in_natural_order
from ._request import Frozen, Request, blaming

DEFAULT_SIGNATURE = "serving_default"


def choose_signature(signatures: Collection[str], request: Request) -> str:
    keys = sorted(key for key in signatures if not key.startswith("__"))
    if not keys:
        raise Error("the model has no signature; save it with `signatures=`, or model.export()")
    key = request.signature or (keys[0] if len(keys) == 1 else DEFAULT_SIGNATURE)
    if key not in keys:
        raise Error(f"the model has no signature '{key}'; give --signature {' or '.join(keys)}")
    return key


def model_order(signature: Any) -> tuple[list[str], list[str]]:
    """The keys of a signature's inputs and outputs, in the order of the function that was saved.

    A signature sorts its keys, but it only calls that function, which has its own order.
    """
    inputs = sorted(signature.structured_input_signature[1])
    outputs = sorted(signature.structured_outputs)
    calls = [op for op in signature.graph.get_operations() if op.type.endswith("PartitionedCall")]
    if len(calls) != 1:
        return in_natural_order(inputs), in_natural_order(outputs)

    positions = {tensor.name: index for index, tensor in enumerate(calls[0].inputs)}
    arguments = dict(zip(inputs, signature.inputs, strict=False))
    results = {}
    for key, result in zip(outputs, signature.outputs, strict=False):
        while result.op.type == "Identity":
            result = result.op.inputs[0]
        results[key] = result.value_index
    returned = sorted(outputs, key=results.__getitem__)
    return (
        sorted(inputs, key=lambda key: positions.get(arguments[key].name, len(positions))),
        in_natural_order(outputs)
        if returned == outputs
        else returned,  # a dictionary is sorted too
    )


def freeze_function(model: Any, key: str, request: Request) -> Frozen:
    declared = model.signatures[key].structured_input_signature[1]
    inputs, outputs = model_order(model.signatures[key])
    keywords = dict(zip(free_names(inputs), inputs, strict=True))
    specs = {name: _graph.spec(name, declared[each], request) for name, each in keywords.items()}

    def call(feeds: _graph.Tensors) -> _graph.Tensors:
        results = model.signatures[key](**{keywords[name]: feeds[name] for name in feeds})
        return {name: results[name] for name in outputs}

    return _graph.freeze(call, specs, {}, call, request)


def freeze_session(session: Any, signature: Any, request: Request) -> Frozen:
    """A signature has no order, so the inputs come as the model made them."""
    made = {op.name: index for index, op in enumerate(session.graph.get_operations())}

    def tensor(info: Any) -> Any:
        with blaming("the signature has an input or output that is not a dense tensor"):
            return _tensorflow_1.tensor(session.graph, info.name)

    feeds = {key: tensor(info) for key, info in signature.inputs.items()}
    keys = sorted(feeds, key=lambda key: (made[feeds[key].op.name], feeds[key].value_index))
    inputs = dict(zip(free_names(keys), map(feeds.get, keys), strict=True))
    keys = _graph.chosen_outputs(in_natural_order(signature.outputs), request)
    fetches = (tensor(signature.outputs[key]) for key in keys)
    outputs = dict(zip(free_names(keys, inputs), fetches, strict=True))
    return _tensorflow_1.freeze(session, inputs, outputs, request)


def freeze(folder: Path, request: Request) -> Frozen:
    request.refuse_other_options("SavedModel")
    fault = f"TensorFlow cannot load {folder}"
    with blaming(fault):
        graphs = parse_saved_model(str(folder)).meta_graphs
        served = next((each for each in graphs if "serve" in each.meta_info_def.tags), graphs[0])
    key, tags = choose_signature(served.signature_def, request), list(served.meta_info_def.tags)
    if served.HasField("object_graph_def"):
        with blaming(fault):
            model = tf.saved_model.load(str(folder), tags)
        return freeze_function(model, key, request)
    # TensorFlow 2's loader does not restore TensorFlow 1's reference variables.
    with blaming(fault), tf.Graph().as_default():
        session = tf.compat.v1.Session()
        tf.compat.v1.saved_model.load(session, tags, str(folder), clear_devices=True)
    return freeze_session(session, served.signature_def[key], request)
