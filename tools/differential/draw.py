"""The random choices of one case, and the registry of the functions that make cases."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

T = TypeVar("T")
Array = NDArray[Any]
Tensor = Any
Shape = list[int]

FLOATS = ["float32", "float32", "float64"]
INDICES = ["int32", "int64"]
SIGNED = FLOATS + INDICES
NUMBERS = [*SIGNED, "uint8"]
COMPUTED = [*NUMBERS, "bool"]
STORED = [*COMPUTED, "float16", "int8", "int16"]

EDGE_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.5, 6.0, 30.0, -30.0]


def op(name: str, /, *inputs: Any, **attributes: Any) -> Tensor:
    """Adds a node of exactly this op, with its inputs in the order of its definition."""
    return getattr(tf.raw_ops, name).__wrapped__(*inputs, **attributes)


@dataclass
class Draw:
    """Collects a case's feeds, and how closely its floats must agree."""

    random: Random
    feeds: dict[str, Array] = field(default_factory=dict)
    references: dict[str, str] = field(default_factory=dict)
    tolerance: float = 0.0
    floor: float | None = 0.0

    def __post_init__(self) -> None:
        self.arrays = np.random.default_rng(self.random.getrandbits(64))

    def rounds(self, floor: float = 1e-30) -> None:
        """Each result is a few roundings from the true one, or from `floor` if that is larger."""
        self.tolerance, self.floor = 1e-5, floor

    def sums(self) -> None:
        """Results depend on the order of a sum, so errors scale with the largest of them."""
        self.tolerance, self.floor = 5e-5, None

    def judged_by(self, fetch: Tensor, equivalent: Tensor) -> Tensor:
        """Has TensorFlow compute `equivalent` instead, where its kernel for `fetch` is wrong."""
        self.references[fetch.name] = equivalent.name
        return fetch

    def pick(self, choices: Sequence[T]) -> T:
        return self.random.choice(choices)

    def flip(self, chance: float = 0.5) -> bool:
        return self.random.random() < chance

    def between(self, low: int, high: int) -> int:
        return self.random.randint(low, high)

    def several(self, count: int, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in range(count)]

    def shuffled(self, count: int) -> list[int]:
        return self.random.sample(range(count), count)

    def size(self, empty: bool = True) -> int:
        return 0 if empty and self.flip(0.04) else self.pick([1, 1, 2, 2, 3, 3, 4, 5, 7])

    def shape(self, low: int = 0, high: int = 4, empty: bool = True) -> Shape:
        """Small, but often with one axis that is longer than a vector, and seldom a long one."""
        sizes = [self.size(empty) for _ in range(self.between(low, high))]
        if sizes and self.flip(0.3):
            sizes[self.between(0, len(sizes) - 1)] = self.pick([8, 16, 17, 33, 70])
        elif sizes and high >= 4 and math.prod(sizes) <= 12 and self.flip(0.05):
            sizes[self.between(0, len(sizes) - 1)] = self.between(1000, 9000)
        return sizes

    def broadcastable(self, shape: Shape) -> Shape:
        """A shape that broadcasts to `shape`."""
        if self.flip(0.4):
            return shape
        return [1 if self.flip(0.3) else size for size in shape[self.between(0, len(shape)) :]]

    def spelled(self, axis: int, rank: int) -> int:
        return axis - rank if self.flip(0.3) else axis

    def axis(self, rank: int) -> int:
        return self.between(-rank, rank - 1)

    def axes(self, rank: int) -> list[int]:
        return [self.spelled(axis, rank) for axis in self.shuffled(rank)[: self.between(0, rank)]]

    def values(self, shape: Shape, dtype: str, edges: bool = False) -> Array:
        """With `edges`, sometimes NaN, infinities and the ends of an integer type's range."""
        if dtype == "bool":
            return np.asarray(self.arrays.random(shape) < self.pick([0.1, 0.5, 0.9]))
        plain: Array
        if dtype.startswith("float"):
            plain, special = self.arrays.normal(0, 1.5, shape), np.array(EDGE_FLOATS)
        else:
            limits = np.iinfo(dtype)
            plain = self.arrays.integers(max(limits.min, -9), 10, shape)
            special = np.array([limits.min, limits.max, limits.max - 1, 0], dtype)
            plain = plain.astype(dtype)
        if edges and self.flip(0.4):
            chosen = self.arrays.random(shape) < 0.3
            plain = np.where(chosen, self.arrays.choice(special, shape), plain)
        return np.asarray(plain, dtype)

    def operand(self, array: Any, dtype: str | None = None, shaped: bool = False) -> Tensor:
        """A constant or a feed. With `shaped`, TensorFlow knows its shape while building."""
        array = np.asarray(array, dtype)
        if self.flip(0.35):
            return tf.constant(array)
        known = shaped or self.flip(0.7)
        fed = op("Placeholder", array.dtype, shape=array.shape if known else None)
        self.feeds[fed.name] = array
        return fed

    def tensor(self, shape: Shape, dtype: str = "float32", edges: bool = False) -> Tensor:
        return self.operand(self.values(shape, dtype, edges))

    def any_tensor(self, shape: Shape) -> Tensor:
        return self.tensor(shape, self.pick(STORED), edges=True)

    def index(self, values: Any, dtype: str | None = None) -> Tensor:
        """Sizes, axes or indices, which sometimes no plan can know before the run."""
        array = np.asarray(values, dtype or self.pick(INDICES))
        if self.flip(0.1) and np.all(np.abs(array) < 2**24):
            return op("Cast", op("Floor", self.operand(array + 0.5, "float32")), array.dtype)
        return self.operand(array)

    def indices(self, shape: Shape, low: int, high: int, dtype: str | None = None) -> Tensor:
        """From `low` up to, but not including, `high`."""
        return self.index(self.arrays.integers(low, high, shape), dtype)


# Takes a name from its registration, and returns the tensor or tensors to fetch.
Generator = Callable[[Draw, str], Any]
GENERATORS: list[tuple[str, Generator]] = []


def generates(names: str, weight: int = 1) -> Callable[[Generator], Generator]:
    def register(generator: Generator) -> Generator:
        GENERATORS.extend((name, generator) for name in names.split() * weight)
        return generator

    return register
