"""Compares Treadle's results on the frozen graph with TensorFlow's on the original model."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import Error, Session, TensorInfo
from ._request import Arrays, Frozen, blaming

TOLERANCE = 1e-4
BATCHES = 3, 2  # two, to show that the graph has not fixed the size
OPEN_SIZE = 32  # of any other dimension: it can be halved five times
GRADIENTS = "gradients/"


def numpy_type(name: str | None) -> np.dtype[Any]:
    return np.dtype(object if name == "string" else name)


def draw(feed: TensorInfo, batch: int, random: np.random.Generator) -> NDArray[Any]:
    """Values that nearly any model takes: as an index each is 0 or 1, and a lone flag is off."""
    dtype = numpy_type(feed.dtype)
    if feed.shape is None and dtype.kind != "b":
        raise Error(
            f"the model does not say what shape '{feed.name}' has; give --shape or --inputs"
        )
    shape = [
        size if size is not None else OPEN_SIZE if axis else batch
        for axis, size in enumerate(feed.shape or ())
    ]
    if feed.dtype == "string":
        return np.full(shape, b"0", object)
    if dtype.kind == "f":
        return random.uniform(0, 2 if shape else 1, shape).astype(dtype)
    return random.integers(0, 2 if shape else 1, shape).astype(dtype)


def largest(array: NDArray[Any]) -> float:
    if array.dtype == object:
        return 0
    return float(np.abs(array[np.isfinite(array)].astype(float)).max(initial=0))


def difference(got: NDArray[Any], want: NDArray[Any], scale: float) -> float:
    """The largest |got - want| / (|want| + scale). All but finite floats must be equal."""
    if want.dtype == object:
        return 0 if np.array_equal(got, want) else np.inf
    inexact = np.isfinite(want) & (want.dtype.kind == "f")
    if got.shape != want.shape or not np.array_equal(got[~inexact], want[~inexact], equal_nan=True):
        return np.inf
    got, want = got[inexact].astype(float), want[inexact].astype(float)
    errors = np.abs(got - want) / (np.abs(want) + scale + np.finfo(np.float32).tiny)
    return float(np.nan_to_num(errors, nan=np.inf).max(initial=0))


def compare(got: Arrays, want: Arrays, tolerance: float) -> float:
    # Treadle gives bfloat16 as float32, and NumPy does not take it for a float.
    want = {k: v.astype(np.float32) if v.dtype.name == "bfloat16" else v for k, v in want.items()}
    # Some gradients, such as that of a bias before a batch norm, are nothing but rounding errors.
    # So all share a scale, which the loss bounds from below.
    scales = [largest(want[name]) for name in want if name.startswith(GRADIENTS)]
    shared = max([*scales, largest(want.get("loss", np.zeros(1))) / 100])
    worst = 0.0
    for name, expected in want.items():
        if expected.size and expected.dtype != object and np.isnan(expected).all():
            raise Error(f"TensorFlow gives only NaN for '{name}'; give real data with --inputs")
        scale = shared if name.startswith(GRADIENTS) else largest(expected)
        error = difference(got[name], expected, scale)
        if error > tolerance:
            raise Error(
                f"Treadle and TensorFlow differ on '{name}' by {error:.2g}, where {tolerance:g} is "
                "allowed.\nIf the model is random or magnifies rounding errors, use --tolerance or "
                "--no-check. Otherwise this is a bug in Treadle."
            )
        worst = max(worst, error)
    return worst


def check(
    session: Session, frozen: Frozen, feeds: list[TensorInfo], given: Arrays, tolerance: float
) -> float:
    """Returns the largest difference, or raises Error if it is over the tolerance."""
    random = np.random.default_rng(0)
    needed = [feed for feed in feeds if feed.name in given or not feed.has_default]
    open_batch = [feed.name for feed in needed if feed.shape and feed.shape[0] is None]
    given_batches = [len(given[name]) for name in open_batch if name in given and given[name].ndim]
    batches = given_batches[:1] or BATCHES
    worst = 0.0
    for batch in batches if open_batch else batches[:1]:
        arrays = {
            feed.name: given[feed.name].astype(numpy_type(feed.dtype))
            if feed.name in given
            else draw(feed, batch, random)
            for feed in needed
        }
        remedy = "Give inputs that suit it with --inputs, or skip this check with --no-check."
        with blaming("TensorFlow cannot run the model", remedy):
            want = dict(zip(frozen.fetches, map(np.asarray, frozen.reference(arrays)), strict=True))
        with blaming("Treadle cannot run the frozen graph"):
            got = dict(zip(frozen.fetches, session.run([*frozen.fetches], arrays), strict=True))
        worst = max(worst, compare(got, want, tolerance))
    return worst
