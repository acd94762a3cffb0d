"""Scores batch after batch, and gathers the results."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ._batches import Table
from ._fitting import Pass
from ._native import Error
from ._progress import Progress, Verbosity
from ._steps import Steps

if TYPE_CHECKING:
    from ._native import Array


def batch_size_for(table: Table) -> int:
    """Keras's 32, or more of small examples, for which a call would cost more than its work."""
    elements = sum(array.size for array in table.first_row())
    return min(max(32, (1 << 15) // max(1, elements)), 1024)


def predict(steps: Steps, source: Pass, verbose: Verbosity) -> Any:
    with Progress("Predicting", source.length, verbose) as progress:
        results = _results(steps, source, progress)
        if isinstance(source.data, Table):
            rows = len(source.data.rows)
            if rows == 0:
                outputs = steps.predict(source.data.first_row())
            else:
                outputs = _fill(results, min(rows, (source.steps or rows) * source.batch_size))
        else:
            outputs = [np.concatenate(parts) for parts in zip(*results, strict=True)]
    if not outputs:
        raise Error("there are no batches to predict")
    progress.print({})
    ends = steps.ends
    if ends.returns == "dict":
        return {port.name: output for port, output in zip(ends.outputs, outputs, strict=True)}
    return outputs if ends.returns == "list" else outputs[0]


def _results(steps: Steps, source: Pass, progress: Progress) -> Iterator[list[Array]]:
    for batch in itertools.islice(source.data.batches(source.batch_size), source.steps):
        outputs = steps.predict(batch)
        for port, output in zip(steps.ends.outputs, outputs, strict=True):
            if output.shape[:1] != batch[0].shape[:1]:
                raise Error(
                    f"the output '{port.name}' has the shape {list(output.shape)} for a batch of "
                    f"{len(batch[0])}, so batches cannot be joined; use Session.run"
                )
        progress.advance({})
        yield outputs


def _fill(results: Iterator[list[Array]], rows: int) -> list[Array]:
    """Joining the batches at the end would hold every result twice."""
    outputs: list[Array] = []
    start = 0
    for parts in results:
        outputs = outputs or [np.empty((rows, *part.shape[1:]), part.dtype) for part in parts]
        for output, part in zip(outputs, parts, strict=True):
            if part.shape[1:] != output.shape[1:]:
                shapes = f"{list(output.shape[1:])} to {list(part.shape[1:])}"
                raise Error(f"an output's rows change from {shapes}, so batches cannot be joined")
            output[start : start + len(part)] = part
        start += len(parts[0])
    return outputs
