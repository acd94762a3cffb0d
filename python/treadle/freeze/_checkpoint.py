"""Freezes a TensorFlow 1 checkpoint, whose nodes keep their names."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import tensorflow as tf

from .. import Error
from . import _tensorflow_1
from ._graph import Tensors
from ._names import free_names
from ._request import Frozen, Request, blaming
from ._tensorflow_1 import PLACEHOLDERS


def find_prefix(path: Path) -> str:
    """`path` is the prefix, any file of the checkpoint, or the folder of the latest."""
    folder = path.parent if path.name == "checkpoint" and path.is_file() else path
    prefix = re.sub(r"\.(meta|index|data-\d+-of-\d+)$", "", str(path))
    if folder.is_dir():
        # The list of checkpoints may name the folder where they were first written.
        state = tf.train.get_checkpoint_state(str(folder))
        prefix = str(folder / Path(state.model_checkpoint_path).name) if state else prefix
    if Path(f"{prefix}.meta").is_file():
        return prefix
    if Path(f"{prefix}.index").is_file():
        raise Error(
            f"{path} holds weights but no graph, as there is no {prefix}.meta; restore it with the "
            "code that made it, and save a SavedModel or a Keras file"
        )
    if not path.exists():
        raise Error(f"{path} does not exist")
    raise Error(f"{path} is not a SavedModel, a Keras file or a TensorFlow 1 checkpoint")


def likely_outputs(graph: Any) -> list[str]:
    """The tensors that only training uses, or nothing does."""
    computed: set[Any] = set()
    for op in graph.get_operations():
        if re.match(r"(.*/)?(gradients|save)(_\d+)?/", op.name) or op.type.startswith("Apply"):
            continue
        if op.type in PLACEHOLDERS or any(tensor.op in computed for tensor in op.inputs):
            computed.add(op)
    used = {tensor.op for op in computed for tensor in op.inputs}
    return sorted(op.name for op in computed - used if op.outputs and op.type not in PLACEHOLDERS)


def output_names(graph: Any, tensors: list[Any]) -> Tensors:
    """An output takes its node's name, unless that must stay for a feed or for another port."""
    named = {tensor.name: tensor for tensor in tensors}
    ported = {tensor.op.name for tensor in tensors if tensor.value_index > 0}
    free = {tensor.op.name for tensor in tensors if tensor.op.type not in PLACEHOLDERS} - ported
    taken = {op.name for op in graph.get_operations()} - free
    return dict(zip(free_names(named, taken), named.values(), strict=True))


def freeze(path: Path, request: Request) -> Frozen:
    prefix = find_prefix(path)
    request.refuse_other_options("checkpoint")
    with blaming(f"TensorFlow cannot load {prefix}"), tf.Graph().as_default() as graph:
        saver = tf.compat.v1.train.import_meta_graph(f"{prefix}.meta", clear_devices=True)
        session = tf.compat.v1.Session()
        if saver:
            saver.restore(session, prefix)
    if not request.fetches:
        raise Error(
            "a checkpoint does not say what its outputs are; name each with --fetch. Its graph "
            f"ends in: {', '.join(likely_outputs(graph))}"
        )
    with blaming("--fetch"):
        tensors = [_tensorflow_1.tensor(graph, name) for name in request.fetches]
    return _tensorflow_1.freeze(session, {}, output_names(graph, tensors), request)
