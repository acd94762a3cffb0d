"""Judges a result by the rules of the conformance cases."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_SIZE = 8192


def sample(array: NDArray[Any]) -> NDArray[Any]:
    """The values that a case stores of a result."""
    if array.size <= SAMPLE_SIZE:
        return array.flatten()
    places = np.random.RandomState(0).randint(0, array.size, SAMPLE_SIZE)
    places[:2] = 0, array.size - 1
    return array.flat[places]


@dataclass
class Expected:
    values: NDArray[Any]  # a sample()
    shape: tuple[int, ...]
    tolerance: float = 1e-4
    floor: float | None = None  # errors are relative to |value| + floor; None: the largest |value|

    def error(self, result: NDArray[Any]) -> float:
        """The largest difference over the largest expected magnitude, in a result of this shape."""
        finite = np.isfinite(self.values)
        got, want = sample(result)[finite].astype(float), self.values[finite].astype(float)
        return float(np.abs(got - want).max(initial=0) / (np.abs(want).max(initial=0) + 1e-30))

    def fault(self, result: NDArray[Any]) -> str | None:
        if (result.dtype, result.shape) != (self.values.dtype, self.shape):
            return f"{result.dtype}{result.shape} instead of {self.values.dtype}{self.shape}"
        got, want = sample(result), self.values
        inexact = np.isfinite(want) & (want.dtype.kind == "f")
        if not np.array_equal(got[~inexact], want[~inexact], equal_nan=True):
            return "integers, NaN or infinities differ"
        got, want = got[inexact].astype(float), want[inexact].astype(float)
        floor = np.abs(want).max(initial=0) if self.floor is None else self.floor
        error = (np.abs(got - want) / (np.abs(want) + floor + 1e-30)).max(initial=0)
        return None if error <= self.tolerance else f"error {error:.2g}, over {self.tolerance:g}"
