"""What `Model.fit` calls between batches and epochs, with Keras's names and meanings."""

from __future__ import annotations

import io
import math
import os
import re
import shutil
import string
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _folder
from ._native import Error
from ._session import Session
from ._steps import Logs, Steps

if TYPE_CHECKING:
    from ._fitting import Fit
    from ._model import Model

__all__ = ["BackupAndRestore", "Callback", "EarlyStopping", "ModelCheckpoint", "ReduceLROnPlateau"]

Mode = Literal["auto", "min", "max"]
Frequency = int | Literal["epoch"]

_RISING = (
    r"acc|accuracy|auc|auroc|prc|precision|recall|sensitivity|specificity|f1|r2|score|iou|io_u|dice"
    r"|similarity|correlation|true_(posi|nega)tives"
)
_FALLING = (
    r"loss|error|r?mse|mae|mape|msle|crossentropy|hinge|divergence|kld|poisson|log_?cosh|huber"
    r"|false_(posi|nega)tives"
)


def _direction(metric: str) -> Mode:
    """The last word that tells decides, since an output's name comes first. "auto" if none does."""
    words = re.match(rf"(?:.*_)?(?:(?P<rises>{_RISING})|{_FALLING})(?:_|$)", metric.lower())
    return "auto" if words is None else "max" if words["rises"] else "min"


class Callback:
    """A subclass overrides the events that it wants, and may set `self.model.stop_training`."""

    model: Model
    _fit: Fit

    def on_train_begin(self, logs: Logs) -> None: ...
    def on_epoch_begin(self, epoch: int, logs: Logs) -> None: ...
    def on_train_batch_end(self, batch: int, logs: Logs) -> None: ...
    def on_epoch_end(self, epoch: int, logs: Logs) -> None: ...
    def on_train_end(self, logs: Logs) -> None: ...

    def get_state(self) -> dict[str, Any]:
        """The numbers and arrays that a backup must keep for this callback."""
        return {}

    def set_state(self, state: dict[str, Any]) -> None: ...


class _Monitor(Callback):
    """Follows one metric, and counts the epochs since it last improved."""

    def __init__(self, monitor: str, mode: Mode, min_delta: float = 0.0) -> None:
        if mode not in ("auto", "min", "max"):
            raise Error(f"mode must be 'auto', 'min' or 'max', not {mode!r}")
        if mode == "auto":
            mode = _direction(monitor)
        self.monitor, self.mode, self.min_delta = monitor, mode, abs(min_delta)
        self._sign = 1 if mode == "min" else -1
        self._forget()

    def _forget(self) -> None:
        self.best, self.wait = self._sign * math.inf, 0

    def _require_metric(self) -> None:
        """Before any training, since a misspelt name would silently switch the callback off."""
        names = self._fit.metric_names
        if self.monitor not in names:
            raise Error(
                f"{type(self).__name__} monitors '{self.monitor}', but this fit has only "
                f"{', '.join(names)}; those that start with val_ need validation data"
            )
        if self.mode == "auto":
            raise Error(
                f"{type(self).__name__} cannot tell whether '{self.monitor}' should rise or fall; "
                "give mode='max' or mode='min'"
            )

    def _beats(self, logs: Logs, mark: float) -> bool:
        return bool(self._sign * logs[self.monitor] < self._sign * mark - self.min_delta)

    def _improves(self, logs: Logs) -> bool:
        if self._beats(logs, self.best):
            self.best, self.wait = logs[self.monitor], 0
            return True
        self.wait += 1
        return False

    def get_state(self) -> dict[str, Any]:
        return {"best": self.best, "wait": self.wait}

    def set_state(self, state: dict[str, Any]) -> None:
        self.best, self.wait = float(state["best"]), int(state["wait"])


class EarlyStopping(_Monitor):
    """Ends training once the metric has not improved for `patience` epochs.

    An improvement that does not beat the `baseline` does not start the count again.
    """

    def __init__(
        self,
        monitor: str = "val_loss",
        min_delta: float = 0.0,
        patience: int = 0,
        verbose: int = 0,
        mode: Mode = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
        start_from_epoch: int = 0,
    ) -> None:
        super().__init__(monitor, mode, min_delta)
        self.patience, self.verbose, self.baseline = patience, verbose, baseline
        self.restore_best_weights, self.start_from_epoch = restore_best_weights, start_from_epoch
        self.best_epoch = self.stopped_epoch = 0
        self.best_weights: list[Any] = []

    def on_train_begin(self, logs: Logs) -> None:
        self._require_metric()
        self._forget()
        self.best_epoch, self.stopped_epoch, self.best_weights = 0, 0, []

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.monitor not in logs or epoch < self.start_from_epoch:
            return
        waited = self.wait
        if self._improves(logs):
            if self.baseline is not None and not self._beats(logs, self.baseline):
                self.wait = waited + 1
            self.best_epoch = epoch
            self.best_weights = self.model.get_weights() if self.restore_best_weights else []
        elif self.wait >= self.patience:
            self.stopped_epoch, self.model.stop_training = epoch, True
            if self.verbose:
                print(f"Stopping early: {self.monitor} was best in epoch {self.best_epoch + 1}")

    def on_train_end(self, logs: Logs) -> None:
        if self.best_weights:
            self.model.set_weights(self.best_weights)

    def get_state(self) -> dict[str, Any]:
        weights = {f"weight{index}": weight for index, weight in enumerate(self.best_weights)}
        return super().get_state() | weights | {"epochs": [self.best_epoch, self.stopped_epoch]}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.best_epoch, self.stopped_epoch = map(int, state["epochs"])
        self.best_weights = [value for name, value in state.items() if name.startswith("weight")]


class ReduceLROnPlateau(_Monitor):
    """Multiplies the learning rate by `factor` after `patience` epochs without improvement."""

    def __init__(
        self,
        monitor: str = "val_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 0,
        mode: Mode = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0.0,
    ) -> None:
        if not 0 < factor < 1:
            raise Error(f"factor must lie between 0 and 1, but is {factor}")
        super().__init__(monitor, mode, min_delta)
        self.factor, self.patience, self.min_lr = factor, patience, min_lr
        self.verbose, self.cooldown, self._cooling = verbose, cooldown, 0

    def on_train_begin(self, logs: Logs) -> None:
        self._require_metric()
        self.model._require_learning_rate()
        self._forget()
        self._cooling = 0

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.monitor not in logs:
            return
        self._cooling = max(self._cooling - 1, 0)
        if self._improves(logs) or self._cooling:
            self.wait = 0
        elif self.wait >= self.patience and self.model.learning_rate > np.float32(self.min_lr):
            rate = max(self.model.learning_rate * self.factor, self.min_lr)
            self.model.learning_rate, self.wait, self._cooling = rate, 0, self.cooldown
            if self.verbose:
                print(f"Reducing the learning rate to {rate:g} after epoch {epoch + 1}")

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"cooling": self._cooling}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._cooling = int(state["cooling"])


class ModelCheckpoint(_Monitor):
    """Saves the model after each epoch, or each that improves the metric.

    `filepath` is a folder, and may have fields such as {epoch:02d} and {val_loss:.2f}. With one of
    the second kind, an epoch that is not validated is not saved.
    """

    def __init__(
        self,
        filepath: str | os.PathLike[str],
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        *,
        mode: Mode = "auto",
    ) -> None:
        super().__init__(monitor, mode)
        self.filepath, self.verbose, self.save_best_only = filepath, verbose, save_best_only

    def on_train_begin(self, logs: Logs) -> None:
        if self.save_best_only:
            self._require_metric()
        _folder.refuse_unwritable(Path(self.filepath))

    @property
    def _fields(self) -> set[str]:
        parts = string.Formatter().parse(os.fspath(self.filepath))
        return {re.split(r"[.\[]", field)[0] for _, field, _, _ in parts if field is not None}

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        known = {"epoch", *logs, *self._fit.metric_names}  # other callbacks may add to the logs
        if unknown := self._fields - known:
            listed = ", ".join(sorted(known))
            raise Error(f"'{self.filepath}' has the field '{min(unknown)}', not one of {listed}")
        if not self._fields <= {"epoch", *logs}:
            return
        if self.save_best_only and (self.monitor not in logs or not self._improves(logs)):
            return
        folder = os.fspath(self.filepath).format(epoch=epoch + 1, **logs)
        self.model.save(folder)
        if self.verbose:
            print(f"Saved epoch {epoch + 1} to {folder}")


class BackupAndRestore(Callback):
    """Lets a job that was killed run again, and go on to the bits of an unbroken run.

    It saves after each epoch, and also after every `save_freq` batches if that is a number. A fit
    that finds a backup starts from it. One that ends removes it, if `delete_checkpoint`.
    """

    def __init__(
        self,
        backup_dir: str | os.PathLike[str],
        save_freq: Frequency = "epoch",
        *,
        delete_checkpoint: bool = True,
    ) -> None:
        if save_freq != "epoch" and not (isinstance(save_freq, int) and save_freq > 0):
            raise Error(f"save_freq must be 'epoch' or a number of batches, not {save_freq!r}")
        self.backup_dir, self.save_freq = Path(backup_dir), save_freq
        self.delete_checkpoint = delete_checkpoint

    @property
    def _latest(self) -> Path:
        """A folder of its own, so that removing it takes nothing of the user's."""
        return self.backup_dir / "backup"

    def on_train_begin(self, logs: Logs) -> None:
        _folder.refuse_unwritable(self._latest)
        if (self._latest / _folder.GRAPH).exists():
            self._restore()

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        if self.save_freq != "epoch" and (batch + 1) % self.save_freq == 0:
            self._save()

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self._save()

    def on_train_end(self, logs: Logs) -> None:
        if self.delete_checkpoint and self._latest.exists():
            # After one rename, a kill cannot leave half of it to be restored.
            removed = self._latest.with_name(".removed-backup")
            shutil.rmtree(removed, ignore_errors=True)
            shutil.rmtree(self._latest.rename(removed))

    def _owners(self) -> dict[str, Callback]:
        return {f"{i}.{type(each).__name__}/": each for i, each in enumerate(self._fit.callbacks)}

    def _save(self) -> None:
        """The fit's own state goes into a variable, so that one atomic checkpoint holds all."""
        fit = self._fit
        state: dict[str, Any] = {"epoch": fit.epoch, "epochs": fit.history.epoch}
        state |= {"stop": self.model.stop_training, "order": fit.order}
        state |= {f"history/{name}": values for name, values in fit.history.items()}
        for prefix, callback in self._owners().items():
            state |= {prefix + name: value for name, value in callback.get_state().items()}
        archive = io.BytesIO()
        np.savez(archive, **state)
        fit.steps.write("backup", [archive.getvalue()])
        try:
            self.model.save(self._latest)
        finally:
            fit.steps.write("backup", [b""])

    def _restore(self) -> None:
        fit = self._fit
        saved = Steps(Session(self._latest))
        archive = saved.read("backup")[0].item() if saved.ends == fit.steps.ends else b""
        if not archive:
            raise Error(
                f"{self._latest} is no backup of this model; remove it, or give another folder"
            )
        self.model.session.restore(self._latest / _folder.CHECKPOINT)
        fit.steps.write("backup", [b""])
        state = dict(np.load(io.BytesIO(archive)))

        def under(prefix: str) -> dict[str, Any]:
            return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}

        if state["order"] != fit.order:
            message = f"{self._latest} was trained with {state['order']}, and now has {fit.order}"
            warnings.warn(message, stacklevel=2)
        fit.epoch, fit.history.epoch = int(state["epoch"]), state["epochs"].tolist()
        self.model.stop_training = bool(state["stop"])
        for name, values in under("history/").items():
            fit.history[name] = values.tolist() if values.ndim == 1 else list(values)
        for prefix, callback in self._owners().items():
            if own := under(prefix):
                callback.set_state(own)
        if fit.verbose:
            print(f"Going on from {self._latest}, after {fit.epoch} of {fit.epochs} epochs")
