"""Calls the signatures of a model."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from ._batches import Batch
from ._description import describe
from ._native import Error
from ._session import PreparedCall, Session

if TYPE_CHECKING:
    from ._native import Array

Logs = dict[str, Any]


class Position(NamedTuple):
    """How far a model has been trained. It is among its variables, so a checkpoint has it."""

    epochs: int
    batches: int
    """Of the epoch that is not finished."""
    order: str
    """What decided those batches."""


def plain(logs: Logs) -> Logs:
    """With Python's numbers. A metric such as F1Score gives an array."""
    return {name: value.item() if value.ndim == 0 else value for name, value in logs.items()}


class Steps:
    def __init__(self, session: Session) -> None:
        self.session, self.ends = session, describe(session)
        self.unlabelled = dataclasses.replace(self.ends, labels=[])
        self._calls: dict[str | None, PreparedCall[list[Array]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Steps, (self.session,)

    def require_training(self) -> None:
        if not self.ends.groups:
            raise Error(
                "this model can only predict; to train or evaluate it, freeze the Keras model with "
                "python -m treadle.freeze model.keras model/ --trainable"
            )

    def predict(self, batch: Batch) -> list[Array]:
        if None not in self._calls:
            fetches, feeds = ([p.key for p in end] for end in (self.ends.outputs, self.ends.inputs))
            self._calls[None] = self.session.prepare(fetches, feeds)
        return self._calls[None](*batch)

    def step(self, key: str, batch: Batch) -> Logs:
        """Trains on a batch or evaluates it. Returns the metrics since they were reset."""
        ends = self.ends
        if len(batch) > len(ends.inputs) + len(ends.labels):
            if ends.why_unweighted:
                raise Error(f"the model takes no sample or class weights: {ends.why_unweighted}")
            key += "_weighted"
        names = ends.metrics[key]
        if key not in self._calls:
            ports = (ends.inputs + ends.labels + ends.sample_weights)[: len(batch)]
            self._calls[key] = self.session.prepare(names, [p.key for p in ports], signature=key)
        return dict(zip(names, self._calls[key](*batch), strict=True))

    def metrics(self) -> Logs:
        return self.step("metrics", [])

    def run(self, key: str) -> None:
        self.session.run(signature=key)

    def read(self, group: str) -> list[Array]:
        self.require_training()
        keys = [port.key for port in self.ends.groups[group]]
        return self.session.run(keys, signature=f"get_{group}") if keys else []

    def write(self, group: str, values: Sequence[Any]) -> None:
        """In one transaction."""
        feeds = {p.key: value for p, value in zip(self.ends.groups[group], values, strict=True)}
        self.session.run(None, feeds, signature=f"set_{group}")

    @property
    def position(self) -> Position:
        epochs, batches, order = self.read("progress")
        return Position(int(epochs), int(batches), order.item().decode())

    @position.setter
    def position(self, position: Position) -> None:
        self.write("progress", position)

    @contextmanager
    def fresh_metrics(self) -> Iterator[None]:
        """Afterwards the metrics and the seeds of dropout are back, so training is undisturbed."""
        kept = self.read("scratch")
        try:
            self.run("reset_metrics")
            yield
        finally:
            self.write("scratch", kept)
