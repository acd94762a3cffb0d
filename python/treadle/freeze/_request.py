"""What goes into freezing, and what comes out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from .. import Error, TensorInfo

Arrays = dict[str, NDArray[Any]]
Tolerance = float | Literal["auto"] | None


@dataclass
class Request:
    fetches: list[str]
    shapes: dict[str, Sequence[int | None]]
    inputs: Arrays
    signature: str | None
    train_step: bool
    loss: Any

    def refuse_other_options(self, kind: str) -> None:
        if self.train_step and kind != "Keras model":
            raise Error(f"--train-step needs a Keras model (.keras or .h5), not a {kind}")
        if self.signature is not None and kind != "SavedModel":
            raise Error(f"--signature is for a SavedModel, not a {kind}")


@dataclass
class Frozen:
    graph: bytes
    feeds: list[str]
    fetches: dict[str, tuple[int | None, ...] | None]  # with their shapes
    reference: Callable[[Arrays], Sequence[Any]]  # the model as it was, from feeds to fetches
    tolerance: float  # of the check, unless the user gives one


class Summary(NamedTuple):
    """What `freeze` wrote."""

    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    error: float | None
    """The largest relative difference from TensorFlow; None if the check was skipped."""


@contextmanager
def blaming(what: str, remedy: str = "") -> Iterator[None]:
    """Turns any fault into an Error that starts with `what`."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as fault:
        # Keras colours its messages, and ends some with the model's whole configuration.
        text = re.sub(r"\x1b\[\d*m", "", str(fault)).partition("Full object config")[0].strip()
        if len(text) > 1000:
            text = f"{text[:400]} ... {text[-600:]}"
        raise Error(f"{what}: {text or type(fault).__name__}\n{remedy}".strip()) from fault
