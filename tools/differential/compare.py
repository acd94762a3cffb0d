"""Runs many cases as one graph, in TensorFlow and in Treadle, and compares the results."""

import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .draw import Array, Draw

Results = dict[str, Array]


class Refused(Exception):
    """One of the cases did not run."""


@dataclass
class Case:
    label: str
    draw: Draw
    fetches: list[str]
    ops: set[str]
    refusal: str = ""  # why TensorFlow would not build it


Runner = Callable[[list[Case]], Results]


def feeds_of(cases: list[Case]) -> dict[str, Array]:
    return {name: array for case in cases for name, array in case.draw.feeds.items()}


def run_tensorflow(graph: Any, cases: list[Case]) -> Results:
    """The graph as written: no rewriting, and a new session so that seeded ops start afresh."""
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
    config.intra_op_parallelism_threads = 1
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    fetches = {name: c.draw.references.get(name, name) for c in cases for name in c.fetches}
    try:
        with tf.compat.v1.Session(graph=graph, config=config) as session:
            values = session.run(fetches, feeds_of(cases))
    except tf.errors.OpError as error:
        lines = error.message.partition("Original stack trace")[0].splitlines()
        cause = [
            line for line in lines if not line.startswith(("  ", "Graph execution", "Detected"))
        ]
        raise Refused("\n".join(cause)) from error
    return {name: np.asarray(value) for name, value in values.items()}


def run_treadle(command: list[str], folder: Path, cases: list[Case]) -> Results:
    inputs, outputs = folder / "inputs.npz", folder / "outputs.npz"
    feeds: dict[str, Any] = feeds_of(cases)
    np.savez(inputs, **feeds)
    arguments = [*command, f"--inputs={inputs}", f"--output={outputs}", "--timeout=20"]
    arguments += [f"--fetch={name}" for case in cases for name in case.fetches]
    process = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if process.returncode != 0:
        raise Refused(f"exit {process.returncode}: {process.stderr.strip()}")
    with np.load(outputs) as archive:
        return dict(archive)


def isolate(run: Runner, cases: list[Case], results: Results) -> Iterator[tuple[Case, str]]:
    """Fills `results` for the cases that run, and yields the others with the cause."""
    if not cases:
        return
    try:
        results.update(run(cases))
    except Refused as refusal:
        named = [case for case in cases if f"{case.label}/" in str(refusal)]
        if len(cases) == 1 or len(named) == 1:
            culprit = (named or cases)[0]
            yield culprit, str(refusal)
            yield from isolate(run, [case for case in cases if case is not culprit], results)
        else:
            yield from isolate(run, cases[: len(cases) // 2], results)
            yield from isolate(run, cases[len(cases) // 2 :], results)


def difference(got: Array, want: Array, draw: Draw) -> str | None:
    """Integers, NaN and infinities must match exactly; other floats within the case's tolerance."""
    if want.dtype.name == "bfloat16":
        want = want.astype("float32")
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{list(got.shape)}, but TensorFlow has {want.dtype}{list(want.shape)}"
    wrong = got != want
    if want.dtype.kind in "fc":
        finite = np.isfinite(want)
        size = np.abs(np.where(finite, want, 0)).astype("float64")
        floor = size.max(initial=1) if draw.floor is None else draw.floor
        tolerance = draw.tolerance * (1e-7 if want.dtype == "float64" else 1)
        if want.dtype == "float16" and tolerance > 0:
            tolerance = max(tolerance, 1e-3)  # one last bit
        with np.errstate(invalid="ignore", over="ignore"):
            close = finite & (np.abs(got - want) <= tolerance * (size + floor))
        wrong = wrong & ~close & ~(np.isnan(got) & np.isnan(want))
    if not wrong.any():
        return None
    at = tuple(int(index) for index in np.argwhere(wrong)[0])
    return (
        f"{wrong.sum()} of {want.dtype}{list(want.shape)} differ; "
        f"at {list(at)} {got[at]!s}, but TensorFlow has {want[at]!s}"
    )
