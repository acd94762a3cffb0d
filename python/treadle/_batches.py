"""Cuts the data of `fit`, `evaluate` and `predict` into batches, in bounded memory."""

from __future__ import annotations

import copy
import itertools
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ._description import Description, Port
from ._native import Error
from ._rows import Rows, column_names

if TYPE_CHECKING:
    from ._native import Array

# The inputs, then any labels, then any sample weights: the feeds of a signature.
Batch = list["Array"]
ClassWeight = Mapping[int, float]

# Several batches are converted at once, which spreads the cost of slicing a frame.
_BLOCK_BYTES = 1 << 20


def _by_port(ports: Sequence[Port], value: Any, kind: str) -> list[Any]:
    """One value for each port, from a dictionary, a list, a frame's columns or a lone array."""
    names = [port.name for port in ports]
    listed = ", ".join(map(repr, names))
    if isinstance(value, Mapping):
        if unknown := [name for name in value if name not in names]:
            raise Error(f"the model has no {kind} {unknown[0]!r}, only {listed}")
        columns: list[Any] | None = list(value)
    else:
        columns = column_names(value)
        if columns is not None and len(ports) == 1:
            is_narrow = ports[0].shape is not None and ports[0].shape[1:] in ((), (1,))
            if names[0] not in columns or not (is_narrow or isinstance(value, np.ndarray)):
                return [value]
    if columns is not None:
        if missing := [name for name in names if name not in columns]:
            raise Error(f"there is no data for the {kind} {missing[0]!r}; the model has {listed}")
        return [value[name] for name in names]
    is_list = isinstance(value, list | tuple) and len(value) == len(ports)
    if len(ports) == 1:
        rank = len(ports[0].shape or (None,))
        return [value[0] if is_list and len(getattr(value[0], "shape", ())) >= rank else value]
    if not is_list:
        raise Error(f"the model has the {kind}s {listed}: give a dictionary, a list or a frame")
    return list(value)


def _rows(ports: Sequence[Port], value: Any, argument: str, kind: str) -> list[Rows]:
    def name_of(port: Port) -> str:
        if kind == "input":
            return port.name
        return f"{argument}[{port.name}]" if len(ports) > 1 else argument

    values = _by_port(ports, value, kind)
    return [Rows(port, each, name_of(port)) for port, each in zip(ports, values, strict=True)]


class Table:
    """Examples whose number is known, and which can be taken in any order."""

    def __init__(
        self,
        ends: Description,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: ClassWeight | None = None,
    ) -> None:
        self._parts = _rows(ends.inputs, x, "x", "input")
        if ends.labels and y is None:
            raise Error("the model's loss needs labels: give y, or batches of (x, y)")
        if y is not None:
            if not ends.labels:
                raise Error("the model was compiled without a loss, so it takes no labels")
            self._parts += _rows(ends.labels, _with_a_loss(ends, y), "y", "output")
        if sample_weight is not None:
            self._parts += _sample_weights(ends, sample_weight)
        self._class_weight = class_weight
        if class_weight is not None:
            if sample_weight is not None:
                raise Error("give sample_weight or class_weight, but not both")
            if len(ends.labels) != 1:
                raise Error("class_weight needs a model with one output; use sample_weight")
            if not isinstance(class_weight, Mapping) or not all(map(_is_class, class_weight)):
                raise Error(f"class_weight must map class numbers to weights: {class_weight!r}")
            self._weight_type = ends.sample_weights[0].dtype
        first = self._parts[0]
        for part in self._parts:
            if part.count != first.count:
                raise Error(
                    f"the arrays differ in length: '{first.name}' has {first.count} rows, and "
                    f"'{part.name}' has {part.count}"
                )
        self.rows = range(first.count)

    def split(self, fraction: float) -> tuple[Table, Table]:
        """The last rows are held out, without class weights, as in Keras."""
        cut = int(len(self.rows) * (1 - fraction))
        if not 0 < cut < len(self.rows):
            raise Error(f"validation_split={fraction} of {len(self.rows)} rows leaves a part empty")
        kept, held_out = copy.copy(self), copy.copy(self)
        kept.rows, held_out.rows = self.rows[:cut], self.rows[cut:]
        held_out._class_weight = None
        return kept, held_out

    def take(self, rows: slice | Array) -> Batch:
        batch = [part.take(rows) for part in self._parts]
        if self._class_weight is not None:
            batch.append(_class_weights(batch[-1], self._class_weight).astype(self._weight_type))
        return batch

    def first_row(self) -> Batch:
        return self.take(slice(self.rows.start, self.rows.start + 1))

    @cached_property
    def digest(self) -> str:
        """Of a few rows, which tells one fold from another of the same size."""
        checksum = 0
        for row in self.rows[:: len(self.rows) // 8 + 1]:
            for array in self.take(slice(row, row + 1)):
                is_text = array.dtype == object
                content = b"".join(array.flat) if is_text else array.tobytes()
                checksum = zlib.crc32(content, checksum)
        return f"{checksum:08x}"

    def batch_count(self, size: int) -> int:
        return -(-len(self.rows) // size)

    def batches(self, size: int, skip: int = 0, seed: list[int] | None = None) -> Iterator[Batch]:
        """All but the first `skip`. With a seed, the rows are shuffled."""
        rows = self.rows
        # Unlike a Generator, this one gives the same order in every version of NumPy.
        order = None if seed is None else np.random.RandomState(seed).permutation(len(rows))
        row_bytes = sum(array.nbytes for array in self.first_row())
        stride = size * max(1, _BLOCK_BYTES // max(1, size * row_bytes))
        for start in range(skip * size, len(rows), stride):
            stop = min(start + stride, len(rows))
            in_order = slice(rows.start + start, rows.start + stop)
            block = self.take(in_order if order is None else rows.start + order[start:stop])
            for at in range(0, stop - start, size):
                yield [array[at : at + size] for array in block]
            for part in self._parts:
                part.release()


def _with_a_loss(ends: Description, labels: Any) -> Any:
    """What is given for an output that has no loss is passed over."""
    names = [port.name for port in ends.outputs]
    unused = set(names) - {port.name for port in ends.labels}
    if unused and isinstance(labels, list | tuple) and len(labels) == len(names):
        labels = dict(zip(names, labels, strict=True))
    if unused and isinstance(labels, Mapping):
        return {name: value for name, value in labels.items() if name not in unused}
    return labels


def _sample_weights(ends: Description, weights: Any) -> list[Rows]:
    """One array serves all outputs, and an output that a dictionary omits counts in full."""
    ports = ends.sample_weights
    if isinstance(weights, Mapping) and weights:
        ones = np.broadcast_to(1.0, np.shape(next(iter(weights.values())))[:1])
        weights = {port.name: ones for port in ports} | dict(weights)
    elif len(ports) > 1 and not (isinstance(weights, list | tuple) and np.ndim(weights[:1]) > 1):
        weights = [weights] * len(ports)
    return _rows(ports, weights, "sample_weight", "output")


def _is_class(key: object) -> bool:
    if isinstance(key, float | np.floating):  # as np.unique gives them for labels that are floats
        return float(key).is_integer()
    return isinstance(key, int | np.integer | np.bool_) or (
        isinstance(key, str) and key.isdecimal()
    )


def _class_weights(labels: Array, weights: ClassWeight) -> Array:
    if labels.ndim > 1:
        labels = labels[..., 0] if labels.shape[-1] == 1 else labels.argmax(-1)
    classes, found = np.rint(labels), np.ones(labels.shape)
    for number, weight in weights.items():
        found[classes == int(number)] = weight
    return found


class Stream:
    """Batches that the user makes: each is x, (x, y) or (x, y, sample_weight)."""

    def __init__(self, ends: Description, source: Any, class_weight: ClassWeight | None) -> None:
        self._ends, self._source, self._class_weight = ends, source, class_weight
        self.is_one_shot = isinstance(source, Iterator)

    def batch_count(self, size: int) -> int | None:
        try:
            return len(self._source)
        except TypeError:
            return None

    def batches(self, size: int, skip: int = 0, seed: list[int] | None = None) -> Iterator[Batch]:
        """Their size and their order are the source's own."""
        source = self._source
        # Keras's PyDataset has no end but its length.
        items = source if isinstance(source, Iterable) else (source[i] for i in range(len(source)))
        for item in itertools.islice(items, skip, None):
            parts = item if isinstance(item, tuple) else (item,)
            if self._ends.labels and isinstance(item, list):  # as PyTorch's loaders give them
                parts = tuple(item)
            if not 1 <= len(parts) <= 3:
                raise Error(
                    f"a batch is x, (x, y) or (x, y, sample_weight), not {len(parts)} parts"
                )
            x, y, weight = (*parts, None, None)[:3] if self._ends.labels else (parts[0], None, None)
            table = Table(self._ends, x, y, weight, self._class_weight)
            if table.rows:
                yield table.take(slice(None))
        if hasattr(source, "on_epoch_end"):
            source.on_epoch_end()


def _ends_with_array(item: Sequence[Any]) -> bool:
    """NumPy's scalars have a shape too, and a tuple of them is a row."""
    return bool(item) and len(getattr(item[-1], "shape", ())) > 0


def _is_stream(ends: Description, x: Any, y: Any) -> bool:
    if isinstance(x, list | tuple):
        if y is not None or not x:
            return False
        if ends.labels:
            return isinstance(x[0], tuple | list) and _ends_with_array(x[0])
        ranks = [len(port.shape or ()) for port in ends.inputs]
        is_batch = [len(getattr(x[0], "shape", ()))] == ranks and len(x) > 1
        is_pair = isinstance(x[0], tuple) and _ends_with_array(x[0])
        return is_batch or is_pair or isinstance(x[0], Mapping)
    if (
        isinstance(x, Mapping | str | bytes | range)
        or hasattr(x, "shape")
        or hasattr(x, "__array__")
    ):
        return False
    return isinstance(x, Iterable) or (hasattr(x, "__len__") and hasattr(x, "__getitem__"))


def open_data(
    ends: Description,
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    class_weight: ClassWeight | None = None,
) -> Table | Stream:
    if not _is_stream(ends, x, y):
        return Table(ends, x, y, sample_weight, class_weight)
    if y is not None or sample_weight is not None:
        raise Error("x gives batches, so the labels and the sample weights must be in those")
    return Stream(ends, x, class_weight)
