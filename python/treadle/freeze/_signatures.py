"""Traces a compiled Keras model's own steps, as the signatures that `treadle.Model` calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

from .. import Error
from .._description import DESCRIBE, Description, Port
from . import _graph
from ._graph import Tensors
from ._keras import Step
from ._names import free_names
from ._request import Request, blaming

# A signature must return something.
DONE = "done"


def ports(tensors: Tensors, taken: Iterable[Port] = ()) -> list[Port]:
    """TensorFlow makes a Python parameter of each input of a signature."""
    words = (re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII) for name in tensors)
    keys = free_names(words, {port.key for port in taken})
    return [
        Port(name, key, tf.as_dtype(tensor.dtype).name, _graph.sizes(tensor))
        for (name, tensor), key in zip(tensors.items(), keys, strict=True)
    ]


def trace(function: Callable[[Tensors], Tensors], inputs: Sequence[Port] = ()) -> Any:
    def flat(*arguments: Any) -> Tensors:
        feeds = {port.key: value for port, value in zip(inputs, arguments, strict=True)}
        return function(feeds) or {DONE: tf.constant(True)}

    specs = [tf.TensorSpec(port.shape, port.dtype, port.key) for port in inputs]
    with blaming("TensorFlow cannot trace the model"):
        return tf.function(flat).get_concrete_function(*specs)


@contextmanager
def weighing_losses(model: Any, rows: Any) -> Iterator[None]:
    """Keras weighs the metric of each output's loss by the batch's static size, which is open."""

    def update(original: Any, value: Any, sample_weight: Any = None) -> None:
        original(value, sample_weight=rows if sample_weight is None else sample_weight)

    with ExitStack() as stack:
        for metric in getattr(getattr(model, "_compile_loss", None), "metrics", ()):
            weighed = partial(update, metric.update_state)
            stack.enter_context(mock.patch.object(metric, "update_state", weighed))
        yield


class Signatures:
    """`functions` has the concrete functions by key, and `description` says how to call them."""

    def __init__(self, model: Any, request: Request) -> None:
        self.model, self.step = model, Step(model, request)
        self.functions: dict[str, Any] = {}
        self.description = self.describe_ends(request)
        self.epochs = tf.Variable(0, False, dtype=tf.int64, name="treadle/epochs")
        # The graph counts the batches, so that the count and the update are one transaction.
        self.batches = tf.Variable(0, False, dtype=tf.int64, name="treadle/batches")
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        self.add_steps()
        self.add_groups()
        text = self.description.to_json()
        self.functions[DESCRIBE] = trace(lambda _: {"description": tf.constant(text)})

    def describe_ends(self, request: Request) -> Description:
        result, outputs = self.step.result, self.step.outputs(self.step.result)
        labels, weights = {}, {}
        if self.model.loss is not None:
            for (feed, spec), (name, output) in zip(
                self.step.labels.items(), outputs.items(), strict=True
            ):
                if not self.takes_labels(name, list(outputs).index(name)):
                    continue
                if (example := request.inputs.get(feed)) is not None and feed not in request.shapes:
                    spec = tf.TensorSpec([None, *example.shape[1:]], spec.dtype)
                labels[name] = spec
                # Keras spreads an example's weight over a sequence, but not over an image.
                shape = output.shape[:-1] if output.shape.rank > 3 else output.shape[:1]
                shape = request.shapes.get(feed.replace("labels", "sample_weight", 1), shape)
                weights[name] = tf.TensorSpec(shape, keras.config.floatx())

        def prefixed(prefix: str, specs: Tensors) -> list[Port]:
            names = [f"{prefix}/{name}" if len(specs) > 1 else prefix for name in specs]
            found = ports(dict(zip(names, specs.values(), strict=True)), inputs)
            return [port._replace(name=name) for port, name in zip(found, specs, strict=True)]

        inputs = ports(self.step.inputs)
        nested = "dict" if isinstance(result, Mapping) else "list"
        loss = keras.tree.flatten(self.model.loss)[0]
        return Description(
            inputs,
            ports(outputs, inputs),
            nested if keras.tree.is_nested(result) else "array",
            prefixed("labels", labels),
            prefixed("sample_weight", weights),
            from_logits=hasattr(loss, "get_config") and bool(loss.get_config().get("from_logits")),
        )

    def takes_labels(self, name: str, index: int) -> bool:
        """Lists or dictionaries of losses and metrics may leave an output out."""
        outputs, compiled = self.step.outputs(self.step.result), self.model._compile_metrics

        def covers(given: Any) -> bool:
            if isinstance(given, list | tuple) and len(given) == len(outputs):
                given = given[index]
            elif isinstance(given, Mapping) and given.keys() <= outputs.keys():
                given = given.get(name)
            return any(leaf is not None for leaf in keras.tree.flatten(given))

        metrics = (getattr(compiled, f"_user_{kind}metrics", None) for kind in ("", "weighted_"))
        return any(map(covers, (self.model.loss, *metrics)))

    def add_steps(self) -> None:
        ends = self.description
        labelled = ends.inputs + ends.labels
        self.functions["serving_default"] = trace(self.predict, ends.inputs)
        # Evaluation goes first, since the trace that makes the metrics' variables is repeated.
        steps = {"evaluate": self.model.test_step, "train": self.train_step}
        for key, step in steps.items():
            self.add_metrics(key, partial(self.run, step), labelled)
        try:
            for key, step in steps.items() if ends.labels else ():
                feeds = labelled + ends.sample_weights
                self.add_metrics(f"{key}_weighted", partial(self.run, step), feeds)
        except Error as error:  # a step of the user's own need not take weights
            ends.why_unweighted = str(error)
        self.add_metrics("metrics", lambda _: self.model.get_metrics_result(), [])
        self.functions["reset_metrics"] = trace(lambda _: self.model.reset_metrics())
        optimizer, trained = self.model.optimizer, self.model.trainable_weights
        self.functions["finish"] = trace(lambda _: optimizer.finalize_variable_values(trained))

    def add_metrics(self, key: str, step: Callable[[Tensors], Any], feeds: list[Port]) -> None:
        def flat(tensors: Tensors) -> Tensors:
            logs: Tensors = {}
            for name, value in step(tensors).items():
                logs |= value if isinstance(value, Mapping) else {name: value}
            self.description.metrics[key] = sorted(logs)
            return {name: tf.convert_to_tensor(value) for name, value in logs.items()}

        self.functions[key] = trace(flat, feeds)

    def add_groups(self) -> None:
        model = self.model
        weights = {id(variable) for variable in model.weights}
        seeds = [variable for variable in model.variables if id(variable) not in weights]
        rate = getattr(model.optimizer, "inner_optimizer", model.optimizer).learning_rate
        groups = {
            "weights": model.weights,
            "scratch": [*model.metrics_variables, *seeds],
            "learning_rate": [rate] if isinstance(rate, keras.Variable | tf.Variable) else [],
            "progress": [self.epochs, self.batches, tf.Variable("", False, name="treadle/order")],
            "backup": [tf.Variable("", False, name="treadle/backup")],
        }
        for name, variables in groups.items():
            self.add_group(name, variables)
        # A concrete function does not keep its variables alive.
        self.groups = groups

    def add_group(self, name: str, variables: list[Any]) -> None:
        by_key = {f"v{index}": variable for index, variable in enumerate(variables)}
        group = [
            Port(getattr(v, "path", v.name), key, tf.as_dtype(v.dtype).name, tuple(v.shape))
            for key, v in by_key.items()
        ]

        def read(_: Tensors) -> Tensors:
            return {key: tf.convert_to_tensor(variable) for key, variable in by_key.items()}

        def write(feeds: Tensors) -> Tensors:
            for key, variable in by_key.items():
                variable.assign(feeds[key])
            return {}

        self.description.groups[name] = group
        self.functions |= {f"get_{name}": trace(read), f"set_{name}": trace(write, group)}

    def argument(self, feeds: Tensors) -> Any:
        return self.step.pack({port.name: feeds[port.key] for port in self.description.inputs})

    def predict(self, feeds: Tensors) -> Tensors:
        results = keras.tree.flatten(self.model.predict_step((self.argument(feeds),)))
        keys = (port.key for port in self.description.outputs)
        return dict(zip(keys, results, strict=True))

    def train_step(self, data: Any) -> Any:
        self.batches.assign_add(1)
        return self.model.train_step(data)

    def run(self, step: Callable[[Any], Any], feeds: Tensors) -> Any:
        data = [self.argument(feeds)]
        for group in self.description.labels, self.description.sample_weights:
            if group and group[0].key in feeds:
                given = {port.name: feeds[port.key] for port in group}
                values = [given.get(port.name) for port in self.description.outputs]
                data.append(keras.tree.pack_sequence_as(self.step.result, values))
        rows = tf.shape(feeds[self.description.inputs[0].key])[0]
        with weighing_losses(self.model, rows):
            return step(tuple(data) if data[1:] else data[0])
