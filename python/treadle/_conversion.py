"""Makes a feed of whatever is not already a dense array of the graph's type."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ._frames import column_numbers, columns_of, is_plain_frame
from ._missing import to_array
from ._native import Error

if TYPE_CHECKING:
    from numpy.typing import NDArray

_FEEDABLE = frozenset(
    ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
) | frozenset(("float16", "float32", "float64", "complex64"))
_REFUSALS = (BufferError, OverflowError, RuntimeError, TypeError, ValueError)


def convert(name: str, value: object, wanted: str | None) -> NDArray[Any]:
    """An aligned C-ordered array of the type `wanted`. For bfloat16 it is a new one of float32.

    A frame, a table or a structured array becomes one matrix, with its columns in their order.
    Raises Error if an integer would not survive, a float would become an integer, or an element
    is missing.
    """
    try:
        if hasattr(value, "__dask_graph__"):  # it may turn out to be a frame
            value = cast(Any, value).compute()
        is_matrix = is_plain_frame(value) and wanted in (None, "float32", "float64")
        if not is_matrix and (columns := columns_of(value)):
            row_axes = value.ndim if isinstance(value, np.ndarray | np.void) else 1
            return columns_to_matrix(columns, wanted, row_axes)
        if wanted == "string" or (wanted is None and isinstance(value, str | bytes)):
            return _to_strings(value)
        array = to_array(value)
        if wanted is None and array.dtype.kind in "SU":
            return _to_strings(value)
        if array.dtype == object and array.ndim == 2 and array.size:  # a mixed frame's values
            return columns_to_matrix([*enumerate(array.T)], wanted)
        if array.dtype == object and array.ndim:
            array = column_numbers(array)
        if wanted == "bfloat16":
            return _cast(array, "float32").copy()
        return _cast(array, wanted or array.dtype.name)
    except _REFUSALS as error:
        raise Error(f"feed {name!r}: {error}") from error


def convert_column(name: str, column: object, wanted: str | None, rank: int) -> NDArray[Any]:
    """The feed that one column of a frame gives to the input of its name, which has that rank."""
    try:
        array = _column(name, column, wanted)
    except ValueError as error:
        raise Error(str(error)) from error
    return array[:, np.newaxis] if array.ndim == 1 and rank == 2 else array


def _column(name: str | int, column: object, wanted: str | None) -> NDArray[Any]:
    try:
        if wanted == "string":
            return _to_strings(column)
        array = column_numbers(column)
        return _cast(array, "float32" if wanted == "bfloat16" else wanted or array.dtype.name)
    except _REFUSALS as error:
        raise ValueError(f"column {name!r}: {error}") from error


def columns_to_matrix(
    columns: Sequence[tuple[str | int, Any]], wanted: str | None, row_axes: int = 1
) -> NDArray[Any]:
    """Each column is converted by itself, as a type common to all might not hold its values.

    Raises ValueError with the name of a column that cannot be.
    """
    arrays = [_column(name, column, wanted) for name, column in columns]
    parts = [a.reshape(*a.shape[:row_axes], math.prod(a.shape[row_axes:])) for a in arrays]
    return np.ascontiguousarray(np.concatenate(parts, axis=-1))


def _to_strings(value: object) -> NDArray[Any]:
    """An array of bytes objects. NumPy's own strings would lose the zeros that they end with."""
    is_plain = isinstance(value, str | bytes | list | tuple)
    items = np.array(value if is_plain else to_array(value), object, order="C")
    for place, item in np.ndenumerate(items):
        if not isinstance(item, str | bytes):
            raise TypeError(f"the graph takes strings, but an element is {item!r}")
        items[place] = item.encode() if isinstance(item, str) else bytes(item)
    return items


def _cast(array: NDArray[Any], wanted: str) -> NDArray[Any]:
    if wanted not in _FEEDABLE:
        raise TypeError(f"a tensor of {wanted} cannot be fed")
    source, target = array.dtype, np.dtype(wanted)
    if target.kind == "c" and source.kind in "biufc":
        return array.astype(target, order="C", copy=array.ctypes.data % target.itemsize != 0)
    is_float = source.kind == "f" or (source.kind == "V" and source.name == "bfloat16")
    if not is_float and source.kind not in "biu":
        raise TypeError(f"the graph takes {wanted}, but the value is {source}")
    # NumPy takes an empty list for floats.
    if is_float and target.kind != "f" and array.size > 0:
        raise TypeError(f"the graph takes {wanted}, and {source} is never turned into that")

    converted = array.astype(target, order="C", copy=not array.flags.aligned)
    if target.kind != "f" and not np.can_cast(source, target) and array.size > 0:
        limits = (0, 1) if target.kind == "b" else (np.iinfo(target).min, np.iinfo(target).max)
        for extreme in (int(array.min()), int(array.max())):
            if not limits[0] <= extreme <= limits[1]:
                raise ValueError(f"the graph takes {wanted}, which cannot hold {extreme}")
    return converted
