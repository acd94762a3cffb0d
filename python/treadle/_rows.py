"""Takes some rows of whatever holds examples, and makes a feed of them."""

from __future__ import annotations

import mmap
from typing import TYPE_CHECKING, Any

import numpy as np

from ._conversion import convert
from ._description import Port
from ._native import Error

if TYPE_CHECKING:
    from ._native import Array

# The pages of a smaller map are left in memory, since the next epoch reads them again.
_LARGE_MAP = 1 << 27
_EXACT_INTEGERS = 2.0**53


def column_names(value: Any) -> list[Any] | None:
    """Those of a frame, a table or a structured array."""
    for names in (
        getattr(getattr(value, "dtype", None), "names", None),
        getattr(value, "column_names", None),
        getattr(value, "columns", None),
    ):
        if names is not None:
            return list(names)
    return None


class Rows:
    """The examples for one input. Nothing is read before it is taken."""

    def __init__(self, port: Port, value: Any, name: str) -> None:
        self.port, self.name = port, name
        if hasattr(value, "tocsr"):  # the only sparse format whose rows are quick to take
            value = value.tocsr()
        is_lazy = hasattr(value, "shape") and hasattr(value, "__getitem__")
        is_tensor = hasattr(value, "__dlpack__") and hasattr(value, "numpy")
        self.value = value if is_lazy and not is_tensor else self._convert(value)
        if not len(self.value.shape):
            raise Error(f"'{name}' must have a row for each example, but is a single value")
        self.count = int(self.value.shape[0])
        self._map = _large_shared_map(self.value)

    def take(self, rows: slice | Array) -> Array:
        return self._fit(self._convert(self._select(rows)))

    def release(self) -> None:
        """Hands a mapped file's pages back, so that they do not count as this process's memory."""
        if self._map is not None:
            self._map.madvise(mmap.MADV_DONTNEED)

    def _select(self, rows: slice | Array) -> Any:
        value = self.value
        if hasattr(value, "iloc"):
            return _without_nan(value.iloc[rows], self.name)
        if isinstance(rows, slice) or isinstance(value, np.ndarray) or hasattr(value, "tocsr"):
            return value[rows]
        if hasattr(value, "num_rows"):  # Arrow
            return value.take(rows)
        order = np.argsort(rows)  # HDF5 reads only rows in rising order
        return self._convert(value[rows[order]])[np.argsort(order)]

    def _convert(self, value: Any) -> Array:
        wanted = self.port.dtype
        try:
            return convert(self.name, value, wanted)
        except Error as error:
            if wanted is None or not wanted.startswith(("int", "uint", "bool")):
                raise
            try:
                numbers = convert(self.name, value, "float64")
            except Error as other:  # it may name a type that the model does not take
                raise (error if "takes float64" in str(other) else other) from None
        is_whole = (numbers == np.rint(numbers)) & (np.abs(numbers) <= _EXACT_INTEGERS)
        if not is_whole.all():
            place = np.argwhere(~is_whole)[0]
            names = column_names(value) or ()
            is_column = numbers.ndim == 2 and len(names) == numbers.shape[1]
            holder = f"its column {names[place[1]]!r}" if is_column else "it"
            raise Error(
                f"'{self.name}' takes whole numbers ({wanted}), but {holder} has "
                f"{numbers[tuple(place)]}"
            )
        return convert(self.name, numbers.astype(np.int64), wanted)

    def _fit(self, array: Array) -> Array:
        """As in Keras, a last axis of size 1 may be left out or added."""
        wanted, given = self.port.shape, array.shape
        if wanted is None:
            return array
        if array.ndim == len(wanted) - 1 and wanted[-1] in (1, None):
            array = array[..., np.newaxis]
        elif array.ndim == len(wanted) + 1 and given[-1] == 1:
            array = array[..., 0]
        sizes = zip(wanted[1:], array.shape[1:], strict=False)
        if array.ndim != len(wanted) or any(size not in (None, found) for size, found in sizes):
            shape = ",".join("?" if size is None else str(size) for size in wanted)
            found = ",".join(map(str, (self.count, *given[1:])))
            raise Error(f"'{self.name}' must have the shape [{shape}], but has [{found}]")
        return array


def _without_nan(table: Any, name: str) -> Any:
    """NaN is how pandas writes a missing float, and one such row would ruin every weight."""
    missing = np.asarray(table.isna())
    if missing.any():
        row, *column = np.argwhere(missing)[0]
        label = table.columns[column[0]] if column else table.name
        holder = "it" if label is None else f"its column {label!r}"
        raise Error(
            f"'{name}': {holder} has a missing value in row {table.index[row]}; leave such rows "
            "out with dropna(), or say what stands for them with fillna()"
        )
    return table


def _large_shared_map(value: Any) -> mmap.mmap | None:
    """A private map is left alone, since its pages may be the only copy of a change."""
    while isinstance(value, np.ndarray):
        if isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap):
            return value.base if value.mode != "c" and value.nbytes >= _LARGE_MAP else None
        value = value.base
    return None
