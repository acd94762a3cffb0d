"""Freezes a Keras 3 model, or one step of its training."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .. import Error
from . import _graph
from ._check import GRADIENTS
from ._graph import Tensors
from ._names import free_names, in_natural_order
from ._request import Frozen, Request, blaming

if not hasattr(keras, "StatelessScope") or keras.backend.backend() != "tensorflow":
    raise Error("freezing a Keras model needs Keras 3, with KERAS_BACKEND=tensorflow")

WEIGHTS, UPDATED = "weights/", "updated/"

LOADING_REMEDY = (
    "For layers of your own, load the model in Python and pass it to treadle.freeze.freeze(). For "
    "a file of Keras 2 that Keras 3 refuses, load it with tf_keras and save a SavedModel."
)


def named(names: Iterable[str], values: Iterable[Any]) -> Tensors:
    """Keras lets two things have one name."""
    return dict(zip(free_names(names), values, strict=True))


def flat_names(structure: Any, others: Iterable[str]) -> list[str]:
    """A dictionary's keys, or else `others`."""
    if not isinstance(structure, Mapping):
        return list(others)
    return ["/".join(map(str, path)) for path, _ in keras.tree.flatten_with_path(structure)]


def declared_inputs(model: Any, request: Request) -> Any:
    """The structure of the model's argument, with a name, a type and a shape at each leaf."""
    if inputs := getattr(model, "inputs", None):
        return inputs[0] if isinstance(model, keras.Sequential) else model.input
    # NumPy's float64 and int64 stand for the 32-bit types that models take.
    inputs = [
        keras.Input(array.shape[1:], name=name, dtype=str(array.dtype).replace("t64", "t32"))
        for name, array in request.inputs.items()
        if name.partition("/")[0] != "labels"
    ]
    if not inputs:
        raise Error("the model does not declare its inputs; give an example of each with --inputs")
    return inputs[0] if len(inputs) == 1 else inputs


class Recorder(keras.StatelessScope):  # type: ignore[misc]
    """Notes the variables that change. Some, such as a recurrent state, are not the model's."""

    def __init__(self) -> None:
        super().__init__()
        self.changed: dict[int, Any] = {}

    def add_update(self, update: tuple[Any, Any]) -> None:
        self.changed[id(update[0])] = update[0]
        super().add_update(update)


class Step:
    """One call of a model as a pure function: the variables that change are feeds and fetches."""

    def __init__(self, model: Any, request: Request) -> None:
        self.model, self.training = model, request.train_step
        self.argument = declared_inputs(model, request)
        leaves = keras.tree.flatten(self.argument)
        inputs = named(flat_names(self.argument, (leaf.name for leaf in leaves)), leaves)
        self.inputs = {name: _graph.spec(name, leaf, request) for name, leaf in inputs.items()}

        # A first trace shows the outputs, and which variables a call changes.
        recorder = Recorder()

        def probe(feeds: Tensors) -> Tensors:
            with recorder:
                self.result = model(self.pack(feeds), training=self.training)
            return self.outputs(self.result)

        _graph.trace(probe, self.inputs)
        by_id = {id(variable): variable for variable in model.variables} | recorder.changed
        variables = named((variable.path for variable in by_id.values()), by_id.values())
        self.updated = {path: v for path, v in variables.items() if id(v) in recorder.changed}
        self.trained = {path: v for path, v in variables.items() if self.training and v.trainable}
        self.labels = self.label_specs(request) if self.training else {}
        if self.updated and not self.training:
            # A recurrent layer advances its dropout's seed even when it drops nothing.
            used = _graph.feeds_used(self, self.specs, lambda name: not name.startswith(UPDATED))
            self.updated = {path: v for path, v in self.updated.items() if WEIGHTS + path in used}

    @property
    def weights(self) -> Tensors:
        return {WEIGHTS + path: v for path, v in (self.trained | self.updated).items()}

    @property
    def specs(self) -> Tensors:
        weights = {name: tf.TensorSpec(v.shape, v.dtype) for name, v in self.weights.items()}
        return self.inputs | self.labels | weights

    def pack(self, feeds: Tensors) -> Any:
        return keras.tree.pack_sequence_as(self.argument, [feeds[name] for name in self.inputs])

    def outputs(self, result: Any) -> Tensors:
        leaves = keras.tree.flatten(result)
        names = getattr(self.model, "output_names", None) or []
        if len(names) != len(leaves):
            names = [f"output_{i}" for i in range(len(leaves))] if leaves[1:] else ["output"]
        return named(flat_names(result, names), leaves)

    def label_specs(self, request: Request) -> Tensors:
        """An output's labels are like it, except that a sparse loss takes class numbers."""
        outputs, losses = self.outputs(self.result), self.model.loss
        if isinstance(losses, list | tuple):
            losses = dict(zip(outputs, losses, strict=False))
        specs = {}
        for name, output in outputs.items():
            loss = losses.get(name) if isinstance(losses, Mapping) else losses
            kind = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
            like = tf.TensorSpec(output.shape, output.dtype)
            if "sparse" in kind.lower():
                like = tf.TensorSpec(output.shape[:-1], tf.int32)
            feed = f"labels/{name}" if len(outputs) > 1 else "labels"
            specs[feed] = tf.TensorSpec(request.shapes.get(feed, like.shape), like.dtype)
        return specs

    def __call__(self, feeds: Tensors) -> Tensors:
        state = [(variable, feeds[name]) for name, variable in self.weights.items()]
        trained = {path: feeds[WEIGHTS + path] for path in self.trained}
        with keras.StatelessScope(state, collect_losses=True) as scope, tf.GradientTape() as tape:
            tape.watch(trained)
            result = self.model(self.pack(feeds), training=self.training)
            if self.training:
                labels = keras.tree.pack_sequence_as(result, [feeds[name] for name in self.labels])
                loss = self.model.compute_loss(self.pack(feeds), labels, result, training=True)
        fetches = self.outputs(result)
        if isinstance(result, Mapping) and list(fetches) == sorted(fetches):  # as Keras sorts keys
            fetches = {name: fetches[name] for name in in_natural_order(fetches)}
        if self.training:
            fetches = named(["loss", *fetches], [loss, *fetches.values()])
            gradients = tape.gradient(loss, trained, unconnected_gradients="zero")
            fetches |= {GRADIENTS + path: tf.convert_to_tensor(gradients[path]) for path in trained}
        return fetches | {
            UPDATED + path: scope.get_current_value(variable)
            for path, variable in self.updated.items()
        }


def load(path: Path, request: Request) -> Any:
    if path.name.endswith(".weights.h5"):
        raise Error(f"{path} holds weights but no model; save the model with model.save()")
    with blaming(f"Keras cannot load {path}", LOADING_REMEDY):
        return keras.models.load_model(path, compile=request.train_step and request.loss is None)


def freeze(model: Any, request: Request) -> Frozen:
    request.refuse_other_options("Keras model")
    if isinstance(model, Path):
        model = load(model, request)
    if not isinstance(model, keras.Model):
        raise Error(f"the model must be a path or a Keras 3 model, not {type(model).__name__}")
    if request.loss is not None:
        with blaming("--loss"):
            model.compile(loss=keras.losses.get(request.loss))
    if request.train_step and getattr(model, "loss", None) is None:
        raise Error("the model was not compiled with a loss; give one with --loss")

    step = Step(model, request)
    defaults = {name: np.asarray(variable.numpy()) for name, variable in step.weights.items()}
    return _graph.freeze(step, step.specs, defaults, step, request)
