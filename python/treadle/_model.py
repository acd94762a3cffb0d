"""Keras's fit, evaluate and predict, on a model that `freeze --trainable` has written."""

from __future__ import annotations

import copy
import operator
import os
import pickle
import sys
from collections.abc import Container, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _drafts, _fitting, _folder, _prediction, _source
from ._batches import ClassWeight, Table, open_data
from ._conversion import convert
from ._fitting import History, Pass
from ._native import Error
from ._progress import Verbosity
from ._session import Session
from ._steps import Logs, Steps
from .callbacks import BackupAndRestore, Callback

if TYPE_CHECKING:
    from ._native import Array

_BATCH_SIZE = 32


class Model:
    """Trains, evaluates and scores, with Keras's names and meanings. It needs no TensorFlow.

    `model` is a folder from `python -m treadle.freeze --trainable` or from `save`. Any other model
    that a Session opens can predict. The options are those of Session.

    Any number of threads may predict at once, but only one may fit or evaluate. A copy or a pickle
    has weights of its own.
    """

    def __init__(self, model: _source.Source, **options: Any) -> None:
        self._steps = Steps(Session(model, **options))
        self.stop_training = False
        """A callback sets it to end `fit`."""

    @property
    def session(self) -> Session:
        """The one that holds the variables."""
        return self._steps.session

    @property
    def input_names(self) -> list[str]:
        return [port.name for port in self._steps.ends.inputs]

    @property
    def output_names(self) -> list[str]:
        return [port.name for port in self._steps.ends.outputs]

    @property
    def epochs_trained(self) -> int:
        """By all calls of `fit`, also those before the model was saved."""
        return self._steps.position.epochs

    @property
    def learning_rate(self) -> float:
        self._require_learning_rate()
        return float(self._steps.read("learning_rate")[0])

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self._require_learning_rate()
        self._steps.write("learning_rate", [rate])

    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Verbosity = 1,
        callbacks: Iterable[Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: ClassWeight | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: int | Iterable[int] = 1,
        *,
        seed: int = 0,
    ) -> History:
        """Trains from `initial_epoch` up to `epochs`, and returns each metric's values by epoch.

        The order of an epoch's rows depends only on `seed` and on `epochs_trained`. If the last
        epoch was interrupted, and this call makes the same batches, it first finishes that one.
        """
        self._steps.require_training()
        ends = self._steps.ends
        data, held_out = open_data(ends, x, y, sample_weight, class_weight), None
        if isinstance(validation_data, tuple | list) and _is_pair(validation_data):
            held_out = open_data(ends, *validation_data)
        elif validation_data is not None:
            held_out = open_data(ends, validation_data)
        elif validation_split:
            if not isinstance(data, Table):
                raise Error("validation_split needs arrays, not batches; give validation_data")
            data, held_out = data.split(validation_split)

        training = self._pass(data, batch_size, steps_per_epoch, "steps_per_epoch")
        validation = None
        if held_out is not None:
            size = validation_batch_size or batch_size
            validation = self._pass(held_out, size, validation_steps, "validation_steps")
        first, last = _count("initial_epoch", initial_epoch, 0), _count("epochs", epochs, 0)
        for source, remedy in (training, "steps_per_epoch"), (validation, "validation_steps"):
            if source is not None and source.runs_dry and last - first > 1:
                raise Error(
                    "an iterator gives its batches only once, which serves one epoch; give "
                    f"{remedy}, or a list or another iterable that can start again"
                )
        return _fitting.Fit(
            self,
            self._steps,
            training,
            validation,
            _validated_epochs(validation_freq),
            _count("seed", seed, 0) % (1 << 32) if shuffle else None,
            _in_calling_order(callbacks),
            verbose,
            first,
            last,
        ).run()

    def evaluate(
        self,
        x: Any,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Verbosity = 0,
        sample_weight: Any = None,
        steps: int | None = None,
        *,
        return_dict: bool = True,
    ) -> Logs:
        """The loss and the metrics, by name. It changes nothing in the model."""
        self._steps.require_training()
        if not return_dict:
            raise Error("evaluate always returns a dictionary; take the metrics from it by name")
        data = open_data(self._steps.ends, x, y, sample_weight)
        return _fitting.evaluate(self._steps, self._pass(data, batch_size, steps, "steps"), verbose)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Verbosity = 0,
        steps: int | None = None,
    ) -> Any:
        """The outputs, as an array, a list or a dictionary. `x` is read a few batches at a time."""
        data = open_data(self._steps.unlabelled, x)
        if batch_size is None and isinstance(data, Table):
            batch_size = self._fixed_batch_size or _prediction.batch_size_for(data)
        return _prediction.predict(
            self._steps, self._pass(data, batch_size, steps, "steps"), verbose
        )

    def get_weights(self) -> list[Array]:
        """In Keras's order, so that the Keras model's set_weights takes them."""
        return self._steps.read("weights")

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Sets them all, or none if one does not fit."""
        self._steps.require_training()
        ports = self._steps.ends.groups["weights"]
        if len(weights) != len(ports):
            raise Error(f"the model has {len(ports)} weights, but {len(weights)} were given")
        arrays = [convert(p.name, w, p.dtype) for p, w in zip(ports, weights, strict=True)]
        for port, array in zip(ports, arrays, strict=True):
            if array.shape != port.shape:
                raise Error(
                    f"the weight '{port.name}' has the shape {port.shape}, not {array.shape}"
                )
        self._steps.write("weights", arrays)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a SavedModel, with the optimizer's state and how far training has come.

        If the folder has an earlier state of this model, that stays whole until the new one is.
        """
        self._steps.require_training()
        folder = Path(folder)
        if self._is_saved_in(folder):
            self.session.save(folder / _folder.CHECKPOINT)
            _drafts.clear_abandoned(folder)
            return
        with _folder.drafting(folder) as draft:
            _source.unpack(self.session._read_source(), draft)
            self.session.save(draft / _folder.CHECKPOINT)

    def __copy__(self) -> Model:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Model:
        """The copies of a Session would share their variables."""
        twin: Model = pickle.loads(pickle.dumps(self))
        return twin

    def _is_saved_in(self, folder: Path) -> bool:
        files, graph = self.session._read_source(), folder / _folder.GRAPH
        is_readable = graph.is_file() and os.access(graph, os.R_OK)
        return is_readable and isinstance(files, dict) and graph.read_bytes() == files[graph.name]

    @property
    def _fixed_batch_size(self) -> int | None:
        return next((p.shape[0] for p in self._steps.ends.inputs if p.shape and p.shape[0]), None)

    def _pass(self, data: Any, batch_size: int | None, steps: int | None, name: str) -> Pass:
        size = (self._fixed_batch_size or _BATCH_SIZE) if batch_size is None else batch_size
        if isinstance(data, Table):
            data.first_row()  # so that unfit validation data shows before an epoch is spent
        return Pass(
            data, _count("batch_size", size, 1), None if steps is None else _count(name, steps, 1)
        )

    def _require_learning_rate(self) -> None:
        self._steps.require_training()
        if not self._steps.ends.groups["learning_rate"]:
            raise Error("the optimizer follows a schedule, so it has no learning rate of its own")


def _is_pair(data: Sequence[Any]) -> bool:
    """Whether it is (x, y) or (x, y, sample_weight), and not a short list of batches."""
    return len(data) in (2, 3) and (isinstance(data, tuple) or not isinstance(data[1], tuple))


def _validated_epochs(given: int | Iterable[int]) -> Container[int]:
    if isinstance(given, Iterable):
        return {_count("an epoch of validation_freq", epoch, 1) for epoch in given}
    return range(0, sys.maxsize, _count("validation_freq", given, 1))


def _in_calling_order(callbacks: Iterable[Callback] | None) -> list[Callback]:
    """A backup comes last, so that it holds what the others have done."""
    listed = list(callbacks or ())
    for callback in listed:
        if not isinstance(callback, Callback):
            raise TypeError(f"{callback!r} is not one of treadle.callbacks, or a subclass of one")
    return sorted(listed, key=lambda callback: isinstance(callback, BackupAndRestore))


def _count(name: str, value: int, least: int) -> int:
    if not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise Error(f"{name} must be at least {least}, but is {value}")
    return operator.index(value)
