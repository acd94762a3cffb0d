"""The loops over batches and epochs."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ._batches import Batch, Stream, Table
from ._native import Error
from ._progress import Progress, Verbosity
from ._steps import Logs, Position, Steps, plain

if TYPE_CHECKING:
    from ._model import Model
    from .callbacks import Callback


class History(dict[str, list[Any]]):
    """Each metric's values by epoch. As in Keras, `epoch` has the numbers of those epochs."""

    def __init__(self) -> None:
        super().__init__()
        self.epoch: list[int] = []

    @property
    def history(self) -> dict[str, list[Any]]:
        return dict(self)


@dataclass
class Pass:
    """Data, and how it is cut into batches."""

    data: Table | Stream
    batch_size: int
    steps: int | None

    @property
    def length(self) -> int | None:
        return self.steps or self.data.batch_count(self.batch_size)

    @property
    def runs_dry(self) -> bool:
        """Whether a second pass would find nothing."""
        return isinstance(self.data, Stream) and self.data.is_one_shot and self.steps is None


def evaluate(steps: Steps, source: Pass, verbose: Verbosity) -> Logs:
    logs: Logs = {}
    with steps.fresh_metrics(), Progress("Evaluating", source.length, verbose) as progress:
        for batch in itertools.islice(source.data.batches(source.batch_size), source.steps):
            logs = steps.step("evaluate", batch)
            progress.advance(logs)
    if not logs:
        raise Error("there are no examples to evaluate")
    progress.print(logs)
    return plain(logs)


@dataclass
class Fit:
    """One call of `Model.fit`. A callback that restores a backup moves `epoch` and `history`."""

    model: Model
    steps: Steps
    training: Pass
    validation: Pass | None
    validated_epochs: Container[int]
    """Counted from 1."""
    seed: int | None
    """None keeps the rows in their order."""
    callbacks: Sequence[Callback]
    verbose: Verbosity
    epoch: int
    epochs: int
    history: History = field(default_factory=History)
    _endless: Iterator[Batch] | None = None

    @property
    def order(self) -> str:
        """An interrupted epoch can be finished only by a call that makes the same batches."""
        source, data = self.training, self.training.data
        rows = f"{len(data.rows)}:{data.digest}" if isinstance(data, Table) else None
        return f"rows={rows} batch_size={source.batch_size} steps={source.steps} seed={self.seed}"

    @property
    def metric_names(self) -> list[str]:
        metrics = self.steps.ends.metrics
        validated = metrics["evaluate"] if self.validation is not None else []
        return [*metrics["train"], *(f"val_{name}" for name in validated)]

    def run(self) -> History:
        self.model.stop_training = False
        for callback in self.callbacks:
            callback.model, callback._fit = self.model, self
        try:
            self._tell("on_train_begin", {})
            logs: Logs = {}
            while self.epoch < self.epochs and not self.model.stop_training:
                logs = self._run_epoch()
            self.steps.run("finish")
            self._tell("on_train_end", logs)
        finally:
            for callback in self.callbacks:
                del callback._fit  # it holds the data
        return self.history

    def _tell(self, event: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, event)(*arguments)

    def _run_epoch(self) -> Logs:
        steps, epoch, position = self.steps, self.epoch, self.steps.position
        if position.batches == 0 or position.order != self.order:
            steps.position = position = Position(position.epochs, 0, self.order)
            steps.run("reset_metrics")
            self._tell("on_epoch_begin", epoch, {})
        title = f"Epoch {epoch + 1}/{self.epochs}"
        with Progress(title, self.training.length, self.verbose, position.batches) as progress:
            logs = self._train(position, progress)
            if self.validation is not None and epoch + 1 in self.validated_epochs:
                scores = evaluate(steps, self.validation, verbose=0)
                logs |= {f"val_{name}": value for name, value in scores.items()}
        progress.print(logs)
        steps.position = Position(position.epochs + 1, 0, "")
        self.epoch += 1
        self.history.epoch.append(epoch)
        for name, value in logs.items():
            self.history.setdefault(name, []).append(value)
        self._tell("on_epoch_end", epoch, logs)
        return logs

    def _train(self, position: Position, progress: Progress) -> Logs:
        logs: Logs = {}
        for index, batch in enumerate(self._batches(position), position.batches):
            logs = self.steps.step("train", batch)
            progress.advance(logs)
            if self.callbacks:
                self._tell("on_train_batch_end", index, plain(logs))
            if self.model.stop_training:
                break
        if not logs and position.batches == 0:
            raise Error(f"there are no examples to train on in epoch {self.epoch + 1}")
        return plain(logs or self.steps.metrics())

    def _batches(self, position: Position) -> Iterator[Batch]:
        source = self.training
        if source.steps is None:
            return self._one_pass(position.epochs, position.batches)
        if self._endless is None:
            is_table = isinstance(source.data, Table)
            epochs_before = position.epochs if is_table else len(self.history.epoch)
            self._endless = self._repeat(epochs_before * source.steps + position.batches)
        return itertools.islice(self._endless, source.steps - position.batches)

    def _one_pass(self, number: int, skip: int) -> Iterator[Batch]:
        seed = None if self.seed is None else [self.seed, number]
        return self.training.data.batches(self.training.batch_size, skip, seed)

    def _repeat(self, skip: int) -> Iterator[Batch]:
        """With steps_per_epoch, an epoch goes on in the data where the one before it ended."""
        count = self.training.data.batch_count(self.training.batch_size)
        first, skip = divmod(skip, count) if count else (0, skip)
        for number in itertools.count(first):
            is_empty = True
            for batch in self._one_pass(number, skip if count else 0):
                is_empty = False
                if count or skip == 0:
                    yield batch
                else:
                    skip -= 1
            skip = 0 if count else skip
            if is_empty:
                return
