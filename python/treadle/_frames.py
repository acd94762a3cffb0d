"""Takes frames apart by what they offer, so that none of their libraries need be imported."""

from __future__ import annotations

from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np

from ._missing import MISSING, to_array

if TYPE_CHECKING:
    from numpy.typing import NDArray


def columns_of(value: Any) -> list[tuple[str, Any]] | None:
    """The named columns of a frame, a table or a structured array, and None for anything else."""
    if isinstance(value, np.ndarray | np.void):
        names = value.dtype.names
        return None if names is None else [(name, value[name]) for name in names]
    kind = type(value)  # a frame itself has an attribute for each column, whatever its name
    if hasattr(kind, "itertuples"):  # pandas
        return [(str(name), column) for name, column in value.items()]
    if hasattr(kind, "num_columns") and hasattr(kind, "schema"):  # Arrow
        return list(zip(value.schema.names, value.columns, strict=True))
    if hasattr(kind, "get_columns"):  # Polars
        return [(column.name, column) for column in value.get_columns()]
    return None


def is_plain_frame(value: Any) -> bool:
    """Whether it is a pandas frame of one of NumPy's types of number, which converts at once."""
    if not hasattr(type(value), "itertuples"):
        return False
    types = set(value.dtypes)
    return len(types) == 1 and all(isinstance(t, np.dtype) and t.kind in "biuf" for t in types)


def column_numbers(column: Any) -> NDArray[Any]:
    """Raises ValueError for a missing value or text. Lists of one length become a second axis."""
    array = to_array(column)
    if array.dtype.kind not in "OSTU":
        return array
    items = array.ravel().tolist()
    for row, item in enumerate(items):
        if item is None or type(item).__name__ in ("NAType", "NaTType"):
            raise ValueError(MISSING)
        if isinstance(item, str | bytes):
            raise ValueError(
                f"it holds text, such as {item[:40]!r}, and the graph takes numbers; leave it out, "
                "or encode it as numbers"
            )
        if isinstance(item, Decimal):
            items[row] = float(item)
    numbers = np.array(items)
    # Lists may hold None or text in turn, and arrays may have masks.
    if numbers.ndim > 1:
        numbers = to_array(items) if numbers.dtype.kind in "biufc" else column_numbers(numbers)
    return numbers.reshape(array.shape + numbers.shape[1:])
